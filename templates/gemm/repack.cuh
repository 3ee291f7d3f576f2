//% -- The step before a product whose operands the main kernel cannot read as they are.
//% -- Reads: corrections, p.repacked, p.planes, p.pitch, p.repack_shared_bytes.
//% if p.repacked then
#include "../common/repack.cuh"
#include "../common/split.cuh"

// Elements between the rows of a copy.
constexpr int PITCH = @(p.pitch);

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
    int positions;
};

template <Matrix M, bool K_MAJOR, typename T = typename Stored<M>::Type> INLINE void repack_operand(const Original<T> &original, int k, unsigned tile) {
    static_assert(REPACK_SHARED_BYTES<T> <= @(p.repack_shared_bytes), "the tile fits");
    const unsigned down = ceil_div(original.positions, REPACK_TILE), across = ceil_div(k, REPACK_TILE);
    const long long batch = tile / (down * across);
    repack_tile<K_MAJOR>(original.matrix + batch * original.batch_stride, original.leading, original.positions, k,
                         tile / across % down * REPACK_TILE, tile % across * REPACK_TILE,
                         [&](int position, int first_k, const Vector<T, 16 / sizeof(T)> &values) {
                             if (position < original.positions) put<M>(original.copy + (batch * original.positions + position) * PITCH, first_k, values);
                         });
}

// The first `tiles_of_a` blocks copy A, and the rest B.
extern "C" __global__ void __launch_bounds__(REPACK_THREADS)
repack(const TypeA *a, int lda, long long stride_a, TypeA *copy_a, int m,
       const TypeB *b, int ldb, long long stride_b, TypeB *copy_b, int n, int k, unsigned tiles_of_a) {
    await_previous_kernel();
    if (blockIdx.x < tiles_of_a)
        repack_operand<A, @(p.repacked.a.k_major)>({a, lda, stride_a, copy_a, m}, k, blockIdx.x);
    else
        repack_operand<B, @(p.repacked.b.k_major)>({b, ldb, stride_b, copy_b, n}, k, blockIdx.x - tiles_of_a);
}
//% end
