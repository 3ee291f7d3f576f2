// Direct filtering, of one signal or of each channel of many. A team of threads takes a segment of one
// row. A thread makes RUN neighbouring outputs, REPEAT times, from a window of inputs in registers, which
// it reads from global memory or from a halo that the team has staged in shared memory.
//
// Rows may start anywhere, yet all accesses are aligned 16-byte vectors: runs start where the output is
// aligned, and the window is shifted into place in registers.
#include "../common/async_copy.cuh"
#include "problem.cuh"
#include "window.cuh"

constexpr int THREADS = @(threads), TEAM = @(team), RUN = @(run), REPEAT = @(repeats), SEGMENT = TEAM * RUN * REPEAT;
constexpr int CHUNK = @(chunk); // taps that share a window
constexpr bool HALO = @(window == "halo"), SHARED_TAPS = @(taps_in == "shared");
constexpr bool X_ALIGNED = @(p.x_row_align == 16), Y_ALIGNED = @(p.y_row_align == 16);
constexpr int HALO_UNITS = @(halo_units), TEAM_BYTES = @(team_bytes);
static_assert(RUN % N == 0, "a run is whole vectors");
static_assert(16 * HALO_UNITS + (SHARED_TAPS ? sizeof(Weight) * TAPS : 0) <= TEAM_BYTES && THREADS / TEAM * TEAM_BYTES == SHARED_BYTES, "each team's halo and taps fit");
static_assert(!HALO || HALO_UNITS * N >= (SEGMENT - 1) * STRIDE + (TAPS - 1LL) * DILATION + N, "the halo holds a segment's inputs at any skew");

// Threads whose windows are an even number of vectors apart would meet in the same banks.
INLINE unsigned halo_place(unsigned unit) { return RUN * STRIDE / N % 2 ? unit : unit ^ (unit >> 3 & 7); }

struct Segment {
    const Problem &problem;
    Row row;
    unsigned member;
    int first_output;
    int origin, skew; // the first input is at origin + skew, and origin is aligned
    Unit *halo;
    Weight *taps;

    INLINE Segment(const Problem &problem, unsigned row_number, unsigned number, unsigned char *shared)
        : problem(problem), row(problem, row_number), member(threadIdx.x % TEAM),
          halo(reinterpret_cast<Unit *>(shared)), taps(reinterpret_cast<Weight *>(halo + HALO_UNITS)) {
        const int early = Y_ALIGNED ? 0 : int(misalignment(row.y));
        first_output = number * SEGMENT - early;
        skew = ((X_ALIGNED ? 0 : int(misalignment(row.x))) - early * STRIDE - PAD) & (N - 1);
        origin = first_output * STRIDE - PAD - skew;
    }

    INLINE void stage() const {
        for (unsigned i = member; HALO && i < HALO_UNITS; i += TEAM) {
            const int at = origin + i * N;
            if (at >= 0 && at <= problem.length - N) copy_async<N>(halo[halo_place(i)].at, row.x + at, N);
            else halo[halo_place(i)] = read_unit(row.x, at, problem.length);
        }
        commit_copies();
        for (unsigned tap = member; SHARED_TAPS && tap < TAPS; tap += TEAM) taps[tap] = problem.weight(row.channel, tap);
        await_copies<0>();
    }

    INLINE int run_start(int repeat) const { return (repeat * TEAM + member) * RUN; }

    // All the windows are asked for before any is used, to keep more bytes in flight.
    template <int COUNT> INLINE void apply(int first_tap, Sum (&accumulators)[REPEAT][RUN]) const {
        const unsigned offset = skew + first_tap * DILATION, shift = offset % N;
        Window<(RUN - 1) * STRIDE + (COUNT - 1) * DILATION + 1> windows[REPEAT];
#pragma unroll
        for (int repeat = 0; repeat < REPEAT; repeat++) {
            const unsigned first = run_start(repeat) / N * STRIDE + offset / N;
            const int length = first_output + run_start(repeat) < problem.outputs ? problem.length : 0;
            windows[repeat].read(shift, [&](int i) { return HALO ? halo[halo_place(first + i)] : read_unit(row.x, origin + (first + i) * N, length); });
        }
        Weight weights[COUNT];
#pragma unroll
        for (int t = 0; t < COUNT; t++) weights[t] = SHARED_TAPS ? taps[first_tap + t] : problem.weight(row.channel, first_tap + t);
#pragma unroll
        for (int repeat = 0; repeat < REPEAT; repeat++) {
            windows[repeat].align(shift);
#pragma unroll
            for (int t = 0; t < COUNT; t++) {
#pragma unroll
                for (int i = 0; i < RUN; i++) add_product(accumulators[repeat][i], weights[t], windows[repeat].at(i * STRIDE + t * DILATION));
            }
        }
    }

    INLINE void store(int at, const Sum *accumulators) const {
        Sum values[N];
#pragma unroll
        for (int i = 0; i < N; i++) values[i] = problem.finish(accumulators[i], row.channel);
        if (at >= 0 && at <= problem.outputs - N) {
            problem.store<N>(row.y + at, values, N);
        } else if (at < problem.outputs) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (unsigned(at + i) < unsigned(problem.outputs)) problem.store(row.y + at + i, values[i]);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) conv1d(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char shared[];
    const Problem problem = PROBLEM;
    const unsigned team = THREADS == TEAM ? 0 : threadIdx.x / TEAM, index = blockIdx.x * (THREADS / TEAM) + team, per_row = @(per_row);
    const bool exists = index < problem.batch * COUT * per_row;
    const Segment segment(problem, index / per_row, index % per_row, shared + team * TEAM_BYTES);
    await_previous_kernel();
    if constexpr (HALO || SHARED_TAPS) {
        if (exists) segment.stage();
        __syncthreads();
    }
    if (!exists) return;

    Sum accumulators[REPEAT][RUN] = {};
#pragma unroll @(p.taps * run * repeats <= 1024 and p.taps or 1)
    for (int tap = 0; tap + CHUNK <= TAPS; tap += CHUNK) segment.apply<CHUNK>(tap, accumulators);
    //% if p.taps % chunk > 0 then
    segment.apply<TAPS % CHUNK>(TAPS - TAPS % CHUNK, accumulators);
    //% end

#pragma unroll
    for (int repeat = 0; repeat < REPEAT; repeat++) {
#pragma unroll
        for (int i = 0; i < RUN; i += N) segment.store(segment.first_output + segment.run_start(repeat) + i, accumulators[repeat] + i);
    }
}
