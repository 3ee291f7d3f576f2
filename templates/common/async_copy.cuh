// Copies from global to shared memory that run while the thread goes on (cp.async), and a loop that
// keeps several tiles in flight. Before sm_80, and for 2-byte pieces, they are ordinary copies.
#pragma once
#include "basics.cuh"

// Copies the first `valid` of N elements and zeroes the rest.
template <int N, typename T> INLINE void copy_async(T *shared, const T *global, int valid) {
#if __CUDA_ARCH__ >= 800
    constexpr int bytes = N * sizeof(T);
    if constexpr (bytes == 16) {
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                     :: "r"(shared_address(shared)), "l"(global), "r"(valid * int(sizeof(T))) : "memory");
        return;
    } else if constexpr (bytes >= 4) {
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;"
                     :: "r"(shared_address(shared)), "l"(global), "n"(bytes), "r"(valid * int(sizeof(T))) : "memory");
        return;
    }
#endif
    Vector<T, N> piece = {};
    if (valid == N) {
        piece = vector_at<N>(global);
    } else {
#pragma unroll
        for (int i = 0; i < N - 1; i++)
            if (i < valid) piece.at[i] = global[i];
    }
    vector_at<N>(shared) = piece;
}

INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most PENDING of this thread's committed groups are unfinished.
template <int PENDING> INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
#endif
}

// How THREADS threads share a ROWS x COLUMNS tile of a row-major matrix, N elements at a time. They
// form a rectangle, at most WIDEST across, that sweeps the tile; so each address is the thread's
// own plus a constant. Element (r, c) lands at r * ROW_STEP + c * COLUMN_STEP.
template <int ROWS, int COLUMNS, int THREADS, int N, int ROW_STEP, int COLUMN_STEP, int WIDEST = THREADS>
struct TileCopy {
    static_assert(COLUMNS % N == 0 && (N == 1 || COLUMN_STEP == 1), "a vector must be whole and contiguous");
    static constexpr int ACROSS = gcd(gcd(THREADS, WIDEST), COLUMNS / N), DOWN = THREADS / ACROSS;

    // Only `rows` x `columns` of the tile are inside the matrix, and the rest become zero. A limit
    // that is known to hold costs nothing.
    template <bool LIMIT_ROWS, bool LIMIT_COLUMNS, typename T>
    static INLINE void run(T *shared, const T *global, int stride, int rows, int columns, unsigned thread) {
        const int row = thread / ACROSS, column = thread % ACROSS * N;
        shared += row * ROW_STEP + column * COLUMN_STEP;
        // In bytes, so that moving down is one addition.
        const char *line = reinterpret_cast<const char *>(global) + (row * (long long)stride + column) * sizeof(T);
#pragma unroll
        for (int r = 0; r < ROWS; r += DOWN, line += stride * (long long)(DOWN * sizeof(T))) {
            if (r + DOWN > ROWS && row >= ROWS - r) break;
#pragma unroll
            for (int c = 0; c < COLUMNS; c += ACROSS * N) {
                int valid = LIMIT_COLUMNS ? max(0, min(N, columns - column - c)) : N;
                if (LIMIT_ROWS && r >= rows - row) valid = 0;
                copy_async<N>(shared + (r * ROW_STEP + c * COLUMN_STEP), reinterpret_cast<const T *>(line) + c, valid);
            }
        }
    }
};

// Copies a tile whose rows may start at any address. It copies the aligned 16-byte units that hold each row, so a row
// lands up to 15 bytes late, by its own misalignment; ROW_STEP leaves room for that.
template <int ROWS, int COLUMNS, int THREADS, int ROW_STEP, typename T>
INLINE void copy_shifted_tile(T *shared, const T *global, int stride, int rows, int columns, unsigned thread) {
    constexpr int N = 16 / sizeof(T), ACROSS = gcd(THREADS, COLUMNS / N), DOWN = THREADS / ACROSS;
    static_assert(COLUMNS % N == 0 && ROW_STEP >= COLUMNS + N, "a row needs a unit to spare");
    // The row is the thread's own plus a constant, since rows N apart have the same shift.
    const auto copy = [&](int own_row, int more_rows, int column, bool near_end) {
        const int row = own_row + more_rows, shift = (misalignment(global) + unsigned(own_row) * stride + unsigned(more_rows % N) * stride) % N;
        const int valid = row < rows ? max(0, min(N, min(columns, COLUMNS) + shift - column)) : 0;
        const T *const unit = global + (own_row * (long long)stride + (column - shift)) + more_rows * (long long)stride;
        // At the matrix's end, a memory checker would count the part of a unit that the copy leaves out.
        if (near_end && least(rows - 1 - row, N) * least(stride, N) + columns + shift - column < N)
            vector_at<N>(shared + row * ROW_STEP + column) = read_run<N, 1>(unit, valid);
        else
            copy_async<N>(shared + row * ROW_STEP + column, unit, valid);
    };
    if (rows < ROWS + N && columns < COLUMNS + N) {
        constexpr int UNITS = COLUMNS / N + 1;
#pragma unroll 1
        for (int unit = thread; unit < ROWS * UNITS; unit += THREADS) copy(unit / UNITS, 0, unit % UNITS * N, true);
        return;
    }
#pragma unroll
    for (int r = 0; r < ROWS; r += DOWN) {
#pragma unroll
        for (int c = 0; c < COLUMNS; c += ACROSS * N)
            if (r + DOWN <= ROWS || thread / ACROSS < ROWS - r) copy(thread / ACROSS, r, c + thread % ACROSS * N, false);
    }
#pragma unroll
    for (int r = 0; r < ROWS; r += THREADS)
        if (r + THREADS <= ROWS || thread < ROWS - r) copy(thread, r, COLUMNS, false);
}

// Walks `steps` tiles through a ring of STAGES buffers, in SLICES slices each:
//   fetch(stage, step)   starts copying a tile from global memory
//   load(stage, slice)   reads a slice into the registers for its parity
//   multiply(slice)      uses them
// Each slice is loaded while the one before is multiplied, also across the barrier between tiles.
// A `late` warp fetches in the middle of a step, so that it multiplies while the others fetch.
template <int STAGES, int SLICES, typename Fetch, typename Load, typename Multiply>
INLINE void run_pipeline(int steps, Fetch fetch, Load load, Multiply multiply, bool late = false) {
    static_assert(STAGES >= 2 && SLICES % 2 == 0, "two of each must alternate");
#pragma unroll
    for (int step = 0; step < STAGES - 1; step++) {
        if (step < steps) fetch(step, step);
        commit_copies();
    }
    await_copies<STAGES - 2>();
    __syncthreads();
    load(0, 0);

    int reading = 0, writing = STAGES - 1;
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        if (!late && step + STAGES - 1 < steps) fetch(writing, step + STAGES - 1);
        if (!late) commit_copies();
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
            if (late && slice == SLICES / 2) {
                if (step + STAGES - 1 < steps) fetch(writing, step + STAGES - 1);
                commit_copies();
            }
            if (slice == SLICES - 1) {
                await_copies<STAGES - 2>();
                __syncthreads();
                writing = reading;
                reading = reading == STAGES - 1 ? 0 : reading + 1;
            }
            load(reading, (slice + 1) % SLICES);
            multiply(slice);
        }
    }
}
