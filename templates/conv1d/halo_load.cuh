// How the halo family's inputs and weights reach shared memory.
#pragma once
#include "../common/async_copy.cuh"
#include "halo_layout.cuh"

constexpr int HALO_WARPS = LOADER_WARPS - STREAMS, TEAM = 32 * HALO_WARPS, IN_FLIGHT = @(in_flight);
constexpr bool RAGGED_K = DEPTH % CHANNELS != 0, PREFETCHES = @(prefetch);

// The inputs of one step of a tile.
struct Source {
    const Problem &problem;
    const T *corner;  // the group's first channel, at position 0
    int first, depth; // the halo's first input, and its first channel in the group
    long long channel_step, position_step;

    INLINE Source(const Problem &problem, const Tile &tile, int step)
        : problem(problem), first(tile.first_place() * STRIDE + ORIGIN), depth(step * CHANNELS),
          channel_step(CHANNELS_LAST ? 1 : problem.row_step()), position_step(CHANNELS_LAST ? problem.row_step() : 1) {
        corner = problem.signal(tile.signal()) + tile.group() * GROUP_CIN * channel_step;
    }

    //% if gathers then
    // How many elements late a channel's row lies in the halo.
    INLINE int shift(unsigned channel) const { return @(aligned) ? 0 : (misalignment(corner) + channel * unsigned(channel_step) + ORIGIN) % PER_UNIT; }

    // A unit can cross an end of its row. A copy clears what follows a row, but not what precedes it, which only padding reads.
    // Nor may a copy reach out of the tensor. Such units go through registers, and the loader then waits for each step.
    static constexpr bool WHOLE_UNITS = @(aligned) || @(p.align == 16) && !STRIDED && CIN % PER_UNIT == 0; // of the tensor
    static constexpr bool COPIES_HEADS = @(aligned) || WHOLE_UNITS && ORIGIN >= 0;

    INLINE bool has_heads() const { return first < (COPIES_HEADS ? 0 : PER_UNIT); }
    INLINE bool has_tails() const { return first > problem.length - INPUTS; }

    // Starts copying the aligned units that hold the halo. A warp takes four neighbouring rows at a time, with eight lanes along each.
    template <bool AT_EDGE> INLINE void copy_units(T *halo, unsigned thread) const {
#pragma unroll 4
        for (unsigned rows_above = 0; rows_above < CHANNELS; rows_above += TEAM / 8) {
            const unsigned row = rows_above + thread / 8;
            const int channel = row / BLOCK * BLOCK + row % 4 * PER_UNIT + row % BLOCK / 4, own = thread % 8 * PER_UNIT, start = first - shift(channel) + own;
            const int length = RAGGED_K && depth + channel >= DEPTH ? -PER_UNIT : problem.length;
            const T *const from = corner + (depth + channel) * channel_step + start;
#pragma unroll
            for (int input = 0; input < INPUTS; input += 8 * PER_UNIT) {
                const int at = start + input, valid = !AT_EDGE ? PER_UNIT : at <= -PER_UNIT ? 0 : max(0, min(length - at, PER_UNIT));
                const bool is_left_out = AT_EDGE && valid > 0 && (!COPIES_HEADS && at < 0 || !WHOLE_UNITS && valid < PER_UNIT);
                if ((rows_above + TEAM / 8 <= CHANNELS || row < CHANNELS) && (input + 8 * PER_UNIT <= INPUTS || own < INPUTS - input) && !is_left_out)
                    copy_async<PER_UNIT>(halo + row * PITCH + own + input, from + input, valid);
            }
        }
    }

    // The units that were left out.
    INLINE void copy_ends(T *halo, unsigned thread) const {
        constexpr int ENDS = WHOLE_UNITS ? 1 : 2;
#pragma unroll 1
        for (int end = thread; end < ENDS * min(CHANNELS, DEPTH - depth); end += TEAM) {
            const int channel = end / ENDS, start = first - shift(channel), input = (end % ENDS * (problem.length - 1) - start) & -PER_UNIT, at = start + input;
            if (unsigned(input) >= INPUTS || (end % ENDS ? at < 0 || at <= problem.length - PER_UNIT : at == 0)) continue;
            Run<PER_UNIT, false> unit;
            unit.read_at_edge(corner + (depth + channel) * channel_step + at, at, problem.length);
            vector_at<4>(reinterpret_cast<unsigned *>(halo + row_of_channel(channel) * PITCH + input)) = read_run<4, 1>(unit.words, 4);
        }
    }

    INLINE void copy(Halos &halos, unsigned thread) const {
        T *const halo = reinterpret_cast<T *>(halos.buffer());
        if (has_heads() || has_tails() || RAGGED_K && depth + CHANNELS > DEPTH) copy_units<true>(halo, thread);
        else copy_units<false>(halo, thread);
        halos.full(halos.stage).arrive_after_copies();
        if (!COPIES_HEADS && (has_heads() || !WHOLE_UNITS && has_tails())) copy_ends(halo, thread);
        halos.full(halos.stage).arrive();
    }

    INLINE void prefetch(unsigned) const {}
    //% elseif frames or p.channels_last then
    // A piece is one unit of one row. Neighbouring threads take neighbouring units.
    static constexpr int PIECES = UNITS * INPUTS;
    typedef Words Piece;

    INLINE Words load(unsigned piece) const {
        const int k = depth + piece % UNITS * PER_UNIT, position = first + piece / UNITS * (FRAMES ? STRIDE : 1);
        if constexpr (!FRAMES) {
            const int valid = unsigned(position) >= unsigned(problem.length) ? 0 : RAGGED_K ? DEPTH - k : PER_UNIT;
            return bits_as<Words>(read_run<PER_UNIT, gcd(@(p.x_row_align) / sizeof(T), GROUP_CIN)>(corner + position * position_step + k, valid));
        }
        Vector<T, PER_UNIT> unit;
#pragma unroll
        for (int i = 0; i < PER_UNIT; i++) {
            const unsigned channel = GROUP_CIN == 1 ? 0 : unsigned(k + i) / TAPS, at = position + (k + i - channel * TAPS) * DILATION;
            unit.at[i] = at < unsigned(problem.length) && (!RAGGED_K || k + i < DEPTH) ? corner[channel * channel_step + at * position_step] : T{};
        }
        return bits_as<Words>(unit);
    }

    static INLINE void store(Words *halo, unsigned piece, const Words &unit) {
        halo[piece % UNITS * PLANE + row_of_input(piece / UNITS)] = rounded(unit);
    }

    INLINE void prefetch(unsigned) const {}
    //% else
    // A piece is a unit's channels at RUN neighbouring positions. Its stores are RUN rows apart from those of the next piece
    // in the plane, so the threads in between take other planes, and meet in no bank.
    static constexpr int RUN = @(run), RUNS = INPUTS / RUN, PIECES = UNITS * RUNS, TOGETHER = gcd(UNITS, RUN);
    typedef Run<RUN, @(aligned)> Channel;
    struct Piece {
        Channel channels[PER_UNIT];
    };

    static INLINE unsigned plane_of(unsigned piece) { return piece / (TOGETHER * RUNS) * TOGETHER + piece % TOGETHER; }
    static INLINE unsigned input_of(unsigned piece) { return piece / TOGETHER % RUNS * RUN; }

    INLINE Piece load(unsigned piece) const {
        const int channel = depth + plane_of(piece) * PER_UNIT, at = first + input_of(piece);
        const T *const from = corner + channel * channel_step + at;
        Piece loaded;
        if (Channel::is_inside(at, problem.length)) {
#pragma unroll
            for (int i = 0; i < PER_UNIT; i++)
                if (!RAGGED_K || channel + i < DEPTH) loaded.channels[i].read_inside(from + i * channel_step);
        } else {
#pragma unroll
            for (int i = 0; i < PER_UNIT; i++) loaded.channels[i].read_at_edge(from + i * channel_step, at, !RAGGED_K || channel + i < DEPTH ? problem.length : 0);
        }
        return loaded;
    }

    static INLINE void store(Words *halo, unsigned piece, const Piece &loaded) {
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            Words unit;
#pragma unroll
            for (int word = 0; word < 4; word++) unit.at[word] = zipped(loaded.channels + word * PER_WORD, i);
            halo[plane_of(piece) * PLANE + row_of_input(input_of(piece) + i)] = unit;
        }
    }

    INLINE void prefetch(unsigned thread) const {
        prefetch_rows<INPUTS, TEAM>(corner + depth * channel_step, channel_step, min(CHANNELS, DEPTH - depth), first, problem.length, thread);
    }
    //% end
};

INLINE void load_halos(const Problem &problem, Halos &halos, unsigned thread) {
    for (Tile tile(problem); tile.exists(); tile.advance()) {
#pragma unroll 1
        for (int step = 0; step < STEPS; step++) {
            Tile next = tile;
            if (step == STEPS - 1) next.advance();
            if (PREFETCHES && next.exists()) Source(problem, next, (step + 1) % STEPS).prefetch(thread);

            const Source source(problem, tile, step);
            //% if gathers then
            halos.await_empty();
            source.copy(halos, thread);
            halos.advance();
            //% else
            move_pieces<Source::PIECES, TEAM, IN_FLIGHT>(
                thread, [&](unsigned piece) { return source.load(piece); }, [&] { halos.await_empty(); },
                [&](unsigned piece, const Source::Piece &loaded) { Source::store(reinterpret_cast<Words *>(halos.buffer()), piece, loaded); });
            halos.publish();
            //% end
        }
    }
    if (GATHERS) commit_copies(), await_copies<0>();
}

// Gathers one unit of a column's weights, and puts it in its place. Neighbouring pairs of indices read neighbouring weights,
// and a pair writes a whole sector.
INLINE void arrange_unit(const Problem &problem, unsigned column, unsigned index, Words *arranged) {
    const unsigned product = index / 2 % PRODUCTS, rest = index / 2 / PRODUCTS;
    const unsigned row = (SWAPPED ? rest % (WIDTH / 2) : rest / (STEPS * UNITS)) * 2 + index % 2, plane = SWAPPED ? rest / (WIDTH / 2) : rest % (STEPS * UNITS);
    const unsigned filter = column % GROUP_COLUMNS * FILTERS + row % FILTERS, tap = MERGED ? product * PHASES + row / FILTERS : product;
    const bool exists = filter < GROUP_COUT && row < PHASES * FILTERS;
    Vector<T, PER_UNIT> unit;
#pragma unroll
    for (int i = 0; i < PER_UNIT; i++) {
        const unsigned k = channel_at(plane * PER_UNIT + i);
        unit.at[i] = exists && k < DEPTH ? problem.w[weight_index(column / GROUP_COLUMNS * GROUP_COUT + filter, FRAMES ? k / TAPS : k, FRAMES ? k % TAPS : tap)] : T{};
    }
    arranged[((plane / UNITS * PRODUCTS + product) * UNITS + plane % UNITS) * WIDTH + row] = rounded(bits_as<Words>(unit));
}

// The consumers do this while the first halo is on its way.
INLINE void keep_weights(const Problem &problem, const Weights &weights) {
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < COLUMN_UNITS; i += 128 * CONSUMERS) arrange_unit(problem, blockIdx.x % COLUMNS, i, reinterpret_cast<Words *>(weights.buffer()));
    fence_async();
    sync_some<128 * CONSUMERS>(1 + CONSUMERS, false);
}

INLINE void stream_weights(const Problem &problem, Weights &weights, const Words *arranged) {
    constexpr int BYTES = CHUNK * PRODUCT_BYTES;
    for (Tile tile(problem); tile.exists(); tile.advance()) {
#pragma unroll 1
        for (int unit = 0; unit < COLUMN_UNITS; unit += BYTES / 16, weights.advance()) {
            weights.await_empty();
            weights.full(weights.stage).arrive_expecting(BYTES);
            bulk_load(shared_address(weights.buffer()), arranged + tile.column() * COLUMN_UNITS + unit, BYTES, weights.full(weights.stage));
        }
    }
}
