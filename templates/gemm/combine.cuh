// Adds up the parts of a tile whose k was divided: among the SLICES groups of GROUP threads in a block,
// and among blocks. Unless atomics were allowed, the order is fixed and the result repeats bit for bit.
#pragma once
#include "../common/cluster.cuh"
#include "schedule.cuh"

constexpr bool IN_CLUSTER = @(combine == "cluster"), ATOMIC = @(combine == "atomic");

// A thread's COUNT sums in memory, where neighbouring threads have neighbouring vectors.
template <int THREADS, int COUNT> struct Parked {
    static constexpr int N = gcd(COUNT, 16 / sizeof(Sum)), SIZE = THREADS * COUNT;
    typedef Vector<Sum, N> Part;

    static INLINE void write(Sum *to, const Sum (&sums)[COUNT]) {
#pragma unroll
        for (int i = 0; i < COUNT; i += N) {
            Part part;
#pragma unroll
            for (int j = 0; j < N; j++) part.at[j] = sums[i + j];
            vector_at<N>(to + i * THREADS) = part;
        }
    }

    // Adds parts `first` to `last` - 1, with about 64 values in flight. read(part, offset) gives a vector.
    template <typename Read> static INLINE void add(Sum (&sums)[COUNT], int first, int last, Read read) {
        constexpr int AT_ONCE = ceil_div(64, COUNT);
#pragma unroll AT_ONCE
        for (int each = first; each < last; each++) {
#pragma unroll
            for (int i = 0; i < COUNT; i += N) {
                const Part part = read(each, i * THREADS);
#pragma unroll
                for (int j = 0; j < N; j++) sums[i + j] += part.at[j];
            }
        }
    }

    static INLINE void clear(Sum (&sums)[COUNT]) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) sums[i] = 0;
    }
};

// Through shared memory, which the main loop no longer needs. The warps of a group have their totals
// made in different blocks and slices, so that all have work. Returns whether this warp has made one.
template <int GROUP, int SLICES, int COUNT, typename Sync>
INLINE bool combine_nearby(Sum (&sums)[COUNT], unsigned thread, bool matters, Sum *shared, Sync sync) {
    typedef Parked<GROUP, COUNT> Parked;
    constexpr int BLOCKS = IN_CLUSTER ? SPLIT_K : 1;
    const unsigned slice = thread / GROUP, member = thread % GROUP;
    const bool owns = matters && member / 32 % (SLICES * BLOCKS) == slice * BLOCKS + blockIdx.x % BLOCKS;
    shared += member * Parked::N;
    sync(false);
    if (matters) Parked::write(shared + slice * Parked::SIZE, sums);
    Parked::clear(sums);
    if constexpr (IN_CLUSTER) {
        cluster_sync();
        if (owns)
            Parked::add(sums, 0, SLICES * BLOCKS, [&](int part, int offset) {
                const unsigned start = address_in(part % BLOCKS, shared_address(shared + part / BLOCKS * Parked::SIZE));
                return read_in_cluster<Sum, Parked::N>(start + offset * sizeof(Sum));
            });
        cluster_sync(); // no block may end while another reads from it
    } else {
        sync(false);
        if (owns) Parked::add(sums, 0, SLICES, [&](int part, int offset) { return vector_at<Parked::N>(shared + part * Parked::SIZE + offset); });
    }
    return owns;
}

// Whether this block is the last to finish with its tile. The counter is then zero again.
template <typename Sync> INLINE bool arrives_last(unsigned *counter, unsigned parts, unsigned thread, Sync sync) {
    sync(false);
    bool last = false;
    if (thread == 0) {
        __threadfence();
        last = atomicInc(counter, parts - 1) == parts - 1;
        __threadfence();
    }
    return sync(last);
}

// The same, without arriving unless it is.
template <typename Sync> INLINE bool finds_itself_last(unsigned *counter, unsigned parts, unsigned thread, Sync sync) {
    bool last = false;
    if (thread == 0) {
        last = atomicCAS(counter, parts - 1, 0) == parts - 1;
        __threadfence();
    }
    return sync(last);
}

// Through the workspace. Each block leaves its sums there and goes on, so none ever waits for another,
// and the last adds them up. In a stream the first part usually ends last, and then skips the round trip.
template <int GROUP, int COUNT, typename Sync>
INLINE bool combine_afar(const Problem &problem, const Piece &piece, Sum (&sums)[COUNT], unsigned thread, bool owns, Sync sync) {
    typedef Parked<GROUP, COUNT> Parked;
    unsigned *const counter = problem.arrivals + piece.tile;
    if constexpr (ATOMIC) {
        Sum *const total = problem.partials + (unsigned long long)piece.tile * Parked::SIZE + thread % GROUP;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (owns) atomicAdd(total + i * GROUP, sums[i]);
        if (!arrives_last(counter, piece.parts, thread, sync) || !owns) return false;
#pragma unroll
        for (int i = 0; i < COUNT; i++) sums[i] = total[i * GROUP], total[i * GROUP] = 0;
    } else {
        Sum *const first = problem.partials + (unsigned long long)piece.slot * Parked::SIZE + thread % GROUP * Parked::N;
        const bool kept = STREAMS > 0 && piece.part == 0 && finds_itself_last(counter, piece.parts, thread, sync);
        if (!kept) {
            if (owns) Parked::write(first + piece.part * (CLUSTER * Parked::SIZE), sums);
            Parked::clear(sums);
            if (!arrives_last(counter, piece.parts, thread, sync)) return false;
        }
        if (!owns) return false;
        Parked::add(sums, kept, piece.parts, [&](int part, int offset) { return vector_at<Parked::N>(first + part * (CLUSTER * Parked::SIZE) + offset); });
    }
    return true;
}

// Returns whether this warp now has the totals. `matters` is false for a warp whose sums are all
// outside C. `sync` is a barrier for the threads that call this, and tells whether any passed true.
template <int GROUP, int SLICES, int COUNT, typename Sync>
INLINE bool combine(const Problem &problem, const Piece &piece, Sum (&sums)[COUNT], unsigned thread, bool matters, void *shared, Sync sync) {
    if constexpr (SLICES > 1 || IN_CLUSTER) matters = combine_nearby<GROUP, SLICES>(sums, thread, matters, static_cast<Sum *>(shared), sync);
    if constexpr (STREAMS > 0 || (SPLIT_K > 1 && !IN_CLUSTER))
        if (piece.parts > 1) return combine_afar<GROUP>(problem, piece, sums, thread, matters, sync);
    return matters;
}

INLINE bool sync_block(bool vote) { return __syncthreads_or(vote); }
