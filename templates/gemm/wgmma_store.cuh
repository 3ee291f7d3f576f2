// A lane's accumulators are scattered over eight rows, so a warp gathers 16 x STORE_WIDTH of C in a box in
// shared memory. TMA stores it from there; or, where C's rows are not aligned for that, the
// lanes do, along the rows. Each warp has boxes of its own, so it waits for no other.
// Reads: p.c.
struct Storer {
    Layout layout;
    unsigned warp, lane;
    RingPosition<STAGING> slot;

    static INLINE unsigned offset(unsigned row, unsigned column) {
        return swizzled<STORE_WIDTH * sizeof(TypeC)>((row * STORE_WIDTH + column) * sizeof(TypeC));
    }

    INLINE TypeC *element(unsigned box, unsigned row, unsigned column) const {
        return reinterpret_cast<TypeC *>(layout.memory + (box - layout.base) + offset(row, column));
    }

    INLINE void fill(unsigned box, const Problem &problem, int batch, int row, int column, const float *accumulators) const {
#pragma unroll
        for (int c = 0; c < STORE_WIDTH; c += 16) {
            unsigned pairs[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int down = lane / 4 + i % 2 * 8, across = c + i / 2 * 8 + lane % 4 * 2;
                const Vector<TypeC, 2> pair = OutputVector<2>(problem, batch, row + down, column + across).finish(accumulators + c / 2 + 2 * i);
                //% if p.c.type.bytes == 2 then
                pairs[i] = bits_as<unsigned>(pair);
                //% else
                vector_at<2>(element(box, down, across)) = pair;
                //% end
            }
            if (sizeof(TypeC) == 2) store_matrices(box + offset(lane % 16, c + lane / 16 * 8), pairs);
        }
    }

    INLINE void drain(unsigned box, const Problem &problem, int batch, int row, int column) const {
        constexpr int ACROSS = least(32, STORE_WIDTH / ALIGN_C), DOWN = 32 / ACROSS;
        const int down = lane / ACROSS, across = lane % ACROSS * ALIGN_C;
#pragma unroll
        for (int r = 0; r < 16; r += DOWN) {
#pragma unroll
            for (int c = 0; c < STORE_WIDTH; c += ACROSS * ALIGN_C)
                OutputVector<ALIGN_C>(problem, batch, row + down + r, column + across + c).put(vector_at<ALIGN_C>(element(box, down + r, across + c)));
        }
    }

    // Stores a strip of 16 x TILE_N.
    INLINE void store(const Problem &problem, const TensorMap &map_c, int batch, int row, int column, const float *accumulators) {
        if constexpr (STAGING == 0) return store_strip<TILE_N>(problem, batch, row, column, accumulators, lane);
#pragma unroll
        for (int c = 0; c < TILE_N && STAGING > 0; c += STORE_WIDTH, slot.advance()) {
            const unsigned box = layout.box(warp, slot.stage);
            if (TMA_STORES && lane == 0) await_stores<(STAGING > 0 ? STAGING - 1 : 0)>();
            __syncwarp();
            fill(box, problem, batch, row, column + c, accumulators + c / 2);
            if (TMA_STORES) fence_async();
            __syncwarp();
            if (!TMA_STORES) drain(box, problem, batch, row, column + c);
            else if (lane == 0) tma_store(box, map_c, Addressing::corner<C>(problem, batch, row, column + c));
        }
    }

    INLINE void finish() const {
        if (TMA_STORES && lane == 0) await_stores<0>();
    }
};
