#include "threads.h"

#include "machine.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <ucontext.h>

namespace emulated {

Place place;

namespace {

constexpr size_t STACK_BYTES = 256 << 10, SHARED_END = 256 << 10, WINDOW = 1 << 24;

struct Gate {
    unsigned arrived, phase;
    bool voting, voted;

    void open_at(unsigned count) {
        if (arrived == 0 || arrived < count) return;
        *this = {0, phase + 1, false, voting};
    }
};

// Threads that have ended count as having arrived.
struct Group {
    unsigned live;
    Gate gate;

    void leave() { gate.open_at(--live); }
};

// For the compiler's own jumps. swapcontext makes a system call, and so does longjmp under ASan.
using Landing = void *[5];

// It may not be in the function that made the landing.
[[gnu::noinline, noreturn]] void jump_to(Landing landing) { __builtin_longjmp(landing, 1); }

struct Thread {
    bool created, finished;
    const unsigned *watched;
    unsigned seen, cluster_phase, side;
    alignas(16) char offers[2][96];
    Landing resume;
};

struct Block {
    Triple index;
    Group all, warps[MOST_THREADS / 32];
    Gate named[16];
    Thread threads[MOST_THREADS];
};

Block blocks[MOST_BLOCKS];
Group cluster;
Landing scheduler;
Launch current;
const Symbol *current_kernel;
void **current_values;

Thread &self() { return blocks[place.rank].threads[place.index]; }

void pause() {
    if (!__builtin_setjmp(self().resume)) jump_to(scheduler);
}

bool pass(Gate &gate, unsigned count, bool vote) {
    const unsigned phase = gate.phase;
    gate.arrived++;
    gate.voting |= vote;
    gate.open_at(count);
    if (gate.phase == phase) await_change(gate.phase);
    return gate.voted;
}

void thread_main() {
    for (;;) {
        current_kernel->call(current_kernel->address, current_values);
        end_thread();
        self().finished = true;
        blocks[place.rank].warps[place.index / 32].leave();
        blocks[place.rank].all.leave();
        cluster.leave();
        pause();
    }
}

char *map(size_t bytes, int access) {
    void *memory = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) fault("out of address space");
    return static_cast<char *>(memory);
}

char *windows() {
    static char *const all = [] {
        char *memory = map(MOST_BLOCKS * WINDOW, PROT_NONE);
        for (unsigned rank = 0; rank < MOST_BLOCKS; rank++)
            if (mprotect(memory + rank * WINDOW, SHARED_END, PROT_READ | PROT_WRITE) != 0) abort();
        return memory;
    }();
    return all;
}

void run_thread(unsigned rank, unsigned index) {
    const Triple size = current.block;
    place.rank = rank;
    place.index = index;
    place.block = blocks[rank].index;
    place.thread = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    self().watched = nullptr;
    if (__builtin_setjmp(scheduler)) return;
    if (self().created) jump_to(self().resume);
    static ucontext_t start;
    self().created = true;
    getcontext(&start);
    start.uc_stack = {map(STACK_BYTES, PROT_READ | PROT_WRITE), 0, STACK_BYTES};
    makecontext(&start, thread_main, 0);
    setcontext(&start);
}

// Returns whether any of its threads could run.
bool run_warp(unsigned rank, unsigned first, unsigned last) {
    bool ran = false;
    for (bool again = true; again; ran |= again) {
        again = false;
        for (unsigned i = first; i < last; i++) {
            const Thread &thread = blocks[rank].threads[i];
            if (thread.finished || (thread.watched && *thread.watched == thread.seen)) continue;
            run_thread(rank, i);
            again = true;
        }
    }
    return ran;
}

void start_block(unsigned rank, size_t number, unsigned count) {
    Block &block = blocks[rank];
    const Triple grid = current.grid;
    block.index = {unsigned(number % grid.x), unsigned(number / grid.x % grid.y),
                   unsigned(number / grid.x / grid.y)};
    block.all = {count, {}};
    std::fill(block.named, block.named + 16, Gate{});
    for (unsigned i = 0; i < count; i++) {
        block.warps[i / 32] = {i % 32 + 1, {}};
        block.threads[i].finished = false;
        block.threads[i].watched = nullptr;
    }
    const size_t bytes = (current.shared_bytes + 1023) / 1024 * 1024;
    memset(windows() + rank * WINDOW + SHARED_END - bytes, 0xff, bytes);
}

void run_cluster(size_t first_block, bool backwards) {
    const unsigned count = current.block.x * current.block.y * current.block.z;
    const unsigned warps = (count + 31) / 32, all_warps = warps * current.cluster;
    cluster = {count * current.cluster, {}};
    for (unsigned rank = 0; rank < current.cluster; rank++)
        start_block(rank, first_block + rank, count);
    while (cluster.live > 0) {
        bool ran = false;
        for (unsigned i = 0; i < all_warps; i++) {
            const unsigned warp = backwards ? all_warps - 1 - i : i, first = warp % warps * 32;
            ran |= run_warp(warp / warps, first, std::min(first + 32, count));
        }
        if (!ran && !land_one_transfer()) fault("every thread waits for another");
    }
    end_cluster();
}

} // namespace

void fault(const char *what) {
    fprintf(stderr, "emulated GPU: %s\n", what);
    __builtin_trap();
}

void *shared_memory(size_t alignment) {
    return windows() + place.rank * WINDOW +
           (SHARED_END - current.shared_bytes) / alignment * alignment;
}

unsigned shared_address(const void *pointer) {
    const size_t offset = static_cast<const char *>(pointer) - windows();
    if (offset >= MOST_BLOCKS * WINDOW) fault("a pointer is not to dynamic shared memory");
    return unsigned(offset);
}

char *shared_pointer(unsigned address) {
    if (address / WINDOW >= current.cluster || blocks[address / WINDOW].all.live == 0)
        fault("an access to the shared memory of a block that is not running");
    return windows() + address;
}

void await_change(const unsigned &word) {
    self().watched = &word;
    self().seen = word;
    pause();
}

bool sync_block(bool vote, unsigned barrier, unsigned count) {
    Block &block = blocks[place.rank];
    return count ? pass(block.named[barrier], count, vote)
                 : pass(block.all.gate, block.all.live, vote);
}

void arrive_at_cluster() {
    self().cluster_phase = cluster.gate.phase;
    cluster.gate.arrived++;
    cluster.gate.open_at(cluster.live);
}

void await_cluster() {
    if (cluster.gate.phase == self().cluster_phase) await_change(cluster.gate.phase);
}

void sync_warp(const void *data, size_t bytes) {
    Group &warp = blocks[place.rank].warps[place.index / 32];
    self().side = warp.gate.phase % 2;
    if (bytes) memcpy(self().offers[self().side], data, bytes);
    pass(warp.gate, warp.live, false);
}

const void *offered(unsigned lane) {
    return blocks[place.rank].threads[place.index / 32 * 32 + lane].offers[self().side];
}

long long nanoseconds() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// Each kernel's launches run their blocks and warps forwards and backwards in turn, so that a
// result which depends on the order shows it.
void run_grid(const Launch &launch, const Symbol &kernel, void **values) {
    static bool turns[251];
    const bool backwards = !(turns[reinterpret_cast<uintptr_t>(kernel.address) % 251] ^= true);
    current = launch;
    current_kernel = &kernel;
    current_values = values;
    place.grid_size = launch.grid;
    place.block_size = launch.block;
    const size_t clusters = size_t(launch.grid.x) * launch.grid.y * launch.grid.z / launch.cluster;
    for (size_t i = 0; i < clusters; i++)
        run_cluster((backwards ? clusters - 1 - i : i) * launch.cluster, backwards);
}

} // namespace emulated
