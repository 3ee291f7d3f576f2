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

    // All reads come first and each address is the last plus a step, so that a store is one instruction and waits for nothing.
    INLINE void drain(unsigned box, const Problem &problem, int batch, int row, int column) const {
        static_assert(STAGING == 0 || !C_BY_COLUMNS, "a box has rows of C");
        constexpr int ACROSS = least(32, STORE_WIDTH / ALIGN_C), DOWN = 32 / ACROSS, ROUNDS = STORE_WIDTH / (ACROSS * ALIGN_C);
        const int down = lane / ACROSS, across = lane % ACROSS * ALIGN_C;
        Vector<TypeC, ALIGN_C> values[16 / DOWN * ROUNDS];
#pragma unroll
        for (int i = 0; i < 16 / DOWN * ROUNDS; i++) {
            const unsigned step = offset(i / ROUNDS * DOWN, i % ROUNDS * ACROSS * ALIGN_C); // the swizzle is linear in XOR
            values[i] = vector_at<ALIGN_C>(at(box + (offset(down, across) ^ step % 128)) + step / 128 * 128 / sizeof(TypeC));
        }
        TypeC *line = problem.c + OutputVector<ALIGN_C>(problem, batch, row + down, column + across).offset;
        const int rows = RAGGED_M ? problem.m - row - down : 16, columns = RAGGED_N ? problem.n - column - across : STORE_WIDTH;
#pragma unroll
        for (int r = 0; r < 16; r += DOWN, line += DOWN * (long long)problem.leading[C]) {
#pragma unroll
            for (int i = 0; i < ROUNDS; i++)
                if (r < rows) write_run<ALIGN_C>(line + i * ACROSS * ALIGN_C, values[r / DOWN * ROUNDS + i], columns - i * ACROSS * ALIGN_C);
        }
    }

    static constexpr int UNIT = 16 / sizeof(TypeC);

    // Stores the aligned units that end in this box, which is `c` columns into the strip. Each starts in
    // the vector before the one that the lane is at.
    INLINE void drain_units(unsigned box, unsigned box_before, const Problem &problem, int batch, int row, int column, int c) const {
        constexpr int ACROSS = STORE_WIDTH / UNIT, DOWN = 32 / ACROSS;
        const int down = lane / ACROSS, across = lane % ACROSS * UNIT;
#pragma unroll
        for (int r = 0; r < 16; r += DOWN) {
            const OutputVector<1> start(problem, batch, row + down + r, column);
            TypeC *const line = problem.c + start.offset;
            const unsigned head = (UNIT - misalignment(line)) % UNIT;
            const Vector<TypeC, UNIT> low = vector_at<UNIT>(element(across == 0 ? box_before : box, down + r, (across + STORE_WIDTH - UNIT) % STORE_WIDTH));
            const Vector<TypeC, UNIT> unit = realigned(low, vector_at<UNIT>(element(box, down + r, across)), head);
            if (start.inside > 0 && c + across > 0) vector_at<UNIT>(line + head + (c + across - UNIT)) = unit;
        }
    }

    // Stores what the strip's rows have before their first aligned unit, or after their last.
    template <bool HEAD> INLINE void drain_ends(unsigned box, const Problem &problem, int batch, int row, int column) const {
        const int down = lane / UNIT, across = lane % UNIT;
#pragma unroll
        for (int r = 0; r < 16; r += 32 / UNIT) {
            const OutputVector<1> start(problem, batch, row + down + r, column);
            TypeC *const line = problem.c + start.offset;
            if (start.inside > 0 && (across < (UNIT - misalignment(line)) % UNIT) == HEAD)
                line[across + (HEAD ? 0 : TILE_N - UNIT)] = *element(box, down + r, across + (HEAD ? 0 : STORE_WIDTH - UNIT));
        }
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
