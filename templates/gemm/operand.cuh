// One operand's tiles on their way through shared memory, for the families that use cp.async.
// A position is a row of A or a column of B.
#pragma once
#include "../common/async_copy.cuh"
#include "problem.cuh"

// A tile has EXTENT positions. It keeps its stored orientation, unless TURN makes k the outer index
// of one that had it inner; that copies an element at a time. PAD elements follow each row.
template <int EXTENT, bool RAGGED, bool STORED_K_INNER, bool TURN, int VECTOR, int PAD, int THREADS>
struct Operand {
    static constexpr bool K_INNER = STORED_K_INNER && !TURN;
    static constexpr int STRIDE = (K_INNER ? TILE_K : EXTENT) + PAD;
    static constexpr int ELEMENTS = (K_INNER ? EXTENT : TILE_K) * STRIDE;

    const T *origin;
    int stride, positions_left, k_left;

    INLINE Operand(const T *matrix, int stride, int positions, int k, int position, const Piece &piece)
        : origin(matrix + (STORED_K_INNER ? ((long long)piece.batch * positions + position) * stride + piece.first_k
                                          : ((long long)piece.batch * k + piece.first_k) * stride + position)),
          stride(stride), positions_left(positions - position), k_left(k - piece.first_k) {}

    static INLINE int offset(int position, int k) { return K_INNER ? position * STRIDE + k : k * STRIDE + position; }

    INLINE void fetch(T *tile, int step, unsigned thread) const {
        const int k = step * TILE_K;
        if constexpr (!STORED_K_INNER)
            TileCopy<TILE_K, EXTENT, THREADS, gcd(VECTOR, EXTENT), STRIDE, 1>::template run<RAGGED_K, RAGGED>(
                tile, origin + (long long)k * stride, stride, k_left - k, positions_left, thread);
        else if constexpr (TURN) // 8 along k by 4 positions: whole sectors, and with PAD = 4 all 32 banks
            TileCopy<EXTENT, TILE_K, THREADS, 1, 1, STRIDE, 8>::template run<RAGGED, RAGGED_K>(
                tile, origin + k, stride, positions_left, k_left - k, thread);
        else
            TileCopy<EXTENT, TILE_K, THREADS, VECTOR, STRIDE, 1>::template run<RAGGED, RAGGED_K>(
                tile, origin + k, stride, positions_left, k_left - k, thread);
    }
};
