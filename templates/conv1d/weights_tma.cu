// The weights' gradient of wide layers on Hopper's tensor cores, with no copy of either side, whatever the length of its rows.
// A block owns STRIPS taps of LINES wide channels for TILE_N narrow ones, and one part of their sums. Positions are the
// product's k. The narrow side is B, and consumers gather each tap's A from a halo of the wide side into registers.
//
// TMA needs rows that are whole 16-byte units apart. Channels that are PER_UNIT apart always are, so each such class of
// channels comes as a box of its own. Its rows all lie the same few elements late. The gathering allows for that, and
// the loader warpgroup moves B's rows into place where they have landed.
#include "weights.cuh"
#include "staging.cuh"

constexpr int STRIPS = @(strips), LINES = 64 * CONSUMERS, TILE_N = @(tile_n), STRIP = TILE_N / 2, STAGES = @(stages);
constexpr int CLASSES = PER_UNIT, UNITS = 8, TILE_K = UNITS * PER_UNIT; // a row of B is 128 bytes
constexpr int HALO = (TILE_K - 1) * STRIDE + (STRIPS - 1) * DILATION + 1, PITCH = @(pitch); // in elements
constexpr int B_BYTES = TILE_N * UNITS * 16, HALO_BYTES = LINES * PITCH * sizeof(T);
constexpr bool ALIGNED = @(p.narrow.align == 16), CHANGES_B = !ALIGNED || PER_WORD == 1;
static_assert(HALO + PER_UNIT - 1 <= PITCH && PITCH / PER_UNIT % 2 == 1, "a line has room to lie late, and starts in other banks than the next");
static_assert(TILE_N % (8 * CLASSES) == 0 && HALO_BYTES % 1024 == 0, "each box of B starts where the swizzle does");
static_assert(NARROW_GROUP % TILE_N == 0 && WIDE_GROUP % LINES == 0 && INTERLEAVE == 64 && DEALT == CLASSES, "tiles are whole");

struct Stages : Ring<STAGES, B_BYTES + HALO_BYTES, 32> {
    using Ring::Ring;
    INLINE Barrier landed(unsigned stage) const { return full(2 * STAGES + stage); }
};
static_assert(Stages::BYTES + Stages::BARRIER_BYTES + STAGES * Barrier::BYTES == SHARED_BYTES, "the space counts the same bytes");

//% define_tma(2)
//% define_wgmma("wgmma", p.dtype, tile_n, false, false, true)

// Blocks that run together share their positions.
struct Tile {
    static constexpr unsigned TAP_SETS = ceil_div(TAPS, STRIPS), DOWN = WIDE_GROUP / LINES * TAP_SETS, ACROSS = NARROW / TILE_N;
    int first_tap = blockIdx.x % TAP_SETS * STRIPS, first_line = blockIdx.x % DOWN / TAP_SETS * LINES;
    int first_column = blockIdx.x / DOWN % ACROSS * TILE_N, split = blockIdx.x / DOWN / ACROSS;

    INLINE Share<SPLITS> share(const Problem &problem) const { return {split, problem.batch, ceil_div(problem.narrow.length, TILE_K)}; }
    INLINE int first_input(int step) const { return step * TILE_K * STRIDE + first_tap * DILATION - PAD; }
    INLINE int narrow_channel(unsigned row) const { return first_column + dealt<TILE_N, CLASSES>(row); }
    INLINE bool sums_bias() const { return SUMS_BIAS && blockIdx.x % DOWN == 0; }
};

// How many elements after a 16-byte boundary a position lies, in the channels of a class. Steps are whole units, so it never changes.
INLINE int lateness(const Side &side, unsigned class_, int position) { return (class_ * side.length + position) % PER_UNIT; }

// Each loader warp fetches the boxes of some classes. To TMA, a row of a side is CLASSES channels, end to end, in 32-bit words.
struct Fetcher {
    Stages stages;
    Share<SPLITS> share;
    const unsigned warp = warp_index() % LOADER_WARPS;

    INLINE void fetch_box(const TensorMap &map, unsigned offset, int element, int row) const {
        tma_load<1>(shared_address(stages.buffer()) + offset, map, {(element & -PER_UNIT) / PER_WORD, row}, stages.landed(stages.stage));
    }

    INLINE void fetch(const Problem &problem, const Tile &tile, const TensorMap &narrow, const TensorMap &wide) {
        if (share.remaining == 0) return;
        const int narrow_row = share.signal * (NARROW / CLASSES) + tile.first_column / CLASSES, position = share.step * TILE_K + (ALIGNED ? 0 : PER_UNIT);
        const int wide_row = share.signal * (WIDE / CLASSES) + (tile.first_column / NARROW_GROUP * WIDE_GROUP + tile.first_line) / CLASSES;
        stages.await_empty();
        if (threadIdx.x % 32 == 0) {
            stages.landed(stages.stage).arrive_expecting((B_BYTES + HALO_BYTES) / LOADER_WARPS);
#pragma unroll
            for (int i = 0; i < CLASSES; i += LOADER_WARPS) {
                const int class_ = warp + i;
                fetch_box(narrow, class_ * (B_BYTES / CLASSES), class_ * problem.narrow.length + position, narrow_row);
                fetch_box(wide, B_BYTES + class_ * (HALO_BYTES / CLASSES), class_ * problem.wide.length + tile.first_input(share.step), wide_row);
            }
        }
        __syncwarp();
        stages.advance();
        share.advance();
    }
};

// One thread's row of B. A row that is not ALIGNED arrives one unit ahead, and the thread carries the unit before from step to step.
// `valid` positions of the signal are left at the step's start.
struct Row {
    typedef Vector<T, PER_UNIT> Unit;
    static constexpr int BATCH = @(batch_of_units); // read together, since shared memory is slow to answer beside the products
    Words carried = {};
    float sum = 0;

    static INLINE int late(const Problem &problem, unsigned row) { return lateness(problem.narrow, row / (TILE_N / CLASSES), 0); }
    static INLINE unsigned char *place(unsigned char *b, unsigned row, unsigned byte) { return b + row * 128 + (byte ^ row % 8 * 16); }

    INLINE void start(const Problem &problem, const Tile &tile, const Share<SPLITS> &share, unsigned row, int valid) {
        const T *const first = problem.narrow.at(share.signal, tile.narrow_channel(row), share.step * TILE_K - late(problem, row));
        if (!ALIGNED) carried = bits_as<Words>(read_run<PER_UNIT, PER_UNIT>(first, valid + late(problem, row)));
    }

    // Clears what has come along of the next channel.
    static INLINE void clear_end(const Problem &problem, unsigned char *b, unsigned row, int valid) {
#pragma unroll 1
        for (int i = ALIGNED ? valid : max(valid + late(problem, row) - PER_UNIT, 0); i < TILE_K; i++) *reinterpret_cast<T *>(place(b, row, i * sizeof(T))) = T{};
    }

    // Moves the row into place, sums it, and rounds it.
    INLINE void settle(const Problem &problem, unsigned char *b, unsigned row) {
#pragma unroll
        for (int first = 0; first < UNITS; first += BATCH) {
            Words arrived[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) arrived[i] = *reinterpret_cast<Words *>(place(b, row, 16 * (first + i)));
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const Unit unit = ALIGNED ? bits_as<Unit>(arrived[i]) : realigned(bits_as<Unit>(carried), bits_as<Unit>(arrived[i]), late(problem, row));
                carried = arrived[i];
                float part = 0;
#pragma unroll
                for (int j = 0; j < PER_UNIT && SUMS_BIAS; j++) part += to_float(unit.at[j]);
                sum += part;
                if (CHANGES_B) *reinterpret_cast<Words *>(place(b, row, 16 * (first + i))) = rounded(bits_as<Words>(unit));
            }
        }
    }
};

template <typename Work> INLINE void for_each_row(Row *rows, Work work) {
#pragma unroll
    for (int first = 0; first < TILE_N; first += 128)
        if (const unsigned row = first + threadIdx.x % 128; row < TILE_N) work(rows[first / 128], row);
}

// Clears what a halo holds of the channels before and after its own.
INLINE void clear_ends(const Side &wide, T *halo, int first, unsigned thread) {
    if (first >= 0 && first <= wide.length - HALO) return;
#pragma unroll 1
    for (unsigned line = thread; line < LINES; line += 128) {
        T *const inputs = halo + line * PITCH + lateness(wide, line / (LINES / CLASSES), first);
#pragma unroll 1
        for (int i = 0; i < min(-first, HALO); i++) inputs[i] = T{};
#pragma unroll 1
        for (int i = max(wide.length - first, 0); i < HALO; i++) inputs[i] = T{};
    }
}

// One fewer than would fit, so that the wait for an empty stage does not hold up the step that consumers need next.
constexpr int FETCHED_AHEAD = STAGES > 3 ? STAGES - 2 : 2;

INLINE void load(const Problem &problem, const Tile &tile, Stages &stages, const TensorMap &narrow, const TensorMap &wide) {
    Row rows[ceil_div(TILE_N, 128)];
    Share<SPLITS> share = tile.share(problem);
    Fetcher fetcher = {stages, share};
#pragma unroll 1
    for (int i = 0; i < FETCHED_AHEAD; i++) fetcher.fetch(problem, tile, narrow, wide);
#pragma unroll 1
    for (bool is_first = true; share.remaining > 0; share.advance(), is_first = false) {
        const int valid = problem.narrow.length - share.step * TILE_K;
        if (is_first || share.step == 0) for_each_row(rows, [&](Row &own, unsigned row) { own.start(problem, tile, share, row, valid); });
        stages.landed(stages.stage).wait(stages.parity);
        if (valid < TILE_K + PER_UNIT) for_each_row(rows, [&](Row &, unsigned row) { Row::clear_end(problem, stages.buffer(), row, valid); });
        if (CHANGES_B || tile.sums_bias()) for_each_row(rows, [&](Row &own, unsigned row) { own.settle(problem, stages.buffer(), row); });
        clear_ends(problem.wide, reinterpret_cast<T *>(stages.buffer() + B_BYTES), tile.first_input(share.step), threadIdx.x % 128);
        stages.publish();
        fetcher.fetch(problem, tile, narrow, wide);
    }
    if (tile.sums_bias()) for_each_row(rows, [&](Row &own, unsigned row) { problem.bias_part(tile.split, tile.narrow_channel(row)) = own.sum; });
}

// One of a lane's two channels among its warpgroup's 64, class by class. A warp reads eight lines at once. Those of one class start
// four banks apart, which suits an odd stride. At an even one, the lanes use every other bank. So four of the lines are then from
// a class that, in rows of odd length, lies an odd number of words later.
INLINE unsigned own_line(int half) {
    const unsigned warp = threadIdx.x / 32 % 4, row = threadIdx.x % 32 / 4;
    return STRIDE % 2 ? warp * 16 + half * 8 + row : warp / 2 * 32 + row / 4 * 16 + warp % 2 * 8 + row % 4 * 2 + half;
}

// A lane's view of one line. Neighbouring taps read the same words, and the compiler merges those reads.
struct Line {
    unsigned start, odd_bits; // its first word in a halo, and by how much its elements lie late in their words

    INLINE Line(const Problem &problem, const Tile &tile, unsigned line) {
        constexpr unsigned EACH = 64 / CLASSES;
        const unsigned class_ = line / EACH, late = lateness(problem.wide, class_, tile.first_input(0));
        start = ((class_ * CONSUMERS + threadIdx.x / 128) * EACH + line % EACH) * (PITCH / PER_WORD) + late / PER_WORD + threadIdx.x % 4 * STRIDE;
        odd_bits = late % PER_WORD * 16;
    }

    // The word of A that starts at this input.
    INLINE unsigned gather(const unsigned *halo, int input) const {
        const unsigned *const words = halo + start;
        if constexpr (PER_WORD == 1) return words[input];
        const auto pair_with = [&](int i) { return __funnelshift_r(words[i / 2], words[i / 2 + 1], odd_bits); };
        const auto word_with = [&](int i) { return i % 2 ? pair_with(i) : words[i / 2] >> odd_bits; };
        if (STRIDE == 1 && input % 2 == 0) return pair_with(input);
        return __byte_perm(word_with(input), word_with(input + STRIDE), (input % 2 ? 0x32 : 0x10) | ((input + STRIDE) % 2 ? 0x7600 : 0x5400));
    }
};

// Where gathering ahead takes too many registers, one consumer gathers while another multiplies.
INLINE void multiply(const Problem &problem, const Tile &tile, Stages &stages, float (&accumulators)[STRIPS * STRIP]) {
    const Line lines[2] = {{problem, tile, own_line(0)}, {problem, tile, own_line(1)}};
    multiply_stages<UNITS / 2, @(gathers_ahead and 1 or 0)>(stages, tile.share(problem).remaining, accumulators, [&](int pass) {
        const unsigned *const halo = reinterpret_cast<const unsigned *>(stages.buffer() + B_BYTES);
        const int unit = 2 * pass;
        unsigned fragments[STRIPS][4];
#pragma unroll
        for (int i = 0; i < 4 * STRIPS; i++) fragments[i / 4][i % 4] = lines[i % 2].gather(halo, (unit + i / 2 % 2) * PER_UNIT * STRIDE + i / 4 * DILATION);
        wgmma_begin();
#pragma unroll
        for (int tap = 0; tap < STRIPS; tap++) wgmma(accumulators + tap * STRIP, fragments[tap], operand_descriptor(shared_address(stages.buffer()), 0) + unit, true);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    weight_grad(PROBLEM_PARAMETERS, const __grid_constant__ TensorMap narrow_map, const __grid_constant__ TensorMap wide_map) {
    extern __shared__ __align__(1024) unsigned char memory[];
    const Problem problem = PROBLEM;
    const Tile tile;
    Stages stages(memory, memory + Stages::BYTES);
    if (threadIdx.x == 0) {
        prefetch_map(narrow_map);
        prefetch_map(wide_map);
        stages.init(LOADER_WARPS);
        for (int stage = 0; stage < STAGES; stage++) stages.landed(stage).init(LOADER_WARPS);
        fence_barriers();
    }
    __syncthreads();
    await_previous_kernel();

    if (own_warpgroup() == CONSUMERS) {
        become_loader();
        load(problem, tile, stages, narrow_map, wide_map);
    } else {
        become_consumer();
        float accumulators[STRIPS * STRIP] = {};
        multiply(problem, tile, stages, accumulators);
#pragma unroll
        for (int i = 0; i < STRIPS * STRIP; i++) {
            const int tap = tile.first_tap + i / STRIP, row = (tile.first_line + threadIdx.x / 128 * 64) * TAPS + tap * 64 + own_line(i / 2 % 2);
            const int channel = tile.narrow_channel(i % STRIP / 4 * 8) + (threadIdx.x % 4 * 2 + i % 2) * CLASSES;
            if (TAPS % STRIPS == 0 || tap < TAPS) problem.deliver(tile.split, channel, row, accumulators[i]);
        }
    }
}
