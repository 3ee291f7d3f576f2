// Adds up the parts of a tile whose k was divided: among the SLICES groups of GROUP threads in a block,
// and among blocks. Unless atomics were allowed, the order is fixed and the result repeats bit for bit.
// Reads: combine.
#pragma once
#include "../common/cluster.cuh"
#include "schedule.cuh"

constexpr bool IN_CLUSTER = @(combine == "cluster"), ATOMIC = @(combine == "atomic");
// Whether each part is stored as a matrix of its own, for a later launch to add up.
constexpr bool LATER = @(combine == "later");

// A thread's COUNT accumulators in memory, where neighbouring threads have neighbouring vectors.
template <int THREADS, int COUNT> struct Parked {
    static constexpr int N = gcd(COUNT, 16 / sizeof(Accumulator)), SIZE = THREADS * COUNT;
    typedef Vector<Accumulator, N> Part;

    static INLINE void write(Accumulator *to, const Accumulator (&accumulators)[COUNT]) {
#pragma unroll
        for (int i = 0; i < COUNT; i += N) {
            Part part;
#pragma unroll
            for (int j = 0; j < N; j++) part.at[j] = accumulators[i + j];
            vector_at<N>(to + i * THREADS) = part;
        }
    }

    // Adds parts `first` to `last` - 1, with about 64 values in flight. read(part, offset) gives a vector.
    template <typename Read> static INLINE void add(Accumulator (&accumulators)[COUNT], int first, int last, Read read) {
        constexpr int AT_ONCE = ceil_div(64, COUNT);
#pragma unroll AT_ONCE
        for (int each = first; each < last; each++) {
#pragma unroll
            for (int i = 0; i < COUNT; i += N) {
                const Part part = read(each, i * THREADS);
#pragma unroll
                for (int j = 0; j < N; j++) accumulators[i + j] += part.at[j];
            }
        }
    }

    static INLINE void clear(Accumulator (&accumulators)[COUNT]) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) accumulators[i] = 0;
    }
};

// Combines through shared memory, which the main loop no longer needs. The warps of a group have their totals
// made in different blocks and slices, so that all have work. Returns whether this warp has made one.
template <int GROUP, int SLICES, int COUNT, typename Sync>
INLINE bool combine_nearby(Accumulator (&accumulators)[COUNT], unsigned thread, bool matters, Accumulator *shared, Sync sync) {
    typedef Parked<GROUP, COUNT> Parked;
    constexpr int BLOCKS = IN_CLUSTER ? SPLIT_K : 1;
    static_assert(SLICES * Parked::SIZE * sizeof(Accumulator) <= SHARED_BYTES, "the accumulators of all slices fit");
    const unsigned slice = thread / GROUP, member = thread % GROUP;
    const bool owns = matters && member / 32 % (SLICES * BLOCKS) == slice * BLOCKS + blockIdx.x % BLOCKS;
    shared += member * Parked::N;
    sync(false);
    if (matters) Parked::write(shared + slice * Parked::SIZE, accumulators);
    Parked::clear(accumulators);
    if constexpr (IN_CLUSTER) {
        cluster_sync();
        if (owns)
            Parked::add(accumulators, 0, SLICES * BLOCKS, [&](int part, int offset) {
                const unsigned start = address_in(part % BLOCKS, shared_address(shared + part / BLOCKS * Parked::SIZE));
                return read_in_cluster<Accumulator, Parked::N>(start + offset * sizeof(Accumulator));
            });
        cluster_sync(); // no block may end while another reads from it
    } else {
        sync(false);
        if (owns) Parked::add(accumulators, 0, SLICES, [&](int part, int offset) { return vector_at<Parked::N>(shared + part * Parked::SIZE + offset); });
    }
    return owns;
}

// Whether this block is the last to finish with its tile. The counter is then zero again.
template <typename Sync> INLINE bool arrives_last(unsigned *counter, unsigned parts, unsigned thread, Sync sync) {
    sync(false);
    unsigned before = parts;
    if (thread == 0) asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(parts - 1) : "memory");
    return sync(before == parts - 1);
}

// Whether all the other parts of the tile have arrived. If so the counter is zero again; if not, this
// block has not signalled it.
template <typename Sync> INLINE bool finds_itself_last(unsigned *counter, unsigned parts, unsigned thread, Sync sync) {
    unsigned before = parts;
    if (thread == 0) asm volatile("atom.acquire.gpu.global.cas.b32 %0, [%1], %2, 0;" : "=r"(before) : "l"(counter), "r"(parts - 1) : "memory");
    return sync(before == parts - 1);
}

// Combines through the workspace. Each block leaves its accumulators there and goes on, so none ever waits for another,
// and the last adds them up. In a stream the first part usually ends last, and then skips the round trip.
template <int GROUP, int COUNT, typename Sync>
INLINE bool combine_afar(const Problem &problem, const Piece &piece, Accumulator (&accumulators)[COUNT], unsigned thread, bool owns, Sync sync) {
    typedef Parked<GROUP, COUNT> Parked;
    unsigned *const counter = problem.arrivals + piece.tile;
    if constexpr (ATOMIC) {
        Accumulator *const total = problem.partials + (unsigned long long)piece.tile * Parked::SIZE + thread % GROUP;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (owns) atomicAdd(total + i * GROUP, accumulators[i]);
        if (!arrives_last(counter, piece.parts, thread, sync) || !owns) return false;
#pragma unroll
        for (int i = 0; i < COUNT; i++) accumulators[i] = total[i * GROUP], total[i * GROUP] = 0;
    } else {
        Accumulator *const first = problem.partials + (unsigned long long)piece.slot * Parked::SIZE + thread % GROUP * Parked::N;
        const bool kept = STREAMS > 0 && piece.part == 0 && finds_itself_last(counter, piece.parts, thread, sync);
        if (!kept) {
            if (owns) Parked::write(first + piece.part * (CLUSTER * Parked::SIZE), accumulators);
            Parked::clear(accumulators);
            if (!arrives_last(counter, piece.parts, thread, sync)) return false;
        }
        if (!owns) return false;
        Parked::add(accumulators, kept, piece.parts, [&](int part, int offset) { return vector_at<Parked::N>(first + part * (CLUSTER * Parked::SIZE) + offset); });
    }
    return true;
}

// Returns whether this warp now has the totals. `matters` is false for a warp whose accumulators are all
// outside C. `sync` is a barrier for the threads that call this, and tells whether any passed true.
template <int GROUP, int SLICES, int COUNT, typename Sync>
INLINE bool combine(const Problem &problem, const Piece &piece, Accumulator (&accumulators)[COUNT], unsigned thread, bool matters, void *shared, Sync sync) {
    if constexpr (SLICES > 1 || IN_CLUSTER) matters = combine_nearby<GROUP, SLICES>(accumulators, thread, matters, static_cast<Accumulator *>(shared), sync);
    if constexpr (STREAMS > 0 || (SPLIT_K > 1 && !IN_CLUSTER && !LATER))
        if (piece.parts > 1) return combine_afar<GROUP>(problem, piece, accumulators, thread, matters, sync);
    return matters;
}

INLINE bool sync_block(bool vote) { return __syncthreads_or(vote); }
