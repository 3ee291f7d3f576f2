// The definition of conv1d, with a thread for each element of y.
//
//     x: batch x cin x length    w: cout x group_cin x taps    bias: cout    y: batch x cout x outputs
#include "../measure/activations.cuh"

extern "C" __global__ void reference(Problem p, Tensors t) {
    FOR_EACH(element, u64(p.batch * p.cout * p.outputs)) {
        const long long batch = element / p.outputs / p.cout, channel = element / p.outputs % p.cout, output = element % p.outputs;
        const long long first_channel = channel / p.group_cout * p.group_cin;
        double sum = t.bias ? t.bias(channel) : 0;
        for (long long tap = 0; tap < p.taps; tap++) {
            const long long position = output * p.stride + tap * p.dilation - p.pad_left;
            if (position < 0 || position >= p.length) continue;
            for (long long i = 0; i < p.group_cin; i++)
                sum += t.w(channel, i, p.flip ? p.taps - 1 - tap : tap) * t.x(batch, first_channel + i, position);
        }
        t.y(batch, channel, output) = activated(sum, p.activation);
    }
}
