// Long depthwise filters on tensor cores. A row of A is the inputs under 32 neighbouring outputs, and B is a band of the
// filter's weights, each column shifted by one. A warp keeps one channel's B in registers, and takes tiles of 16 such rows.
//
// The order of k and of the columns is free. It is chosen so that a lane's words of A are 16 bytes of the signal, and its
// accumulators 16 bytes of the output. So nothing passes through shared memory.
#include "../common/mma.cuh"
#include "problem.cuh"

constexpr int THREADS = @(threads), REPEAT = @(repeats), SEGMENT = 512 * REPEAT, SHARES = @(shares); // warps for a channel
constexpr int SKEW = -PAD & 7, BLOCKS = ceil_div(SKEW + 32 + (TAPS - 1) * DILATION, 32);             // of 32 inputs, in a row of A
static_assert(sizeof(T) == 2 && STRIDE == 1, "a vector has a lane's eight outputs");
typedef Vector<unsigned, 4> Words;

//% define_mma(p.dtype, gpu.capability)

// Word i of a lane's vector meets column pair j through weights that depend only on i - j.
struct Band {
    unsigned words[BLOCKS][7];

    INLINE Band(const Problem &problem, int channel) {
        const int column = threadIdx.x % 32 / 4, own = 8 * (int(threadIdx.x % 4) - column / 2) - column % 2 - SKEW;
#pragma unroll
        for (int i = 0; i < BLOCKS * 7; i++) {
            Vector<T, 2> pair;
#pragma unroll
            for (int j = 0; j < 2; j++) {
                const unsigned distance = own + i / 7 * 32 + 2 * (i % 7 - 3) + j;
                pair.at[j] = distance % DILATION == 0 && distance / DILATION < TAPS ? problem.w[weight_index(channel, 0, distance / DILATION)] : T{};
            }
            words[i / 7][i % 7] = bits_as<unsigned>(pair);
        }
    }

    // `inputs` and `sums` have the lane's two rows.
    INLINE void apply(const Words (&inputs)[2][BLOCKS], float (&sums)[2][8]) const {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            float accumulators[4] = {};
#pragma unroll
            for (int k = 0; k < 4 * BLOCKS; k += 2) {
                const int block = k / 4, i = k % 4;
                const unsigned a[] = {inputs[0][block].at[i], inputs[1][block].at[i], inputs[0][block].at[i + 1], inputs[1][block].at[i + 1]};
                mma(accumulators, a, &words[block][3 + i - j]);
            }
#pragma unroll
            for (int i = 0; i < 4; i++) sums[i / 2][2 * j + i % 2] = accumulators[i];
        }
    }
};

// The band's zeros turn an infinity or a NaN into NaNs beyond the filter's reach. Such outputs are made again, directly.
INLINE void repair(const Problem &problem, const Row &row, int first, float (&sums)[8]) {
    float all = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) all += sums[i];
    if (all == all) return;
#pragma unroll
    for (int i = 0; i < 8; i++) sums[i] = 0;
#pragma unroll 1
    for (int tap = 0; tap < TAPS; tap++) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const unsigned at = first + i + tap * DILATION - PAD;
            if (at < unsigned(problem.length)) sums[i] += problem.weight(row.channel, tap) * to_float(row.x[at]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PROBLEM_PARAMETERS) {
    const Problem problem = PROBLEM;
    const unsigned warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, channel = warp % COUT, per_row = ceil_div(problem.outputs, SEGMENT);
    await_previous_kernel();
    if (warp / COUT >= SHARES) return;
    const Band band(problem, channel);

#pragma unroll 1
    for (unsigned segment = warp / COUT; segment < problem.batch * per_row; segment += SHARES) {
        const Row row(problem, segment / per_row * COUT + channel);
        const int first = segment % per_row * SEGMENT + threadIdx.x % 32 * 8;
        Words inputs[REPEAT][2][BLOCKS];
#pragma unroll
        for (int i = 0; i < 2 * REPEAT * BLOCKS; i++) {
            const int at = first + i / BLOCKS * 256 + i % BLOCKS * 32 - PAD - SKEW;
            inputs[i / BLOCKS / 2][i / BLOCKS % 2][i % BLOCKS] = bits_as<Words>(unsigned(at) < unsigned(problem.length) ? vector_at<8>(row.x + at) : Vector<T, 8>{});
        }
#pragma unroll
        for (int repeat = 0; repeat < REPEAT; repeat++) {
            float sums[2][8];
            band.apply(inputs[repeat], sums);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int at = first + (2 * repeat + half) * 256;
                repair(problem, row, at, sums[half]);
#pragma unroll
                for (float &sum : sums[half]) sum = problem.finish(sum, channel);
                if (at < problem.outputs) problem.store<8>(row.y + at, sums[half], 8);
            }
        }
    }
}
