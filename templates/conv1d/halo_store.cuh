// How a consumer warpgroup of the halo family stores its outputs. A row of accumulators is a place, and column
// phase * FILTERS + filter is one of its outputs. With channels first they are turned in a box in shared memory, so that
// the stores are aligned vectors, wherever a row of the output starts.
#pragma once
#include "halo_layout.cuh"

struct Output {
    static constexpr bool RAGGED_N = GROUP_COUT % FILTERS != 0;
    static constexpr bool WHOLE_BLOCKS = FILTERS % 8 == 0; // whether a block of eight columns has one phase
    static constexpr bool ALIGNED = @(p.y_row_align == 16) && PAD % PHASES % PER_UNIT == 0;
    const Problem &problem;
    int channel, filters; // the tile's first output channel, and how many exist
    int first;            // the warpgroup's first output
    long long filter_step, position_step;
    T *corner;

    INLINE Output(const Problem &problem, const Tile &tile)
        : problem(problem), channel(tile.group() * GROUP_COUT + tile.first_filter()), filters(RAGGED_N ? min(FILTERS, GROUP_COUT - tile.first_filter()) : FILTERS),
          first((tile.first_place() + threadIdx.x / 128 * 64 * STRIPS) * PHASES - PAD % PHASES),
          filter_step(CHANNELS_LAST ? 1 : problem.outputs), position_step(CHANNELS_LAST ? COUT : 1),
          corner(problem.y + (long long)tile.signal() * COUT * problem.outputs + channel * filter_step + first * position_step) {}

    // A lane has two places in each strip, and two columns in each block.
    static INLINE int own_place(int i) { return i / 2 * 64 + threadIdx.x / 32 % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4; }
    static INLINE int own_column(int i) { return threadIdx.x % 4 * 2 + i; }
    static INLINE int index(int place, int first_column, int column) { return place / 2 * STRIP + first_column / 2 + place % 2 * 2 + column; }

    INLINE bool exists(int position) const { return unsigned(first + position) < unsigned(problem.outputs); }
    INLINE float finish(float sum, int filter) const { return problem.finish(sum, channel + (RAGGED_N ? min(filter, filters - 1) : filter)); }

    //% if p.channels_last then
    INLINE void store(const float *accumulators, T *) const {
        constexpr int PIECE = WHOLE_BLOCKS ? 2 : 1;
#pragma unroll
        for (int i = 0; i < STRIPS * STRIP; i += PIECE) {
            const int block = i % STRIP / 4 * 8, column = block + own_column(i % 2), phase = (WHOLE_BLOCKS ? block : column) / FILTERS;
            const int filter = column - phase * FILTERS, position = own_place(i / STRIP * 2 + i / 2 % 2) * PHASES + phase;
            float values[PIECE];
#pragma unroll
            for (int j = 0; j < PIECE; j++) values[j] = finish(accumulators[i + j], filter + j);
            const int valid = phase >= PHASES || !exists(position) ? 0 : RAGGED_N ? filters - filter : PIECE;
            problem.store<gcd(PIECE, @(p.y_group_align) / sizeof(T))>(corner + position * position_step + filter, values, valid);
        }
    }
    //% else
    // A lane's outputs for one filter, PIECE neighbouring phases at a time. `row` starts at the lane's first place.
    template <int PIECE> INLINE void put(const float *accumulators, T *row, int filter, int first_column, int column, int phase) const {
#pragma unroll
        for (int place = 0; place < 2 * STRIPS; place++) {
            const int position = own_place(place) * PHASES + phase;
            float values[PIECE];
#pragma unroll
            for (int i = 0; i < PIECE; i++) {
                values[i] = finish(accumulators[index(place, first_column + i * FILTERS, column)], filter);
                if (RESIDUAL && filter < filters && exists(position + i)) values[i] += to_float(problem.residual[corner - problem.y + filter * filter_step + position + i]);
            }
            vector_at<PIECE>(row + (place / 2 * 64 + place % 2 * 8) * PHASES + phase) = narrowed<T>(values);
        }
    }

    //% if p.type.bytes == 2 then
    // With one phase, an instruction turns 16 places of 16 filters.
    INLINE void fill_by_matrices(const float *accumulators, T *rows, int slab) const {
        const unsigned lane = threadIdx.x % 32;
        const T *const own = rows + (lane % 8 + lane / 16 * 8) * BOX_ROW + threadIdx.x / 32 % 4 * 16 + lane / 8 % 2 * 8;
#pragma unroll
        for (int i = 0; i < STRIPS * SLAB / 16; i++) {
            const int strip = i % STRIPS, column = i / STRIPS * 16;
            float values[8];
#pragma unroll
            for (int j = 0; j < 8; j++) values[j] = finish(accumulators[strip * STRIP + (slab + column) / 2 + j], slab + column + j / 4 * 8 + own_column(j % 2));
            store_matrices<true>(shared_address(own + column * BOX_ROW + strip * 64), bits_as<Words>(narrowed<T>(values)).at);
        }
    }

    //% end
    INLINE void fill(const float *accumulators, T *rows, int slab) const {
        //% if p.type.bytes == 2 and p.phases == 1 and slab % 16 == 0 and not p.residual then
        return fill_by_matrices(accumulators, rows, slab);
        //% end
        constexpr int PIECE = WHOLE_BLOCKS ? gcd(PHASES, PER_UNIT) : 1;
        T *const own = rows + own_place(0) * PHASES + (WHOLE_BLOCKS ? own_column(0) * BOX_ROW : 0); // all else is a constant further
#pragma unroll
        for (int i = 0; i < (WHOLE_BLOCKS ? SLAB : WIDTH) / 4; i++) {
            const int column = i / 2 * 8 + own_column(i % 2);
            if constexpr (WHOLE_BLOCKS) {
#pragma unroll
                for (int phase = 0; phase < PHASES; phase += PIECE)
                    put<PIECE>(accumulators, own + (i / 2 * 8 + i % 2) * BOX_ROW, slab + column, phase * FILTERS + slab + i / 2 * 8, i % 2, phase);
            } else if (column < PHASES * FILTERS) {
                put<PIECE>(accumulators, own + column % FILTERS * BOX_ROW, column % FILTERS, i / 2 * 8, i % 2, column / FILTERS);
            }
        }
    }

    // A thread drains every DOWN-th row of each box. Such rows lie equally late in the output, so it plans for the first alone.
    static constexpr int ROW_UNITS = SPAN / PER_UNIT, DOWN = SLAB <= 2 ? SLAB : SLAB <= 4 ? 4 : SLAB <= 8 ? 8 : 128 / gcd(16, ROW_UNITS), ACROSS = 128 / DOWN;
    static_assert(SLAB == FILTERS && SLAB <= DOWN || SLAB % PER_UNIT == 0 && DOWN % PER_UNIT == 0, "a thread's rows are whole units apart");

    struct Drain {
        const Output &output;
        int own = threadIdx.x % 128 / ACROSS;
        const T *row;
        T *out = output.corner + own * output.filter_step;
        // The places that exist, and those of them that make aligned units of the output.
        int least = PHASES > 1 ? max(0, -output.first) : 0, beyond = min(SPAN, output.problem.outputs - output.first);
        int first_unit = least + (ALIGNED ? 0 : -misalignment(out + least) % PER_UNIT), units = max(0, beyond - first_unit) / PER_UNIT;

        INLINE Drain(const Output &output, const T *box) : output(output), row(box + own * BOX_ROW) {}

        // Calls work(rows further in the box, elements further in the output) for each of the thread's rows.
        template <typename Work> INLINE void for_each_row(int slab, Work work) const {
#pragma unroll
            for (int down = 0; down < SLAB; down += DOWN)
                if (!RAGGED_N && down + DOWN <= SLAB || own + down < min(SLAB, output.filters - slab)) work(down, (slab + down) * output.filter_step);
        }

        // The store indexes whole units. At an element's address, NVRTC 13.0 would split it into single elements.
        INLINE void store_units(int slab) const {
#pragma unroll 4
            for (int first = 0; first < ROW_UNITS; first += ACROSS) {
                const int unit = first + threadIdx.x % ACROSS;
                if (unit >= units) break;
                const Words *const from = reinterpret_cast<const Words *>(row) + unsigned(first_unit) / PER_UNIT + unit;
                for_each_row(slab, [&](int down, long long further) {
                    typedef Vector<T, PER_UNIT> Unit;
                    const Words *const pair = from + down * (BOX_ROW / PER_UNIT);
                    const Words words = ALIGNED ? pair[0] : bits_as<Words>(realigned(bits_as<Unit>(pair[0]), bits_as<Unit>(pair[1]), unsigned(first_unit) % PER_UNIT));
                    reinterpret_cast<Words *>(out + first_unit)[further / PER_UNIT + unit] = words;
                });
            }
        }

        // What lies before a row's first unit and after its last.
        INLINE void store_ends(int slab) const {
#pragma unroll
            for (int first = 0; first < 2 * PER_UNIT; first += ACROSS) {
                const int end = first + threadIdx.x % ACROSS, is_head = end < PER_UNIT;
                const int at = is_head ? least + end : first_unit + (units - 1) * PER_UNIT + end;
                if (end < 2 * PER_UNIT && at < (is_head ? min(first_unit, beyond) : beyond))
                    for_each_row(slab, [&](int down, long long further) { out[further + at] = row[down * BOX_ROW + at]; });
            }
        }
    };

    INLINE void store(const float *accumulators, T *box) const {
        const Drain drain(*this, box);
#pragma unroll
        for (int slab = 0; slab < FILTERS; slab += SLAB) {
            sync_some<128>(1 + threadIdx.x / 128, false);
            fill(accumulators, box, slab);
            sync_some<128>(1 + threadIdx.x / 128, false);
            drain.store_units(slab);
            if (!ALIGNED || problem.outputs % PER_UNIT != 0) drain.store_ends(slab);
        }
    }
    //% end
};
