// How a simt block's stages are filled. Feed::run walks a piece's steps, with run_pipeline's `load` and
// `multiply`.
//% if copier == "threads" then
#define MAP_PARAMETERS
#define FEED {}

struct Feed {
    template <typename Load, typename Multiply>
    INLINE void run(const Problem &problem, const Piece &piece, T *stages, unsigned thread, Load load, Multiply multiply) {
        const OperandA source_a(problem, piece);
        const OperandB source_b(problem, piece);
        const auto fetch = [&](int stage, int step) {
            source_a.fetch(stages + stage * STAGE, step, thread);
            source_b.fetch(stages + stage * STAGE + START_OF_B, step, thread);
        };
        run_pipeline<STAGES, SLICE_K>(piece.steps, fetch, load, multiply);
    }

    INLINE void make_way() const { __syncthreads(); }
};
//% else
#include "../common/tma.cuh"

//% define_tma(p.rank)

#define MAP_PARAMETERS const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
#define FEED {map_a, map_b, shared_address(shared)}

// The copy engine saves the threads their addresses and copies, each of which would take the place of a
// multiply. A box is as wide as a padded row, so the padding is data that goes unused. One thread
// refills a stage a whole step after it has read it, and so seldom waits for the other warps.
struct Feed {
    static_assert(STAGES >= 3, "one is read, one is being left, and one is filled");
    const TensorMap &map_a, &map_b;
    unsigned base;
    RingPosition<STAGES> reading, writing;

    INLINE Barrier full(unsigned stage) const { return {base + @(barriers_at) + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }

    INLINE Feed(const TensorMap &map_a, const TensorMap &map_b, unsigned base) : map_a(map_a), map_b(map_b), base(base) {
        if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
            prefetch_map(map_a);
            prefetch_map(map_b);
            for (int stage = 0; stage < STAGES; stage++) full(stage).init(1), empty(stage).init(THREADS / 32);
            fence_barriers();
        }
        __syncthreads();
    }

    INLINE void fetch(const Problem &problem, const Piece &piece, int step) {
        const unsigned tile = base + writing.stage * STAGE * sizeof(T);
        const int k = piece.first_k + step * TILE_K;
        const Barrier barrier = full(writing.stage);
        empty(writing.stage).wait(writing.parity ^ 1);
        barrier.arrive_expecting((OperandA::ELEMENTS + OperandB::ELEMENTS) * sizeof(T));
        tma_load<1>(tile, map_a, Addressing::corner<A>(problem, piece.batch, A_K_INNER ? piece.row : k, A_K_INNER ? k : piece.row), barrier);
        tma_load<1>(tile + START_OF_B * sizeof(T), map_b,
                    Addressing::corner<B>(problem, piece.batch, B_K_INNER ? piece.column : k, B_K_INNER ? k : piece.column), barrier);
        writing.advance();
    }

    template <typename Load, typename Multiply>
    INLINE void run(const Problem &problem, const Piece &piece, T *, unsigned thread, Load load, Multiply multiply) {
        const int fetches = thread == 0 ? piece.steps : 0;
#pragma unroll 1
        for (int step = 0; step < min(STAGES - 1, fetches); step++) fetch(problem, piece, step);
        if (piece.steps == 0) return;
        full(reading.stage).wait(reading.parity);
        load(reading.stage, 0);
#pragma unroll 1
        for (int step = 0; step < piece.steps; step++) {
#pragma unroll
            for (int k = 0; k < SLICE_K; k++) {
                if (k == SLICE_K - 1) {
                    if (step + STAGES - 1 < fetches) fetch(problem, piece, step + STAGES - 1);
                    __syncwarp();
                    if (thread % 32 == 0) empty(reading.stage).arrive();
                    reading.advance();
                    if (step + 1 < piece.steps) full(reading.stage).wait(reading.parity);
                }
                load(reading.stage, (k + 1) % SLICE_K);
                multiply(k);
            }
        }
    }

    // For the next piece. Sums may have been added up in the stages.
    INLINE void make_way() const {
        fence_async();
        __syncthreads();
    }
};
//% end
