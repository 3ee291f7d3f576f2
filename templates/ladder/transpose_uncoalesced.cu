// A warp reads along a row and writes down a column, so each of its stores touches 32 sectors.
extern "C" __global__ void transpose(const float *in, float *out, int rows, int columns) {
    const int across = (columns + 31) / 32, top = blockIdx.x / across * 32, column = blockIdx.x % across * 32 + threadIdx.x;
    for (int y = threadIdx.y; y < 32; y += @(warps))
        if (top + y < rows && column < columns) out[(long long)column * rows + top + y] = in[(long long)(top + y) * columns + column];
}
