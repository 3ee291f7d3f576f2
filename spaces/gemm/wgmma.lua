-- f16 and bf16 through wgmma and TMA, on Hopper, where the rows of A and B are 16-byte aligned.
local common = include("common.lua")

local TILE_K = 64 -- one swizzled row of 128 bytes
local MOST_STAGES = 12

-- Columns in one box of C.
local function store_width(tile_n)
  return tile_n % 64 == 0 and 64 or tile_n % 32 == 0 and 32 or 16
end

local function shared_bytes(tile_m, tile_n, consumers, staging, stages)
  return stages * (128 * (tile_m + tile_n) + 16) + 4 * consumers * staging * 32 * store_width(tile_n)
end

local function sums_per_thread(tile_m, tile_n, consumers)
  return tile_m * tile_n // (128 * consumers)
end

local function matrix_map(name, columns, rows, stride, batch, box)
  return tensor_map({
    buffer = name,
    element_bytes = 2,
    swizzle = 2 * box[1],
    extent = { columns, rows, batch },
    stride = { 2 * stride, largest(batch) > 1 and 2 * stride * rows or 16 },
    box = { box[1], box[2], 1 },
  })
end

local function operand_map(name, k_inner, positions, extent, sharers, stride, p)
  if k_inner then
    return matrix_map(name, p.k, positions, stride, p.batch, { TILE_K, extent // sharers })
  end
  return matrix_map(name, positions, p.k, stride, p.batch, { 64, TILE_K // sharers })
end

return {
  name = "wgmma",
  template = "../../templates/gemm/wgmma.cu",
  applies = function(p, gpu)
    return common.is_16_bit(p) and gpu.arch == "sm_90a" and p.align_a == 16 and p.align_b == 16
  end,

  params = {
    { "tile_m", { 64, 128, 192, 256 } },
    { "tile_n", { 16, 32, 48, 64, 96, 128, 160, 192, 224, 256 } },
    { "consumers", { 1, 2, 3 } }, -- warpgroups, which divide tile_m
    { "cluster_m", { 1, 2 } }, -- blocks along m, which share B
    { "cluster_n", { 1, 2 } }, -- blocks along n, which share A
    { "staging", { 0, 1, 2, 4 } }, -- boxes of C in shared memory for each warp; 0 stores from registers
    { "stages", { 2, 3, 4, 5, 6, 8, MOST_STAGES } },
    { "split_k", common.splits },
    { "raster", common.rasters },
  },

  constraints = {
    ["each consumer takes 64 or 128 rows"] = function(tile_m, consumers)
      return tile_m == 64 * consumers or tile_m == 128 * consumers
    end,
    ["the sums fit the registers"] = function(tile_m, tile_n, consumers)
      return sums_per_thread(tile_m, tile_n, consumers) <= (consumers == 3 and 96 or 192)
    end,
    ["B stored k x n comes in panels of 64 columns"] = function(tile_n, p)
      return tile_n % 64 == 0 or select(2, common.k_inner(p))
    end,
    ["a cluster has at most two blocks"] = function(cluster_m, cluster_n)
      return cluster_m * cluster_n <= 2
    end,
    ["TMA stores need C's rows to be whole 16-byte units"] = function(staging, p)
      return staging == 0 or p.align_c == 16 and divides(8, p.n)
    end,
    ["shared memory fits"] = function(tile_m, tile_n, consumers, staging, stages, gpu)
      return shared_bytes(tile_m, tile_n, consumers, staging, stages) <= gpu.max_shared_per_block
    end,
  },

  preferences = common.preferences(64, 64, {
    ["a cluster has tiles to share"] = function(tile_m, tile_n, cluster_m, cluster_n, p)
      return (cluster_m == 1 or largest(p.m) > tile_m) and (cluster_n == 1 or largest(p.n) > tile_n)
    end,
    ["a long k has at least three stages"] = function(stages, p)
      return stages >= 3 or largest(p.k) <= 2 * TILE_K
    end,
    ["a short k has few stages"] = function(stages, p)
      return stages <= max(4, 2 * ceil_div(largest(p.k), TILE_K))
    end,
  }),

  derive = function(c, p, gpu)
    local sums = sums_per_thread(c.tile_m, c.tile_n, c.consumers)
    -- Trading registers needs a whole producer warpgroup; otherwise one warp will do.
    local trades = c.consumers > 1 and sums >= 96
    local threads = 128 * c.consumers + (trades and 128 or 32)
    local shared = shared_bytes(c.tile_m, c.tile_n, c.consumers, c.staging, c.stages)
    return common.derive({
      tile_k = TILE_K,
      threads = threads,
      shared_bytes = shared,
      store_width = store_width(c.tile_n),
      consumer_registers = trades and (c.consumers == 2 and 232 or 152),
      producer_registers = 40,
      resident = trades and 1 or common.resident(gpu, threads, sums + 56, shared),
    }, c, p, TILE_K, c.tile_m * c.cluster_m, c.tile_n * c.cluster_n)
  end,

  estimate = function(c, p, gpu)
    local rate = 2048 * min(1, c.tile_n / 128 + 0.25) * (c.consumers * c.resident > 1 and 1 or 0.8)
    local shared_part = c.cluster_m * c.cluster_n > 1 and 0.75 or 1
    return common.estimate(c, p, gpu, 1.5 * shared_part, rate) * (c.staging == 0 and 1.05 or 1)
  end,

  workspace = common.workspace,

  launch = function(c, p, gpu)
    local cluster = c.cluster_m * c.cluster_n
    local map_a = operand_map("a", c.a_k_inner, p.m, c.tile_m, c.cluster_n, p.lda, p)
    local map_b = operand_map("b", c.b_k_inner, p.n, c.tile_n, c.cluster_m, p.ldb, p)
    local map_c = c.staging > 0 and matrix_map("c", p.n, p.m, p.ldc, p.batch, { c.store_width, 16 })
    return {
      {
        entry = "gemm",
        grid = { min(c.tiles * c.split_k, gpu.multiprocessors // cluster * cluster * c.resident) },
        block = { c.threads },
        cluster = cluster > 1 and { cluster } or nil,
        shared = c.shared_bytes,
        args = common.arguments(c, p, map_a, map_b, map_c or map_a),
      },
    }
  end,
}
