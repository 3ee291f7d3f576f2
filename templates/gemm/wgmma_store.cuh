// A lane's accumulators are scattered over eight rows, so a warp gathers 16 x STORE_WIDTH of C in a box in
// shared memory. TMA stores it from there; or, where C's rows are not aligned for that, the
// lanes do, along the rows. Each warp has boxes of its own, so it waits for no other.
// With two boxes, the lanes store aligned 16-byte units, some of which start in the box before.
// Reads: p.c.
struct Storer {
    Layout layout;
    unsigned warp, lane;
    RingPosition<STAGING> slot;

    static INLINE unsigned offset(unsigned row, unsigned column) {
        return swizzled<STORE_WIDTH * sizeof(TypeC)>((row * STORE_WIDTH + column) * sizeof(TypeC));
    }

    INLINE TypeC *at(unsigned address) const { return reinterpret_cast<TypeC *>(layout.memory + (address - layout.base)); }
    INLINE TypeC *element(unsigned box, unsigned row, unsigned column) const { return at(box + offset(row, column)); }

    INLINE void fill(unsigned box, const Problem &problem, int batch, int row, int column, const Accumulator *accumulators) const {
#pragma unroll
        for (int c = 0; c < STORE_WIDTH; c += 16) {
            unsigned pairs[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int down = lane / 4 + i % 2 * 8, across = c + i / 2 * 8 + lane % 4 * 2;
                const Vector<TypeC, 2> pair = OutputVector<2>(problem, batch, row + down, column + across).finish(accumulators + c / 2 + 2 * i, TILE_N / 2);
                //% if p.c.type.bytes == 2 then
                pairs[i] = bits_as<unsigned>(pair);
                //% else
                vector_at<2>(element(box, down, across)) = pair;
                //% end
            }
            if (sizeof(TypeC) == 2) store_matrices(box + offset(lane % 16, c + lane / 16 * 8), pairs);
        }
    }

    // A lane's place in a box, where ACROSS lanes take N elements each of a row, and what it finds at constant steps from there.
    template <int ACROSS, int N> struct Place {
        static constexpr int DOWN = 32 / ACROSS;
        int down, across;

        INLINE Place(unsigned lane) : down(lane / ACROSS), across(lane % ACROSS * N) {}

        // The swizzle is linear in XOR, so few of these offsets differ by more than a constant.
        INLINE Vector<TypeC, N> read(const Storer &storer, unsigned box, int r, int c) const {
            return vector_at<N>(storer.at(box + (offset(down, across) ^ offset(r, c) % 128)) + offset(r, c) / 128 * (128 / sizeof(TypeC)));
        }

        // Calls work(r, line) for the lane's rows that exist. Each address is the last plus a step, which keeps a store short.
        template <typename Work> INLINE void for_each_row(const Problem &problem, int batch, int row, int column, Work work) const {
            static_assert(STAGING == 0 || !C_BY_COLUMNS, "a box has rows of C");
            TypeC *line = problem.c + OutputVector<1>(problem, batch, row + down, column).offset;
#pragma unroll
            for (int r = 0; r < 16; r += DOWN, line += DOWN * (long long)problem.leading[C])
                if (!RAGGED_M || r < problem.m - row - down) work(r / DOWN, line);
        }
    };

    // In all three ways to drain a box the reads come first, so that no store waits for its own.
    INLINE void drain(unsigned box, const Problem &problem, int batch, int row, int column) const {
        constexpr int ACROSS = least(32, STORE_WIDTH / ALIGN_C), SWEEP = ACROSS * ALIGN_C, SWEEPS = STORE_WIDTH / SWEEP;
        const Place<ACROSS, ALIGN_C> place(lane);
        Vector<TypeC, ALIGN_C> values[16 / place.DOWN * SWEEPS];
#pragma unroll
        for (int i = 0; i < 16 / place.DOWN * SWEEPS; i++) values[i] = place.read(*this, box, i / SWEEPS * place.DOWN, i % SWEEPS * SWEEP);
        place.for_each_row(problem, batch, row, column + place.across, [&](int r, TypeC *line) {
#pragma unroll
            for (int i = 0; i < SWEEPS; i++)
                write_run<ALIGN_C>(line + i * SWEEP, values[r * SWEEPS + i], RAGGED_N ? problem.n - column - place.across - i * SWEEP : ALIGN_C);
        });
    }

    static constexpr int UNIT = 16 / sizeof(TypeC);

    static INLINE unsigned before_first_unit(const TypeC *line) { return -misalignment(line) % UNIT; }

    // Stores the aligned units that end in this box, which is `c` columns into the strip. Each starts in
    // the vector before the one that the lane is at.
    INLINE void drain_units(unsigned box, unsigned box_before, const Problem &problem, int batch, int row, int column, int c) const {
        constexpr int ACROSS = STORE_WIDTH / UNIT;
        const Place<ACROSS, UNIT> place(lane), before(lane / ACROSS * ACROSS + (lane - 1) % ACROSS);
        Vector<TypeC, UNIT> low[16 / place.DOWN], high[16 / place.DOWN];
#pragma unroll
        for (int r = 0; r < 16 / place.DOWN; r++)
            low[r] = before.read(*this, place.across == 0 ? box_before : box, r * place.DOWN, 0), high[r] = place.read(*this, box, r * place.DOWN, 0);
        place.for_each_row(problem, batch, row, column + place.across - UNIT, [&](int r, TypeC *line) {
            const unsigned head = before_first_unit(line);
            if (c + place.across > 0) vector_at<UNIT>(line + head + c) = realigned(low[r], high[r], head);
        });
    }

    // Stores what the strip's rows have before their first aligned unit, or after their last.
    template <bool HEAD> INLINE void drain_ends(unsigned box, const Problem &problem, int batch, int row, int column) const {
        const Place<UNIT, 1> place(lane);
        TypeC values[16 / place.DOWN];
#pragma unroll
        for (int r = 0; r < 16 / place.DOWN; r++) values[r] = place.read(*this, box, r * place.DOWN, HEAD ? 0 : STORE_WIDTH - UNIT).at[0];
        place.for_each_row(problem, batch, row, column, [&](int r, TypeC *line) {
            if ((place.across < before_first_unit(line)) == HEAD) line[place.across + (HEAD ? 0 : TILE_N - UNIT)] = values[r];
        });
    }

    // Stores a strip of 16 x TILE_N.
    INLINE void store(const Problem &problem, const TensorMap &map_c, int batch, int row, int column, const Accumulator *accumulators) {
        if constexpr (STAGING == 0) return store_strip<TILE_N>(problem, batch, row, column, accumulators, lane);
#pragma unroll
        for (int c = 0; c < TILE_N && STAGING > 0; c += STORE_WIDTH, slot.advance()) {
            const unsigned box = layout.box(warp, slot.stage);
            if (TMA_STORES && lane == 0) await_stores<(STAGING > 0 ? STAGING - 1 : 0)>();
            __syncwarp();
            fill(box, problem, batch, row, column + c, accumulators + c / 2);
            if (TMA_STORES) fence_async();
            __syncwarp();
            if (TMA_STORES) {
                if (lane == 0) tma_store(box, map_c, Addressing::corner<C>(problem, batch, row, column + c));
            } else if (STAGING == 2 && (!RAGGED_N || column + TILE_N <= problem.n)) {
                if (c == 0) drain_ends<true>(box, problem, batch, row, column);
                drain_units(box, layout.box(warp, slot.stage ^ 1), problem, batch, row, column, c);
                if (c + STORE_WIDTH == TILE_N) drain_ends<false>(box, problem, batch, row, column);
            } else {
                drain(box, problem, batch, row, column + c);
            }
        }
    }

    INLINE void finish() const {
        if (TMA_STORES && lane == 0) await_stores<0>();
    }
};
