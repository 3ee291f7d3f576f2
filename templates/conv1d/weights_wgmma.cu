// The weights' gradient on Hopper's tensor cores. A block owns TILE_M rows of TILE_N narrow channels of one group, and
// one part of their sums. Positions are the product's k, so the narrow side is B as it lies. A is the wide side as each row's
// tap sees it: consumers gather it from a halo into registers, a word at a time.
//
// A tap shifts by single elements, which would split a word of two neighbours. So a step of 16-bit numbers takes two
// stretches of WORDS positions, and the loader warps put an element of each in every word, on both sides.
//
// Where the last tile has rows to spare, the first of them is all ones, so that its sums are the bias's gradient.
#include "weights.cuh"
#include "staging.cuh"

constexpr int STRIPS = @(strips), TILE_M = 64 * STRIPS * CONSUMERS, TILE_N = @(tile_n), STRIP = TILE_N / 2;
constexpr int WORDS = @(words), TILE_K = WORDS * PER_WORD, SLICES = @(slices_in_flight); // of eight words, between two waits
constexpr int LINES = @(lines), SKEW = @(skew), HALO = @(halo), PITCH = @(pitch);        // wide channels, and the words of each
constexpr int PLANE = TILE_N + 1, B_BYTES = WORDS / 4 * PLANE * 16;                      // planes start in different banks
constexpr int NARROW_WARPS = @(narrow_warps);
static_assert(WORDS % (16 * SLICES) == 0 && HALO <= PITCH && PITCH % 8 == 4, "two sets of fragments alternate, and lines start in different banks");

typedef Ring<@(stages), B_BYTES + LINES * PITCH * 4, 32> Stages;
static_assert(Stages::BYTES + Stages::BARRIER_BYTES == SHARED_BYTES, "the space counts the same bytes");

//% define_wgmma("wgmma", p.dtype, tile_n, false, false, true)

// Blocks that run together share their positions.
struct Tile {
    static constexpr unsigned DOWN = ceil_div(ROWS, TILE_M), ACROSS = ceil_div(NARROW_GROUP, TILE_N);
    int first_row = blockIdx.x % DOWN * TILE_M, first_column = blockIdx.x / DOWN % ACROSS * TILE_N;
    int group = blockIdx.x / DOWN / ACROSS % GROUPS, split = blockIdx.x / DOWN / ACROSS / GROUPS;

    INLINE int first_line() const { return channel_of(first_row) / INTERLEAVE * INTERLEAVE; }
    INLINE Share<SPLITS> share(const Problem &problem) const { return {split, problem.batch, ceil_div(problem.narrow.length, TILE_K)}; }
};

// One side's channels in a step, COLUMNS words of each. A piece is RUN of those words.
template <bool IS_WIDE, int CHANNELS, int COLUMNS, int TEAM, int RUN, bool ALIGNED, int IN_FLIGHT> struct Loader {
    static constexpr int RUNS = COLUMNS / RUN, STEP = IS_WIDE ? STRIDE : 1, ORIGIN = IS_WIDE ? -PAD - SKEW : 0;
    typedef Run<RUN, ALIGNED> Stretch;
    struct Piece {
        Stretch stretches[PER_WORD];
    };
    const Side &side;
    int first_channel, channels; // those that exist

    INLINE Piece load(const T *corner, int first, unsigned piece) const {
        Piece loaded;
#pragma unroll
        for (int i = 0; i < PER_WORD && piece / RUNS < channels; i++) {
            const int at = first + i * WORDS * STEP + piece % RUNS * RUN;
            const T *const from = corner + piece / RUNS * (long long)side.row_step + at;
            if (Stretch::is_inside(at, side.length)) loaded.stretches[i].read_inside(from);
            else loaded.stretches[i].read_at_edge(from, at, side.length);
        }
        return loaded;
    }

    static INLINE void store(unsigned char *stage, unsigned piece, const Piece &loaded) {
#pragma unroll
        for (int i = 0; i < RUN; i += 4) {
            const unsigned channel = piece / RUNS, word = piece % RUNS * RUN + i;
            Words unit;
#pragma unroll
            for (int j = 0; j < 4; j++) unit.at[j] = zipped(loaded.stretches, i + j);
            *reinterpret_cast<Words *>(stage + (IS_WIDE ? B_BYTES + 4 * (channel * PITCH + word) : 16 * (word / 4 * PLANE + channel))) = unit;
        }
    }

    INLINE void fill(Stages &stages, Share<SPLITS> share, unsigned thread) const {
        while (share.remaining > 0) {
            const T *const corner = side.at(share.signal, first_channel);
            const int first = share.step * TILE_K * STEP + ORIGIN;
            share.advance();
            if (@(prefetch) && share.remaining > 0)
                prefetch_rows<COLUMNS + (TILE_K - WORDS) * STEP, TEAM>(side.at(share.signal, first_channel), side.row_step, channels, share.step * TILE_K * STEP + ORIGIN, side.length, thread);
            move_pieces<CHANNELS * RUNS, TEAM, IN_FLIGHT>(
                thread, [&](unsigned piece) { return load(corner, first, piece); }, [&] { stages.await_empty(); },
                [&](unsigned piece, const Piece &loaded) { store(stages.buffer(), piece, loaded); });
            stages.publish();
        }
    }
};

INLINE void load(const Problem &problem, const Tile &tile, Stages &stages, unsigned thread) {
    if (thread < 32 * NARROW_WARPS) {
        const Loader<false, TILE_N, WORDS, 32 * NARROW_WARPS, @(p.narrow.run), @(p.narrow.aligned), @(narrow_in_flight)> loader = {
            problem.narrow, tile.group * NARROW_GROUP + tile.first_column, min(TILE_N, NARROW_GROUP - tile.first_column)};
        loader.fill(stages, tile.share(problem), thread);
    } else {
        const Loader<true, LINES, HALO, 32 * (LOADER_WARPS - NARROW_WARPS), @(p.wide.run), @(p.wide.aligned), @(wide_in_flight)> loader = {
            problem.wide, tile.group * WIDE_GROUP + tile.first_line(), min(LINES, WIDE_GROUP - tile.first_line())};
        loader.fill(stages, tile.share(problem), thread - 32 * NARROW_WARPS);
    }
}

// A lane has two rows in each strip.
INLINE int own_row(const Tile &tile, int i) { return tile.first_row + (threadIdx.x / 128 * STRIPS + i / 2) * 64 + threadIdx.x / 32 % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4; }

// Which of a lane's rows can be the one after the weights' last.
constexpr int ROW_OF_ONES = ROWS / 64 % STRIPS * 2 + ROWS / 8 % 2;
constexpr unsigned TWO_ONES = @(p.dtype == "bf16" and "0x3f803f80" or "0x3c003c00");

INLINE void multiply(const Problem &problem, const Tile &tile, Stages &stages, float (&accumulators)[STRIPS * STRIP]) {
    const bool has_ones = SUMS_BIAS && own_row(tile, ROW_OF_ONES) == ROWS;
    unsigned starts[2 * STRIPS];
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) {
        const int row = min(own_row(tile, i), ROWS - 1);
        starts[i] = (channel_of(row) - tile.first_line()) * PITCH + SKEW + tap_of(row) * DILATION + threadIdx.x % 4 * STRIDE;
    }
    multiply_stages<WORDS / 8 / SLICES, 1>(stages, tile.share(problem).remaining, accumulators, [&](int pass) {
        const unsigned *const halo = reinterpret_cast<const unsigned *>(stages.buffer() + B_BYTES);
        const int first = 8 * SLICES * pass;
        unsigned fragments[SLICES * STRIPS][4];
#pragma unroll
        for (int i = 0; i < 4 * SLICES * STRIPS; i++) {
            const int row = i / 4 % STRIPS * 2 + i % 2;
            const unsigned word = (halo + starts[row])[(first + i / 4 / STRIPS * 8 + i / 2 % 2 * 4) * STRIDE];
            fragments[i / 4][i % 4] = row == ROW_OF_ONES && has_ones ? TWO_ONES : word;
        }
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < SLICES * STRIPS; i++)
            wgmma(accumulators + i % STRIPS * STRIP, fragments[i], planar_descriptor(shared_address(stages.buffer()), PLANE, PLANE * (first / 4 + i / STRIPS * 2)), true);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) weight_grad(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(16) unsigned char memory[];
    const Problem problem = PROBLEM;
    const Tile tile;
    Stages stages(memory, memory + Stages::BYTES);
    if (threadIdx.x == 0) {
        stages.init(LOADER_WARPS);
        fence_barriers();
    }
    __syncthreads();
    await_previous_kernel();

    if (own_warpgroup() >= CONSUMERS) {
        become_loader();
        load(problem, tile, stages, threadIdx.x - 128 * CONSUMERS);
    } else {
        become_consumer();
        float accumulators[STRIPS * STRIP] = {};
        multiply(problem, tile, stages, accumulators);
#pragma unroll
        for (int i = 0; i < STRIPS * STRIP; i++) {
            const int which = i / STRIP * 2 + i / 2 % 2, row = own_row(tile, which);
            const int column = tile.first_column + i % STRIP / 4 * 8 + threadIdx.x % 4 * 2 + i % 2, channel = tile.group * NARROW_GROUP + column;
            if (row < ROWS && column < NARROW_GROUP) problem.deliver(tile.split, channel, row, accumulators[i]);
            if (SUMS_BIAS && which == ROW_OF_ONES && row == ROWS && column < NARROW_GROUP) problem.bias_part(tile.split, channel) = accumulators[i];
        }
    }
}
