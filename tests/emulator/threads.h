// A block's threads, as coroutines that take turns on one processor thread. Each runs until it
// reaches a barrier, so a missing barrier gives a wrong result every time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace emulated {

struct Triple {
    unsigned x, y, z;
};

struct Place {
    Triple thread, block, block_size, grid_size;
    unsigned index; // of the thread in its block
};

// What a compiled module exports for each kernel and variable that it was asked about.
struct Symbol {
    void *address;
    size_t bytes;
    void (*call)(void *address, void **values);
    size_t parameter_count, parameter_bytes[32];
};

extern Place place;

// Dynamic shared memory. It ends at an unmapped page, and starts each block as NaNs.
extern void *shared;

bool sync_block(bool vote);
uint64_t exchange(uint64_t value, unsigned lane);
long long nanoseconds();

void run_grid(Triple grid, Triple block, size_t shared_bytes, const Symbol &kernel, void **values);

// Runs the work now, or adds it to the graph that is being captured.
void enqueue(std::function<void()> work);

} // namespace emulated
