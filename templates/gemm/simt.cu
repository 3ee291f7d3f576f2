// GEMM on CUDA cores. A block owns a tile_m x tile_n tile of C and walks k in steps of tile_k,
// fetching later steps into shared memory while it multiplies the current one. A warp owns a
// warp_m x warp_n part of the tile, and a thread keeps thread_m x thread_n accumulators in registers.
// A small tile gets more threads by having block_z groups of them share each step.
#include "../common/outer_product.cuh"
#include "../common/overlap.cuh"
#include "combine.cuh"
#include "epilogue.cuh"
#include "operand.cuh"

typedef TypeA T;
static_assert(OPERANDS_ALIKE, "a stage is one array");

constexpr int BLOCK_X = @(block_x), GROUP = @(block_x * block_y), SLICES = @(block_z), THREADS = GROUP * SLICES;
constexpr int THREAD_M = @(thread_m), THREAD_N = @(thread_n), WARP_M = @(warp_m), WARP_N = @(warp_n);
constexpr int LANES_M = WARP_M / THREAD_M, LANES_N = WARP_N / THREAD_N, WARPS_N = TILE_N / WARP_N;
constexpr int STAGES = @(stages), VECTOR = @(vector), PAD = @(smem_pad), SLICE_K = TILE_K / SLICES;
static_assert(PAD % VECTOR == 0 && SLICE_K % (2 * VECTOR) == 0, "vectors must stay aligned, and alternate");

typedef Operand<A, @(transpose), false, least(VECTOR, ALIGN_A), A_K_MAJOR ? PAD : 0, THREADS> OperandA;
typedef Operand<B, @(transpose), false, least(VECTOR, ALIGN_B), B_K_MAJOR ? PAD : 0, THREADS> OperandB;

// A stage holds a tile of each, on lines of their own.
constexpr int LINE = 128 / sizeof(T), START_OF_B = ceil_div(OperandA::ELEMENTS, LINE) * LINE;
constexpr int STAGE = START_OF_B + ceil_div(OperandB::ELEMENTS, LINE) * LINE;
static_assert(STAGES * STAGE * sizeof(T) <= SHARED_BYTES, "the stages fit");

// A thread's COUNT positions of one operand, in registers. A vector read runs along the tile's rows,
// so it brings either several positions for one k, or several k for one position. Neighbouring
// lanes take neighbouring vectors, which keeps them in different banks.
template <typename Tile, int COUNT, int LANES> struct Fragment {
    static constexpr int WIDTH = gcd(Tile::K_MAJOR ? @(p.complex and "Tile::EACH" or 1) : VECTOR, COUNT), DEPTH = Tile::K_MAJOR ? VECTOR : 1;
    int first, first_k;
    Vector<T, WIDTH * DEPTH> vectors[2][COUNT / WIDTH];

    INLINE Fragment(int warp, int lane, int slice) : first(warp * LANES * COUNT + lane * WIDTH), first_k(slice * SLICE_K) {}

    static INLINE int past_first(int i) { return i / WIDTH * LANES * WIDTH + i % WIDTH; }
    INLINE int position(int i) const { return first + past_first(i); }

    //% if p.complex then
    T elements[2][COUNT];

    // Where `first` is that of a whole complex number, each element's place and sign are constants.
    INLINE void load(const T *tile, int k) {
        const int whole = WIDTH % Tile::EACH == 0 ? first : 0;
#pragma unroll
        for (int i = 0; i < COUNT; i++) elements[k % 2][i] = Tile::element(tile + Tile::offset(whole, first_k), position(i) - whole, k);
    }

    INLINE Accumulator at(int i, int k) const { return elements[k % 2][i]; }
    //% else
    INLINE void load(const T *tile, int k) {
        if (k % DEPTH != 0) return;
        const T *mine = tile + Tile::offset(first, first_k);
#pragma unroll
        for (int i = 0; i < COUNT; i += WIDTH)
            vectors[k / DEPTH % 2][i / WIDTH] = vector_at<WIDTH * DEPTH>(mine + Tile::offset(past_first(i), k));
    }

    INLINE Accumulator at(int i, int k) const { return widened(vectors[k / DEPTH % 2][i / WIDTH].at[i % WIDTH + k % DEPTH]); }
    //% end
};

// A lane's place in its warp's tile, counted along the rows. Shared memory serves a vector read in half
// the passes if every four lanes ask for only two addresses, so each four take a 2 x 2 square.
INLINE unsigned in_squares(unsigned lane) {
    if (LANES_M == 1 || LANES_N == 1) return lane;
    const unsigned square = lane / 4, across = ceil_div(LANES_N, 2);
    return (square / across * 2 + lane / 2 % 2) * LANES_N + square % across * 2 + lane % 2;
}

INLINE void run_piece(const Problem &problem, const Piece &piece, T *stages) {
    const OperandA source_a(problem, piece);
    OperandB source_b(problem, piece);

    const unsigned member = afresh(threadIdx.y * BLOCK_X + threadIdx.x), warp = member / 32, lane = in_squares(member % 32);
    const unsigned slice = SLICES > 1 ? threadIdx.z : 0, thread = slice * GROUP + member;
    Fragment<OperandA, THREAD_M, LANES_M> rows(warp / WARPS_N, lane / LANES_N, slice);
    Fragment<OperandB, THREAD_N, LANES_N> columns(warp % WARPS_N, lane % LANES_N, slice);
    Accumulator accumulators[HALVES * THREAD_M * THREAD_N] = {};

    // A gate's halves are made one after the other.
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
        if (half > 0) source_b = OperandB(problem, piece, half), __syncthreads();
        run_pipeline<STAGES, SLICE_K>(
            piece.steps,
            [&](int stage, int step) {
                source_a.fetch(stages + stage * STAGE, step, thread);
                source_b.fetch(stages + stage * STAGE + START_OF_B, step, thread);
            },
            [&](int stage, int k) {
                rows.load(stages + stage * STAGE, k);
                columns.load(stages + stage * STAGE + START_OF_B, k);
            },
            [&](int k) {
                add_outer_product<THREAD_M, THREAD_N, (decltype(rows)::WIDTH > decltype(columns)::WIDTH)>(
                    accumulators + half * THREAD_M * THREAD_N, [&](int i) { return rows.at(i, k); }, [&](int j) { return columns.at(j, k); });
            });
    }

    if (SLICES * SPLIT_K > 1 || STREAMS > 0) free_banks(accumulators);
    if (!combine<GROUP, SLICES>(problem, piece, accumulators, thread, true, stages, sync_block)) return;

    constexpr int WIDTH = decltype(columns)::WIDTH;
#pragma unroll
    for (int i = 0; i < THREAD_M; i++) {
#pragma unroll
        for (int j = 0; j < THREAD_N; j += WIDTH)
            OutputVector<WIDTH>(problem, piece.batch, piece.row + rows.position(i), piece.column + columns.position(j)).store(accumulators + i * THREAD_N + j, THREAD_M * THREAD_N);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) @(p.entry)(PROBLEM_PARAMETERS) {
    extern __shared__ __align__(128) unsigned char shared[];
    const Problem problem = PROBLEM;
    await_previous_kernel();
    for_each_piece(problem, [&](const Piece &piece) {
        run_piece(problem, piece, reinterpret_cast<T *>(shared));
        if (PERSISTENT) __syncthreads();
    });
}
