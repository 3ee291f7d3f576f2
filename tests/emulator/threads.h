// A cluster's threads, as coroutines that take turns on one processor thread. A warp runs until it
// must wait for another, so a missing barrier gives a wrong result every time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace emulated {

constexpr unsigned MOST_THREADS = 1024, MOST_BLOCKS = 8;

struct Triple {
    unsigned x, y, z;
};

struct Place {
    Triple thread, block, block_size, grid_size;
    unsigned index; // of the thread in its block
    unsigned rank;  // of the block in its cluster
};

// What a compiled module exports for each kernel and variable that it was asked about.
struct Symbol {
    void *address;
    size_t bytes;
    void (*call)(void *address, void **values);
    size_t parameter_count, parameter_bytes[32];
};

extern Place place;

// Ends the process, as a faulting kernel ends its context.
[[noreturn]] void fault(const char *what);

// Dynamic shared memory. It ends at an unmapped page, and starts each block as NaNs. As on Hopper,
// the top byte of a 32-bit shared address is the block's rank.
void *shared_memory(size_t alignment);
unsigned shared_address(const void *pointer);
char *shared_pointer(unsigned address);

// Blocks the thread until another changes the word.
void await_change(const unsigned &word);

// Barrier 0 with no count is __syncthreads. Returns whether any thread voted.
bool sync_block(bool vote, unsigned barrier = 0, unsigned count = 0);
void arrive_at_cluster();
void await_cluster();

// Waits for the warp. Until it next does, `offered` gives what each lane brought.
void sync_warp(const void *data, size_t bytes);
const void *offered(unsigned lane);

long long nanoseconds();

struct Launch {
    Triple grid, block;
    unsigned cluster;
    size_t shared_bytes;
};

void run_grid(const Launch &launch, const Symbol &kernel, void **values);

// Runs the work now, or adds it to the graph that is being captured.
void enqueue(std::function<void()> work);

// As after a kernel's fault on a real GPU, the process lives and every wait for a stream fails.
void lose_context();

} // namespace emulated
