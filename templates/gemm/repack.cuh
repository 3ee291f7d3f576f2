//% -- The step before a product whose operands the main kernel cannot read as they are.
//% -- Reads: corrections, p.repacked, p.planes, p.a, p.b, p.repack_shared_bytes.
//% if p.repacked then
#include "../common/repack.cuh"
#include "../common/split.cuh"

//%   if p.planes == 2 then
// A step's high parts are followed by the words for its two small products. Those are the low parts,
// or else bf16 pairs, in which one product of twice the depth does for both.
template <Matrix M> INLINE void put(float *row, int k, const Vector<float, 4> &values) {
    Vector<float, 4> high, rest;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const Split split(values.at[i]);
        high.at[i] = split.high;
    //% if corrections == "bf16" then
        rest.at[i] = __uint_as_float(M == A ? pack<bf16>(split.low, split.high) : pack<bf16>(split.high, split.low));
    //% else
        rest.at[i] = __uint_as_float(to_tf32(split.low));
    //% end
    }
    vector_at<4>(row + k + k / TILE_K * TILE_K) = high;
    vector_at<4>(row + k + k / TILE_K * TILE_K + TILE_K) = rest;
}
//%   else
template <Matrix M, typename T, int N> INLINE void put(T *row, int k, const Vector<T, N> &values) { vector_at<N>(row + k) = values; }
//%   end

template <typename T> struct Original {
    const T *matrix;
    int leading;
    long long batch_stride;
    T *copy;
    int positions, batch;
};

// Elements between the rows of a copy, and whether it needs a pass through shared memory.
template <Matrix M> constexpr int PITCH = M == A ? @(p.a.pitch or 0) : @(p.b.pitch or 0);
template <Matrix M> constexpr bool RESHAPED = M == A ? @(p.a.reshaped or false) : @(p.b.reshaped or false);

// Makes a copy that differs only in being aligned. A thread joins two aligned 16-byte units into one.
template <Matrix M, typename T> INLINE void realign_operand(const Original<T> &original, unsigned rows, int columns, unsigned block) {
    constexpr int N = 16 / sizeof(T), EACH = @(p.realigned_units);
    constexpr unsigned UNITS = PITCH<M> > 0 ? PITCH<M> / N : 1;
    const unsigned first = block * (EACH * REPACK_THREADS) + threadIdx.x;
    Vector<T, N> low[EACH] = {}, high[EACH] = {};
    unsigned shifts[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const unsigned unit = first + i * REPACK_THREADS, line = unit / UNITS, batch = original.batch > 1 ? line / rows : 0, row = line - batch * rows;
        const int column = unit % UNITS * N;
        const T *source = original.matrix + batch * original.batch_stride + (long long)row * original.leading + column;
        shifts[i] = misalignment(source);
        source -= shifts[i];
        if (line >= rows * original.batch || column >= columns) continue;
        const long long left = (long long)(rows - 1 - row) * original.leading + (columns - column + shifts[i]);
        if (left >= 2 * N) low[i] = vector_at<N>(source), high[i] = vector_at<N>(source + N);
        else low[i] = read_run<N, 1>(source, left), high[i] = read_run<N, 1>(source + N, left - N);
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const unsigned unit = first + i * REPACK_THREADS;
        if (unit / UNITS < rows * original.batch) vector_at<N>(original.copy + (unsigned long long)unit * N) = realigned(low[i], high[i], shifts[i]);
    }
}

template <Matrix M, bool K_MAJOR, typename T = typename Stored<M>::Type> INLINE void repack_operand(const Original<T> &original, int k, unsigned tile) {
    static_assert(REPACK_SHARED_BYTES<T> <= @(p.repack_shared_bytes), "the tile fits");
    if constexpr (!RESHAPED<M>) return realign_operand<M>(original, K_MAJOR ? original.positions : k, K_MAJOR ? k : original.positions, tile);
    const unsigned down = ceil_div(original.positions, REPACK_TILE), across = ceil_div(k, REPACK_TILE);
    const long long batch = tile / (down * across);
    repack_tile<K_MAJOR>(original.matrix + batch * original.batch_stride, original.leading, original.positions, k,
                         tile / across % down * REPACK_TILE, tile % across * REPACK_TILE,
                         [&](int position, int first_k, const Vector<T, 16 / sizeof(T)> &values) {
                             if (position < original.positions) put<M>(original.copy + (batch * original.positions + position) * PITCH<M>, first_k, values);
                         });
}

// The first `tiles_of_a` blocks copy A, and the rest B.
extern "C" __global__ void __launch_bounds__(REPACK_THREADS)
repack(const TypeA *a, int lda, long long stride_a, TypeA *copy_a, int m,
       const TypeB *b, int ldb, long long stride_b, TypeB *copy_b, int n, int k, int batch, unsigned tiles_of_a) {
    await_previous_kernel();
    if (blockIdx.x < tiles_of_a)
        repack_operand<A, @(p.repacked.a.k_major)>({a, lda, stride_a, copy_a, m, batch}, k, blockIdx.x);
    else
        repack_operand<B, @(p.repacked.b.k_major)>({b, ldb, stride_b, copy_b, n, batch}, k, blockIdx.x - tiles_of_a);
}
//% end
