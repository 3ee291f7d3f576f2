#include "threads.h"

#include <chrono>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <ucontext.h>

namespace emulated {

Place place;
void *shared;

namespace {

constexpr size_t STACK_BYTES = 128 << 10, SHARED_BYTES = 256 << 10, PAGE = 4096;
constexpr unsigned MOST_THREADS = 1024;

enum State { RUNNABLE, AT_WARP, AT_BLOCK, FINISHED };

struct Thread {
    bool created, vote;
    State state;
    uint64_t offered, settled;
    jmp_buf resume; // unlike swapcontext, jumping makes no system call
};

Thread threads[MOST_THREADS];
jmp_buf scheduler;
const Symbol *current_kernel;
void **current_values;
bool any_voted;

void pause(State state) {
    Thread &self = threads[place.index];
    self.state = state;
    if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

void thread_main() {
    for (;;) {
        current_kernel->call(current_kernel->address, current_values);
        pause(FINISHED);
    }
}

char *map(size_t bytes) {
    void *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) abort();
    return static_cast<char *>(memory);
}

void run_thread(unsigned index) {
    const Triple size = place.block_size;
    place.index = index;
    place.thread = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    if (_setjmp(scheduler)) return;
    if (threads[place.index].created) _longjmp(threads[place.index].resume, 1);
    static ucontext_t start;
    threads[place.index].created = true;
    getcontext(&start);
    start.uc_stack = {map(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&start, thread_main, 0);
    setcontext(&start);
}

// Runs a warp until each of its threads has finished or waits for the block.
void run_warp(unsigned first, unsigned last) {
    for (bool again = true; again;) {
        again = false;
        for (unsigned i = first; i < last; i++)
            if (threads[i].state == RUNNABLE) run_thread(i);
        for (unsigned i = first; i < last; i++) {
            threads[i].settled = threads[i].offered;
            if (threads[i].state == AT_WARP) threads[i].state = RUNNABLE, again = true;
        }
    }
}

void run_block(unsigned count) {
    for (unsigned i = 0; i < count; i++) threads[i].state = RUNNABLE;
    for (bool again = true; again;) {
        for (unsigned first = 0; first < count; first += 32)
            run_warp(first, std::min(first + 32, count));
        again = any_voted = false;
        for (unsigned i = 0; i < count; i++) {
            if (threads[i].state != AT_BLOCK) continue;
            threads[i].state = RUNNABLE;
            any_voted |= threads[i].vote;
            again = true;
        }
    }
}

} // namespace

bool sync_block(bool vote) {
    threads[place.index].vote = vote;
    pause(AT_BLOCK);
    return any_voted;
}

uint64_t exchange(uint64_t value, unsigned lane) {
    threads[place.index].offered = value;
    pause(AT_WARP);
    return threads[place.index / 32 * 32 + lane].settled;
}

long long nanoseconds() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

void run_grid(Triple grid, Triple block, size_t shared_bytes, const Symbol &kernel, void **values) {
    static char *const end = map(SHARED_BYTES + PAGE) + SHARED_BYTES;
    static const int guarded = mprotect(end, PAGE, PROT_NONE);
    if (guarded != 0) abort();
    shared_bytes = (shared_bytes + 15) / 16 * 16;
    shared = end - shared_bytes;
    current_kernel = &kernel;
    current_values = values;
    place.grid_size = grid;
    place.block_size = block;
    for (size_t i = 0; i < size_t(grid.x) * grid.y * grid.z; i++) {
        place.block = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y),
                       unsigned(i / grid.x / grid.y)};
        memset(shared, 0xff, shared_bytes);
        run_block(block.x * block.y * block.z);
    }
}

} // namespace emulated
