// One operand's tiles on their way through shared memory, by cp.async.
// A position is a row of A or a column of B.
#pragma once
#include "../common/async_copy.cuh"
#include "schedule.cuh"

//% if p.complex then
#include "complex_operand.cuh"
//% else
// A tile keeps its stored orientation, unless TURN transposes a K-major one;
// that copies an element at a time. With SHIFT, each row keeps the misalignment that it has in global
// memory. PAD elements follow each row.
template <Matrix M, bool TURN, bool SHIFT, int VECTOR, int PAD, int THREADS> struct Operand {
    typedef typename Stored<M>::Type T;
    static constexpr int EXTENT = M == A ? TILE_M : TILE_N;
    static constexpr bool RAGGED = M == A ? RAGGED_M : RAGGED_N, STORED_K_MAJOR = M == A ? A_K_MAJOR : B_K_MAJOR;
    static constexpr bool K_MAJOR = STORED_K_MAJOR && !TURN, GATHERED = SHIFT; // whether a word at a time
    static constexpr int ROWS = K_MAJOR ? EXTENT : TILE_K, COLUMNS = K_MAJOR ? TILE_K : EXTENT;
    static constexpr int STRIDE = COLUMNS + PAD, ELEMENTS = ROWS * STRIDE;

    const T *origin;
    int stride, positions_left, first_k, k_left;

    INLINE Operand(const Problem &problem, const Piece &piece, int half = 0)
        : stride(problem.leading[M]), first_k(piece.first_k), k_left(problem.k - piece.first_k) {
        const int position = M == A ? piece.row : piece.column + half * problem.n;
        positions_left = M == A ? problem.m - piece.row : problem.n - piece.column;
        origin = problem.operand<M>() + Addressing::start<M>(problem, piece.batch) +
                 (STORED_K_MAJOR ? (long long)position * stride + Addressing::along_row<M>(first_k) : (long long)first_k * stride + position);
    }

    static INLINE int offset(int position, int k) { return K_MAJOR ? position * STRIDE + k : k * STRIDE + position; }

    // How many elements late a row of the tile lies.
    INLINE unsigned shift(unsigned row) const {
        return SHIFT ? (misalignment(origin) + row * stride) % (16 / sizeof(T)) : 0;
    }

    // A lane's word of the 8 positions by 4 words that lie at (first + position, k), as tensor cores take
    // them, read an element at a time. `first` is a multiple of 16, and the rest are constants.
    template <typename Word> INLINE Word gather(const T *tile, unsigned first, unsigned lane, int position, int k) const {
        constexpr int PER_WORD = sizeof(Word) / sizeof(T);
        const unsigned own_position = first + lane / 4, own_k = lane % 4 * PER_WORD;
        Vector<T, PER_WORD> elements;
#pragma unroll
        for (int i = 0; i < PER_WORD; i++) {
            const unsigned row = K_MAJOR ? lane / 4 + position % (16 / sizeof(T)) : own_k + (k + i) % (16 / sizeof(T));
            elements.at[i] = (tile + offset(own_position, own_k) + shift(row))[offset(position, k + i)];
        }
        return bits_as<Word>(elements);
    }

    template <bool LIMIT, bool LIMIT_K> INLINE void copy(T *tile, const T *corner, int depth, unsigned thread) const {
        if constexpr (!STORED_K_MAJOR)
            TileCopy<TILE_K, EXTENT, THREADS, gcd(VECTOR, EXTENT), STRIDE, 1>::template run<LIMIT_K, LIMIT>(tile, corner, stride, depth, positions_left, thread);
        else if constexpr (TURN) // 8 along k by 4 positions: whole sectors, and with PAD = 4 all 32 banks
            TileCopy<EXTENT, TILE_K, THREADS, 1, 1, STRIDE, 8>::template run<LIMIT, LIMIT_K>(tile, corner, stride, positions_left, depth, thread);
        else
            TileCopy<EXTENT, TILE_K, THREADS, VECTOR, STRIDE, 1>::template run<LIMIT, LIMIT_K>(tile, corner, stride, positions_left, depth, thread);
    }

    // Only a tile on the matrix's edge pays for limits.
    INLINE void fetch(T *tile, int step, unsigned thread) const {
        const int k = step * TILE_K, depth = k_left - k;
        const T *const corner = STORED_K_MAJOR ? origin + (Addressing::along_row<M>(first_k + k) - Addressing::along_row<M>(first_k))
                                               : origin + (long long)k * stride;
        if constexpr (SHIFT)
            copy_shifted_tile<ROWS, COLUMNS, THREADS, STRIDE>(tile, corner, stride, K_MAJOR ? positions_left : depth, K_MAJOR ? depth : positions_left, thread);
        else if ((RAGGED && positions_left < EXTENT) || (RAGGED_K && depth < TILE_K))
            copy<RAGGED, RAGGED_K>(tile, corner, depth, thread);
        else
            copy<false, false>(tile, corner, depth, thread);
    }
};
//% end
