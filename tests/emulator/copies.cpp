// cp.async, TMA and its barriers.
#include "formats.h"
#include "machine.h"

#include <map>

namespace emulated {

namespace {

void copy_async(const Step &step) {
    char *to = shared_pointer(step.get<unsigned>(0));
    const char *from = step.get<const char *>(1);
    const unsigned bytes = step.get<unsigned>(2), valid = step.get<unsigned>(3);
    if ((uintptr_t(to) | uintptr_t(from)) % bytes || valid > bytes) fault("a misaligned cp.async");
    memset(to, 0xff, bytes);
    queue_of_thread(COPIES).open.emplace_back([=] {
        memset(to, 0, bytes);
        memcpy(to, from, valid);
    });
}

// ---- Barriers ----

struct Barrier {
    unsigned phase;
    int arrivals, pending;
    long long bytes;

    void settle() {
        if (pending < 0) fault("too many arrivals at a barrier");
        if (pending == 0 && bytes == 0) phase++, pending = arrivals;
    }
};

std::map<unsigned, Barrier> barriers;

// Loads, and arrivals at another block's barriers. One lands only when no thread can run.
std::deque<std::function<void()>> in_flight;

Barrier &barrier_at(unsigned address) {
    shared_pointer(address);
    if (!barriers.count(address)) fault("a barrier was not initialised");
    return barriers[address];
}

void init_barrier(const Step &step) {
    if (step.get<unsigned>(0) % 8) fault("a misaligned barrier");
    memset(shared_pointer(step.get<unsigned>(0)), 0xff, 8);
    barriers[step.get<unsigned>(0)] = {0, step.get<int>(1), step.get<int>(1), 0};
}

void arrive(const Step &step) {
    const unsigned address = step.get<unsigned>(1);
    const int bytes = step.has("expect_tx") ? step.get<int>(2) : 0;
    const auto land = [=] {
        Barrier &barrier = barrier_at(address);
        barrier.bytes += bytes;
        barrier.pending--;
        barrier.settle();
    };
    if (address >> 24 == place.rank) return land();
    in_flight.emplace_back(land);
}

void arrive_after_copies(const Step &step) {
    Queue &queue = queue_of_thread(COPIES);
    if (!queue.groups.empty()) fault("only uncommitted copies can signal a barrier here");
    in_flight.emplace_back([address = step.get<unsigned>(0), copies = std::move(queue.open)] {
        for (const auto &copy : copies) copy();
        barrier_at(address).pending--;
        barrier_at(address).settle();
    });
    queue.open.clear();
}

void try_wait(const Step &step) {
    const Barrier &barrier = barrier_at(step.get<unsigned>(1));
    const bool ended = barrier.phase % 2 != step.get<unsigned>(2);
    if (!ended) await_change(barrier.phase);
    step.set(0, ended);
}

// ---- TMA ----

struct Box {
    TensorMap map;
    int corner[5];
    unsigned shared;

    Box(const Step &step, size_t shared_term, size_t map_term)
        : map(*step.get<const TensorMap *>(map_term)), corner(),
          shared(step.get<unsigned>(shared_term)) {
        if (!step.has((std::to_string(map.rank) + "d").c_str())) fault("a tensor's rank is wrong");
        for (int i = 0; i < map.rank; i++) corner[i] = step.get<int>(map_term + 1 + i);
        if (shared % 128 || corner[0] * map.stride[0] % 16) fault("a misaligned box");
    }

    // Gives each element's place in shared memory, and in the tensor or null. Returns the bytes.
    template <typename Visit> unsigned each(Visit visit) const {
        unsigned count[5], all = 1;
        for (int i = 0; i < map.rank; i++)
            all *= count[i] = (map.box[i] + map.step[i] - 1) / map.step[i];
        for (unsigned element = 0; element < all; element++) {
            char *global = map.base;
            for (unsigned i = 0, rest = element; global && i < map.rank; rest /= count[i++]) {
                const long long at = corner[i] + (long long)(rest % count[i]) * map.step[i];
                global = at < 0 || at >= map.extent[i] ? nullptr : global + at * map.stride[i];
            }
            visit(shared_pointer(swizzle(shared + element * map.stride[0], map.swizzle)), global);
        }
        return all * map.stride[0];
    }
};

void start_load(const Box &box, unsigned barrier_address) {
    const size_t bytes = box.map.stride[0];
    box.each([&](char *shared, char *) { memset(shared, 0xff, bytes); });
    in_flight.emplace_back([=] {
        Barrier &barrier = barrier_at(barrier_address);
        barrier.bytes -= box.each([&](char *shared, char *global) {
            uint64_t value = 0;
            if (global) memcpy(&value, global, bytes);
            if (box.map.rounds_to_tf32) value = round_to_tf32(unsigned(value));
            memcpy(shared, &value, bytes);
        });
        barrier.settle();
    });
}

void load_box(const Step &step) {
    Box box(step, 0, 1);
    const unsigned barrier = step.get<unsigned>(2 + box.map.rank);
    const unsigned receivers =
        step.has("multicast::cluster") ? step.get<unsigned>(3 + box.map.rank) : 1U << place.rank;
    for (unsigned rank = 0; rank < MOST_BLOCKS; rank++) {
        box.shared = (box.shared & 0xffffff) | rank << 24;
        if (receivers >> rank & 1) start_load(box, (barrier & 0xffffff) | rank << 24);
    }
}

void load_bytes(const Step &step) {
    const unsigned shared = step.get<unsigned>(0), bytes = step.get<unsigned>(2);
    const char *from = step.get<const char *>(1);
    if ((shared | uintptr_t(from) | bytes) % 16) fault("a misaligned bulk copy");
    shared_pointer(shared + bytes - 1);
    memset(shared_pointer(shared), 0xff, bytes);
    in_flight.emplace_back([=, barrier = step.get<unsigned>(3)] {
        memcpy(shared_pointer(shared), from, bytes);
        barrier_at(barrier).bytes -= bytes;
        barrier_at(barrier).settle();
    });
}

void store_box(const Step &step) {
    const Box box(step, step.count() - 1, 0);
    if (box.map.extent[0] * box.map.stride[0] % 16) fault("a store to rows of broken units");
    queue_of_thread(STORES).open.emplace_back([=] {
        box.each([&](char *shared, char *global) {
            if (global) memcpy(global, shared, box.map.stride[0]);
        });
    });
}

} // namespace

const std::vector<Meaning> copy_meanings = {
    {"cp.async.ca", copy_async},
    {"cp.async.cg", copy_async},
    {"cp.async.commit_group", [](const Step &) { queue_of_thread(COPIES).commit(); }},
    {"cp.async.wait_group", [](const Step &s) { queue_of_thread(COPIES).wait(s.bits(0)); }},
    {"cp.async.mbarrier.arrive.noinc", arrive_after_copies},
    {"mbarrier.init", init_barrier},
    {"mbarrier.arrive", arrive},
    {"mbarrier.try_wait.parity", try_wait},
    {"cp.async.bulk.prefetch.tensor", [](const Step &) {}},
    {"cp.async.bulk.prefetch.L2",
     [](const Step &s) {
         if ((s.bits(0) | s.bits(1)) % 16) fault("a misaligned prefetch");
     }},
    {"cp.async.bulk.tensor",
     [](const Step &s) { s.has("bulk_group") ? store_box(s) : load_box(s); }},
    {"cp.async.bulk.shared::cluster.global", load_bytes},
    {"cp.async.bulk.commit_group", [](const Step &) { queue_of_thread(STORES).commit(); }},
    {"cp.async.bulk.wait_group", [](const Step &s) { queue_of_thread(STORES).wait(s.bits(0)); }},
};

bool land_one_transfer() {
    if (in_flight.empty()) return false;
    in_flight.front()();
    in_flight.pop_front();
    return true;
}

void end_cluster() {
    if (!in_flight.empty()) fault("a cluster ended with loads or arrivals in flight");
    barriers.clear();
}

} // namespace emulated
