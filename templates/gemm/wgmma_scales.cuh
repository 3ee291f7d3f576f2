// Block scales in shared memory, which they reach with their step's tiles. A second producer warp brings them.
// Reads: p.scales.
#pragma once
#include "../common/async_copy.cuh"
#include "../common/tma.cuh"
#include "block_scales.cuh"

//% if p.scales == "block" then
struct StagedScales {
    static constexpr int COUNT = TILE_M + ceil_div(SETS, 4) * 4; // whole 16-byte units
    float *factors;

    INLINE const float *of_row(int row) const { return factors + row; }
    INLINE const float *of_set(unsigned set) const { return factors + TILE_M + set; }

    // Each copy and each arrival takes shared memory from the tensor cores. So A's factors come as one bulk copy where they are aligned.
    static INLINE bool come_in_bulk(const Problem &problem) { return EXPERTS == 1 && problem.all_rows % 4 == 0 && misalignment(problem.scale_a) == 0; }
    static INLINE int arrivals(const Problem &problem) { return come_in_bulk(problem) ? 1 + SETS : 32; }

    INLINE void fetch_in_bulk(const ScaleSource &source, Barrier full, int lane) const {
        const int bytes = max(0, min(TILE_M, source.problem.m - source.piece.row)) * sizeof(float);
        if (lane == 0) full.arrive_expecting(bytes);
        if (lane == 0 && bytes > 0) bulk_load(shared_address(factors), source.of_row(0), bytes, full);
        if (lane < SETS) copy_async<1>(factors + TILE_M + lane, source.of_set(lane), 1), full.arrive_after_copies();
    }

    INLINE void fetch_by_lanes(const ScaleSource &source, Barrier full, int lane) const {
#pragma unroll
        for (int row = 0; row < TILE_M; row += 32) copy_async<1>(factors + row + lane, source.of_row(row + lane), 1);
        if (lane < SETS) copy_async<1>(factors + TILE_M + lane, source.of_set(lane), 1);
        full.arrive_after_copies();
    }
};

template <int STAGES, typename Layout> INLINE void produce_scales(const Problem &problem, Layout layout, int lane) {
    RingPosition<STAGES> ring;
    await_previous_kernel();
    for_each_piece(problem, [&](const Piece &piece) {
#pragma unroll 1
        for (int step = 0; step < piece.steps; step++, ring.advance()) {
            const StagedScales scales = layout.scales(ring.stage);
            layout.empty(ring.stage).wait(ring.parity ^ 1);
            __syncwarp(); // a lane that does not arrive must not fall a lap behind
            if (StagedScales::come_in_bulk(problem)) scales.fetch_in_bulk({problem, piece, step}, layout.full(ring.stage), lane);
            else scales.fetch_by_lanes({problem, piece, step}, layout.full(ring.stage), lane);
        }
    });
    commit_copies(), await_copies<0>();
}
//% else
struct StagedScales {
    static constexpr int COUNT = 0;
    float *factors;

    static INLINE int arrivals(const Problem &) { return 0; }
};
//% end
