// y += a * x. A block takes per_thread runs of `block` neighbouring elements.
extern "C" __global__ void __launch_bounds__(@(block))
saxpy(const float *__restrict__ x, float *__restrict__ y, float a, long long n) {
    const long long first = blockIdx.x * @(block * per_thread)LL + threadIdx.x;
    //% for step = 0, per_thread - 1 do
    if (const long long i = first + @(step * block); i < n) y[i] += a * x[i];
    //% end
}
