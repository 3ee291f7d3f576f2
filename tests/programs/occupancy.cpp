// The toolkit's occupancy calculator. Each line of input is a GPU and a launch.
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
    cudaOccDeviceProp gpu;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    cudaOccResult result;
    int threads, shared;
    while (scanf("%d %d %d %zu %d %d %d %d %d", &gpu.computeMajor, &gpu.computeMinor,
                 &gpu.maxThreadsPerMultiprocessor, &gpu.sharedMemPerMultiprocessor, &threads,
                 &kernel.numRegs, &shared, &kernel.numBlockBarriers, &state.carveoutConfig) == 9) {
        gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
        gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
        gpu.warpSize = 32, gpu.numSms = 1, gpu.sharedMemPerBlock = 48 << 10;
        gpu.reservedSharedMemPerBlock = gpu.computeMajor >= 8 ? 1024 : 0;
        gpu.sharedMemPerBlockOptin = gpu.sharedMemPerMultiprocessor - gpu.reservedSharedMemPerBlock;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        kernel.maxDynamicSharedSizeBytes = gpu.sharedMemPerBlockOptin;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads,
                                                    shared))
            return 1;
        printf("%d\n", result.activeBlocksPerMultiprocessor);
    }
}
