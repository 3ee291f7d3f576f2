// A block turns a tile in shared memory, so that both its loads and its stores go along rows. A column
// of a tile 32 wide lies in one bank, and takes 32 passes to read. One element of padding moves each
// row by a bank, and it takes one.
extern "C" __global__ void transpose(const float *in, float *out, int rows, int columns) {
    __shared__ float tile[32][32 + @(smem_pad)];
    const int across = (columns + 31) / 32, top = blockIdx.x / across * 32, left = blockIdx.x % across * 32, x = threadIdx.x;
    __builtin_assume(threadIdx.y < @(warps));
#pragma unroll
    for (int y = threadIdx.y; y < 32; y += @(warps))
        if (top + y < rows && left + x < columns) tile[y][x] = in[(long long)(top + y) * columns + left + x];
    __syncthreads();
#pragma unroll
    for (int y = threadIdx.y; y < 32; y += @(warps))
        if (left + y < columns && top + x < rows) out[(long long)(left + y) * rows + top + x] = tile[x][y];
}
