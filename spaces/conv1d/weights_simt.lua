-- The weights' gradient on CUDA cores. It is right for every problem.
local common = include("common.lua")
local weights = include("weights.lua")

local COST = { start = 100, step = 40, copy = 16, write = 6 } -- in instructions

local function tiles(tile_m, tile_n, p)
  return p.groups * ceil_div(p.rows, tile_m) * ceil_div(p.narrow.group, tile_n)
end

local function shared_bytes(tile_m, tile_n, tile_k, stages, p)
  return stages * (tile_m + tile_n) * (tile_k + 4) * p.type.bytes
end

return {
  name = "weights_simt",
  template = "../../templates/conv1d/weights_simt.cu",
  view = weights.view,

  params = {
    { "tile_m", powers_of_two(1, 128) }, -- taps of wide channels
    { "thread_m", { 1, 2, 4, 8 } },
    { "tile_n", powers_of_two(1, 128) }, -- narrow channels
    { "thread_n", { 1, 2, 4, 8 } },
    { "tile_k", { 16, 32, 64 } }, -- positions
    { "stages", { 2, 3 } },
    { "waves", { 1, 2, 4, 8, 16 } }, -- blocks for each multiprocessor, if the sum is long enough
    { "overlap", common.overlaps },
  },

  constraints = {
    ["at most 256 threads cover the tile"] = function(tile_m, thread_m, tile_n, thread_n)
      return thread_m <= tile_m and thread_n <= tile_n and tile_m * tile_n <= 256 * thread_m * thread_n
    end,
    ["blocks and their steps are counted in 31 bits"] = function(tile_m, tile_n, tile_k, p)
      return tiles(tile_m, tile_n, p) < 1 << 31
        and largest(p.batch) * ceil_div(largest(p.narrow.length), tile_k) < 1 << 31
    end,
    ["shared memory fits"] = function(tile_m, tile_n, tile_k, stages, p, gpu)
      return shared_bytes(tile_m, tile_n, tile_k, stages, p) <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["the tile suits the group"] = function(tile_m, tile_n, p)
      return tile_m < 2 * p.rows and 4 * tile_m > min(p.rows, 64)
        and tile_n < 2 * p.narrow.group and 4 * tile_n > min(p.narrow.group, 64)
    end,
    ["a thread has its share of the tile"] = function(tile_m, thread_m, tile_n, thread_n)
      return thread_m * thread_n == 1 or tile_m * tile_n >= 32 * thread_m * thread_n
    end,
  },

  derive = function(c, p, gpu)
    local all, steps = tiles(c.tile_m, c.tile_n, p), p.batch * ceil_div(p.narrow.length, c.tile_k)
    local splits = weights.splits(p, all, c.waves * gpu.multiprocessors, steps)
    return weights.derive({
      threads = max(32, c.tile_m * c.tile_n // (c.thread_m * c.thread_n)),
      shared_bytes = shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.stages, p),
      steps = ceil_div(largest(steps), splits),
      splits = splits,
      blocks = all * splits,
    }, p)
  end,

  estimate = function(c, p, gpu)
    local accumulators = c.thread_m * c.thread_n
    local step = COST.step
      + c.tile_k * (accumulators + (c.thread_m + c.thread_n) / 2 + COST.copy * (c.tile_m + c.tile_n) / c.threads)
    return common.estimate(c, p, gpu, COST.start + COST.write * accumulators + c.steps * step)
      + weights.summing_clocks(c, p, gpu)
  end,

  workspace = weights.workspace,
  launch = weights.launch,
}
