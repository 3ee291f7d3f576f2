// The halo family's tiles, and how it lays them out in shared memory.
//
// A halo has a plane for each 16-byte unit of channels, with a row for each input. With a stride, the inputs are dealt
// out to STRIDE sets of rows, so that each tap still sees neighbouring rows. With FRAMES, a row instead holds all the inputs
// under one place of the filter, and there is a single product. That suits few channels, and large strides.
//
// With GATHERS, a halo is not turned. It has a row for each channel, which keeps the misalignment that it has in global memory.
//
// A product takes one tap, or if MERGED one tap of each phase. Its weights have planes too, with a row for each
// column of accumulators.
#pragma once
#include "problem.cuh"
#include "staging.cuh"

constexpr int STRIPS = @(strips), TILE_M = 64 * STRIPS * CONSUMERS, FILTERS = @(filters), CHANNELS = @(channels);
constexpr bool FRAMES = @(frames), GATHERS = @(gathers), MERGED = @(p.merges), STREAMS = @(weight_stages > 0);
constexpr int DEPTH = FRAMES ? GROUP_CIN * TAPS : GROUP_CIN, STEPS = ceil_div(DEPTH, CHANNELS), UNITS = CHANNELS / PER_UNIT;
constexpr int PRODUCTS = @(products), CHUNK = @(chunk); // in a step, and in a stage of streamed weights
constexpr int WIDTH = @(width), PARTS = @(parts), STRIP = PARTS * WIDTH / 2; // a lane's accumulators for 64 places
static_assert(UNITS % 2 == 0 && PRODUCTS % CHUNK == 0 && WIDTH % 8 == 0 && PARTS * WIDTH >= PHASES * FILTERS, "whole instructions cover a tile");

// Place 0 is the one that has output 0. Its halo starts at input ORIGIN, which is SKEW early so as to be aligned.
constexpr int BACK = PHASES > 1 ? (TAPS - 1) * DILATION / PHASES : 0, SKEW = @(skew), ORIGIN = (PHASES > 1 ? PAD / PHASES - BACK : -PAD) - SKEW;
constexpr int INPUTS = @(inputs), SETS = FRAMES || GATHERS ? 1 : STRIDE, SET_ROWS = ceil_div(INPUTS, SETS);
constexpr int PLANE = SETS * SET_ROWS | 1; // in rows; odd, so that planes start in different banks
INLINE unsigned row_of_input(unsigned input) { return input % SETS * SET_ROWS + input / SETS; }

INLINE unsigned first_row_of(unsigned product) {
    return row_of_input(SKEW + (PHASES == 1 ? product * DILATION : BACK - (MERGED ? product : product * DILATION / PHASES)));
}

// Channels that are PER_UNIT apart have the same misalignment. So within a BLOCK, which makes two instructions, the four lanes
// that share a place gather such channels, from neighbouring rows. The weights have the same order of k.
constexpr int BLOCK = 4 * PER_UNIT, PITCH = @(pitch);
static_assert(!GATHERS || (CHANNELS % BLOCK == 0 && INPUTS <= PITCH && PITCH * sizeof(T) % 64 == 32), "the four rows start 8 banks apart");
INLINE unsigned row_of_channel(unsigned channel) { return channel / BLOCK * BLOCK + channel % PER_UNIT * 4 + channel % BLOCK / PER_UNIT; }

INLINE unsigned channel_at(unsigned k) {
    return GATHERS ? k / BLOCK * BLOCK + k % PER_UNIT / PER_WORD * PER_UNIT + k % BLOCK / PER_UNIT * PER_WORD + k % PER_WORD : k;
}

INLINE int part_of(int product) { return product * DILATION % PARTS; }

// A column of tiles is a set of output channels. Its weights lie in the order of their use.
constexpr int GROUP_COLUMNS = ceil_div(GROUP_COUT, FILTERS), COLUMNS = GROUPS * GROUP_COLUMNS;
constexpr int PRODUCT_BYTES = 16 * UNITS * WIDTH, COLUMN_UNITS = STEPS * PRODUCTS * UNITS * WIDTH;

// Blocks that run together share their inputs. If the weights stay, the grid is a multiple of COLUMNS.
struct Tile {
    unsigned number, per_signal, count;

    INLINE Tile(const Problem &problem) : number(blockIdx.x), per_signal(ceil_div(ceil_div(problem.outputs + PAD % PHASES, PHASES), TILE_M)), count(problem.batch * per_signal * COLUMNS) {}
    INLINE bool exists() const { return number < count; }
    INLINE void advance() { number += gridDim.x; }
    INLINE int column() const { return number % COLUMNS; }
    INLINE int group() const { return column() / GROUP_COLUMNS; }
    INLINE int first_filter() const { return column() % GROUP_COLUMNS * FILTERS; }
    INLINE int first_place() const { return number / COLUMNS % per_signal * TILE_M; }
    INLINE int signal() const { return number / COLUMNS / per_signal; }
};

// A consumer warpgroup's box holds SLAB channels of its outputs on their way out. Each row has a spare unit after it.
constexpr int SLAB = @(slab), SPAN = 64 * STRIPS * PHASES, BOX_ROW = PER_UNIT + SPAN;
constexpr int BOX_BYTES = CHANNELS_LAST ? 0 : SLAB * BOX_ROW * sizeof(T);

typedef Ring<@(stages), 16 * UNITS * (GATHERS ? PITCH : PLANE), GATHERS ? 32 : 1> Halos;
typedef Ring<@(max(1, weight_stages)), STREAMS ? CHUNK * PRODUCT_BYTES : 16 * COLUMN_UNITS> Weights;

struct Shared {
    static constexpr int BOXES = Weights::BYTES + Halos::BYTES, BARRIERS = BOXES + CONSUMERS * BOX_BYTES;
    static_assert(BARRIERS + Weights::BARRIER_BYTES + Halos::BARRIER_BYTES == SHARED_BYTES, "the space counts the same bytes");
    Weights weights;
    Halos halos;
    T *box;

    INLINE Shared(unsigned char *memory)
        : weights(memory, memory + BARRIERS), halos(memory + Weights::BYTES, memory + BARRIERS + Weights::BARRIER_BYTES),
          box(reinterpret_cast<T *>(memory + BOXES + threadIdx.x / 128 * BOX_BYTES)) {}
};
