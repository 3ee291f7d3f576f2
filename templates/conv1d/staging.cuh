// How loader warps bring a signal from global to shared memory for wgmma. They go through registers, where they can
// change its order, and round it to tf32. The file that includes this one has defined T.
// Reads: threads, consumers, resident, loader_registers, consumer_registers.
#pragma once
#include "../common/overlap.cuh"
#include "../common/split.cuh"
#include "../common/tma.cuh"
#include "../common/wgmma.cuh"

constexpr int THREADS = @(threads), CONSUMERS = @(consumers), LOADER_WARPS = THREADS / 32 - 4 * CONSUMERS;
constexpr int PER_WORD = 4 / sizeof(T), PER_UNIT = 16 / sizeof(T);
typedef Vector<unsigned, 4> Words;

// The shuffle shows the compiler that it is the same for a whole warp.
INLINE unsigned own_warpgroup() { return __shfl_sync(~0u, threadIdx.x / 128, 0); }

// Each warpgroup calls one of these first.
INLINE void become_loader() { @(loader_registers < consumer_registers and ("shrink_registers<%d>();"):format(loader_registers) or "") }
INLINE void become_consumer() { @(loader_registers < consumer_registers and ("grow_registers<%d>();"):format(consumer_registers) or "") }

// A ring of buffers in shared memory, with a barrier that says that one is full and another that it is empty again.
// One lane arrives for its warp where only tensor cores read the buffers. Where threads do, all LANES arrive, so that
// the order of a thread's accesses does not depend on another's.
template <int STAGES, int STAGE_BYTES, int LANES = 1> struct Ring : RingPosition<STAGES> {
    static constexpr int BYTES = STAGES * STAGE_BYTES, BARRIER_BYTES = 2 * STAGES * Barrier::BYTES;
    unsigned char *memory;
    unsigned barriers;

    INLINE Ring(unsigned char *memory, unsigned char *barriers) : memory(memory), barriers(shared_address(barriers)) {}
    INLINE unsigned char *buffer() const { return memory + this->stage * STAGE_BYTES; }
    INLINE Barrier full(unsigned stage) const { return {barriers + stage * Barrier::BYTES}; }
    INLINE Barrier empty(unsigned stage) const { return full(STAGES + stage); }
    INLINE void await_full() const { full(this->stage).wait(this->parity); }
    INLINE void await_empty() const { empty(this->stage).wait(this->parity ^ 1); }

    INLINE void init(int writing_warps) const {
        for (int stage = 0; stage < STAGES; stage++) full(stage).init(writing_warps * LANES), empty(stage).init(4 * CONSUMERS * LANES);
    }

    // A loader warp has written its share of the buffer.
    INLINE void publish() {
        fence_async();
        __syncwarp();
        if (threadIdx.x % 32 < LANES) full(this->stage).arrive();
        this->advance();
    }

    // A consumer warp has finished with the buffer before the current one.
    INLINE void release_previous() const {
        if (threadIdx.x % 32 < LANES) empty((this->stage == 0 ? STAGES : this->stage) - 1).arrive();
    }
};

// A consumer's loop over its stages, each of which has PASSES groups of products. `issue` gathers one group's A and starts it.
// IN_FLIGHT groups go on while the next is gathered, so a stage is released that much later.
template <int PASSES, int IN_FLIGHT, typename Stages, int COUNT, typename Issue>
INLINE void multiply_stages(Stages &stages, int steps, float (&accumulators)[COUNT], Issue issue) {
    pin(accumulators);
#pragma unroll 1
    for (int step = 0; step < steps; step++, stages.advance()) {
        stages.await_full();
#pragma unroll
        for (int pass = 0; pass < PASSES; pass++) {
            issue(pass);
            wgmma_commit();
            wgmma_await<IN_FLIGHT>();
            if (pass == 0 && step > 0) stages.release_previous();
        }
    }
    wgmma_await<0>();
    pin(accumulators);
}

// COUNT neighbouring elements of a row, with zeros outside it. An ALIGNED run is one vector, which is wholly inside or
// outside. Any other is read as the words that hold it, and shifted only when it is used, so that no read waits for another.
template <int COUNT, bool ALIGNED> struct Run {
    static constexpr int WORDS = COUNT / PER_WORD, SHIFTS = !ALIGNED && PER_WORD == 2;
    unsigned words[WORDS + SHIFTS] = {}, shift = 0;

    static INLINE bool is_inside(int at, int length) { return at >= SHIFTS && at <= length - COUNT - 2 * SHIFTS; }

    INLINE void read_inside(const T *from) {
        if constexpr (ALIGNED) {
            const Vector<unsigned, WORDS> vector = vector_at<WORDS>(reinterpret_cast<const unsigned *>(from));
#pragma unroll
            for (int i = 0; i < WORDS; i++) words[i] = vector.at[i];
        } else {
            const unsigned odd = SHIFTS ? misalignment(from) % 2 : 0;
#pragma unroll
            for (int i = 0; i < WORDS + SHIFTS; i++) words[i] = reinterpret_cast<const unsigned *>(from - odd)[i];
            shift = 16 * odd;
        }
    }

    INLINE void read_at_edge(const T *from, int at, int length) {
#pragma unroll
        for (int i = 0; i < (ALIGNED ? 0 : WORDS); i++) {
            Vector<T, PER_WORD> word;
#pragma unroll
            for (int j = 0; j < PER_WORD; j++) word.at[j] = unsigned(at + i * PER_WORD + j) < unsigned(length) ? from[i * PER_WORD + j] : T{};
            words[i] = bits_as<unsigned>(word);
        }
    }

    INLINE unsigned word(int i) const { return SHIFTS ? __funnelshift_r(words[i], words[i + SHIFTS], shift) : words[i]; }
};

// A word as tensor cores take it. They would drop an f32's low bits.
INLINE unsigned rounded(unsigned word) { return PER_WORD == 1 ? to_tf32(__uint_as_float(word)) : word; }
INLINE Words rounded(const Words &unit) { return {rounded(unit.at[0]), rounded(unit.at[1]), rounded(unit.at[2]), rounded(unit.at[3])}; }

// The word that has element i of each of PER_WORD runs.
template <typename Run> INLINE unsigned zipped(const Run *runs, int i) {
    if constexpr (PER_WORD == 1) return rounded(runs[0].word(i));
    else return __byte_perm(runs[0].word(i / 2), runs[1].word(i / 2), i % 2 ? 0x7632 : 0x5410);
}

// TEAM threads move COUNT pieces. Each asks for DEPTH before it stores any, and calls `ready` before its first store.
template <int COUNT, int TEAM, int DEPTH, typename Load, typename Ready, typename Store>
INLINE void move_pieces(unsigned thread, Load load, Ready ready, Store store) {
#pragma unroll 1
    for (unsigned first = thread; first - thread < COUNT; first += TEAM * DEPTH) {
        decltype(load(0u)) held[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (first + i * TEAM < COUNT) held[i] = load(first + i * TEAM);
        if (first == thread) ready();
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (first + i * TEAM < COUNT) store(first + i * TEAM, held[i]);
    }
}

// TEAM threads start bringing COLUMNS elements of each of `rows` rows into the L2 cache, as far as they lie inside the rows.
template <int COLUMNS, int TEAM> INLINE void prefetch_rows(const T *corner, long long row_step, int rows, int first, int length, unsigned thread) {
    constexpr unsigned PER_LINE = 128 / sizeof(T), LINES = ceil_div(COLUMNS - 1, PER_LINE) + 1;
#pragma unroll 1
    for (unsigned i = thread; i < rows * LINES; i += TEAM)
        prefetch_line(corner + i / LINES * row_step + max(0, min(first + min(int(i % LINES * PER_LINE), COLUMNS - 1), length - 1)));
}
