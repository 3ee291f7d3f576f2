// How blocks divide a product. A piece is one tile of C and a stretch of k.
//
// Split k cuts every tile into SPLIT_K pieces. Stream k deals the steps of the first tiles evenly among
// the blocks, wherever tiles end, so that the rest fill whole waves.
//
// With experts, a piece's batch is its expert, whose rows need not start at a whole tile.
// Reads: split_k, streams, raster, persistent, cluster_m, cluster_n.
#pragma once
#include "../common/overlap.cuh"
#include "problem.cuh"

constexpr int SPLIT_K = @(split_k), STREAMS = @(streams), RASTER = @(raster);
constexpr bool PERSISTENT = @(persistent); // whether a block takes one piece after another
// Blocks that take neighbouring tiles together.
constexpr int CLUSTER_M = @(cluster_m), CLUSTER_N = @(cluster_n), CLUSTER = CLUSTER_M * CLUSTER_N;

struct Piece {
    int batch, row, column;
    int first_k, steps;
    unsigned tile;        // numbered among those that are divided
    unsigned part, parts; // of that tile
    unsigned slot;        // in the workspace, of its first part; the others follow CLUSTER apart
};

struct Schedule {
    unsigned rows, columns, batch, tiles, steps;

    INLINE Schedule(const Problem &problem)
        : rows(ceil_div(problem.m, TILE_M * CLUSTER_M)), columns(ceil_div(problem.n, TILE_N * CLUSTER_N)),
          batch(problem.batch), tiles(rows * columns * batch), steps(ceil_div(problem.k, TILE_K)) {}

    // Tiles go down RASTER rows before they go across, so that blocks that run together share their
    // operands in the L2 cache.
    INLINE Piece piece(unsigned tile, unsigned first, unsigned last, unsigned part, unsigned parts, unsigned slot) const {
        const unsigned rank = blockIdx.x % CLUSTER, place = batch == 1 ? tile : tile % (rows * columns);
        const unsigned band = min(unsigned(RASTER), rows), top = place / (band * columns) * band;
        const unsigned height = rows % band == 0 ? band : min(band, rows - top), inside = place - top * columns;
        return {batch == 1 ? 0 : int(tile / (rows * columns)),
                int((top + inside % height) * CLUSTER_M + rank % CLUSTER_M) * TILE_M,
                int(inside / height * CLUSTER_N + rank / CLUSTER_M) * TILE_N,
                int(first) * TILE_K, int(last - first), tile * CLUSTER + rank, part, parts, slot * CLUSTER + rank};
    }

    INLINE Piece split(unsigned index) const {
        const unsigned part = index % SPLIT_K;
        return piece(index / SPLIT_K, (unsigned long long)steps * part / SPLIT_K,
                     (unsigned long long)steps * (part + 1) / SPLIT_K, part, SPLIT_K, index - part);
    }

    // Steps are counted through all the tiles. The last wave is shared out with the one before it, so
    // that few blocks meet in one tile.
    template <int COUNT, typename Work> INLINE void stream(unsigned own, Work work) const {
        const unsigned streamed = tiles < COUNT ? tiles : tiles % COUNT ? tiles % COUNT + COUNT : 0;
        const unsigned share = streamed * steps / COUNT, longer = streamed * steps % COUNT;
        const auto owner = [&](unsigned step) { return step < longer * (share + 1) ? step / (share + 1) : (step - longer) / max(share, 1u); };
        unsigned at = own * share + min(own, longer), end = at + share + (own < longer);
#pragma unroll 1
        for (unsigned whole = streamed + own; at < end || whole < tiles;) {
            if (at == end) at = whole * steps, end = at + steps, whole += COUNT;
            const unsigned tile = at / steps, start = tile * steps, stop = min(end, start + steps);
            const unsigned first = tile < streamed ? owner(start) : own, last = tile < streamed ? owner(start + steps - 1) : own;
            work(piece(tile, at - start, stop - start, own - first, last - first + 1, first + tile));
            at = stop;
        }
    }
};

// Keeps the compiler from working out all that follows from a value once for every piece, which would
// hold registers through the main loop.
INLINE unsigned afresh(unsigned value) {
    if (PERSISTENT) asm volatile("" : "+r"(value));
    return value;
}

// The experts' tiles follow one another, so a block finds its own by walking through the offsets. One that falls, or passes
// m, counts as the nearest that does not. The grid is large enough for any routing.
template <typename Work> INLINE void for_each_piece_of_experts(const Problem &problem, Work work) {
    //% if p.experts > 1 then
    Schedule schedule(problem);
    unsigned first_tile = 0;
    int expert = -1, start = 0;
    problem.m = schedule.rows = 0;
    await_previous_kernel();
#pragma unroll 1
    for (unsigned index = blockIdx.x / CLUSTER;; index += gridDim.x / CLUSTER) {
        while (index / SPLIT_K >= first_tile + schedule.rows * schedule.columns) {
            if (++expert == EXPERTS) return;
            first_tile += schedule.rows * schedule.columns;
            start = problem.m;
            problem.m = max(start, min(problem.offsets[expert], problem.all_rows));
            schedule.rows = ceil_div(problem.m - start, TILE_M * CLUSTER_M);
        }
        Piece piece = schedule.split(index - first_tile * SPLIT_K);
        piece.batch = expert, piece.row += start;
        piece.tile += first_tile * CLUSTER, piece.slot += first_tile * SPLIT_K * CLUSTER;
        work(piece);
        if (!PERSISTENT) return;
    }
    //% end
}

// Calls `work` for each of this block's pieces.
template <typename Work> INLINE void for_each_piece(const Problem &problem, Work work) {
    const Schedule schedule(problem);
    if constexpr (EXPERTS > 1) {
        for_each_piece_of_experts(problem, work);
    } else if constexpr (STREAMS > 0) {
        schedule.stream<STREAMS>(blockIdx.x / CLUSTER, work);
    } else if constexpr (PERSISTENT) {
#pragma unroll 1
        for (unsigned index = blockIdx.x / CLUSTER; index < schedule.tiles * SPLIT_K; index += gridDim.x / CLUSTER)
            work(schedule.split(index));
    } else {
        work(schedule.split(blockIdx.x / CLUSTER));
    }
}
