-- Up to 64 rows of A against weights stored n x k, through mma.sync with no shared memory on the way.
local common = include("common.lua")
local product = include("product.lua")

-- The cost model, for one multiprocessor.
local MULTIPLY_ADDS_PER_CLOCK = 1000 -- in f16
local CLOCKS_SAVED_PER_LINE, USEFUL_LINES = 100, 8 -- of a prefetch

local function threads(tile_n, warp_n, warps_k)
  return 32 * tile_n // warp_n * warps_k
end

local function registers(tile_m, warp_n, loads, p)
  local columns = p.halves * warp_n
  return tile_m * columns // 32 + loads * (tile_m + columns) // 2 + columns // 4 + 36
end

local function depth(warps_k, loads, p)
  return warps_k * loads * 64 // p.type.bytes
end

return {
  name = "skinny",
  template = "../../templates/gemm/skinny.cu",
  view = product.of_gemm,
  applies = function(p, gpu)
    return largest(p.m) <= 64 and p.a.k_major and p.b.k_major and min(p.a.align, p.b.align) == 16
      and divides(16 // p.type.bytes, p.k) and p.dtype ~= "f64" and product.has_tensor_cores(p, gpu)
      and not p.complex and p.scales ~= "block"
  end,

  params = {
    { "tile_m", function(p) return { round_up(largest(p.m), 16) } end },
    { "tile_n", { 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256 } },
    { "warp_n", range(8, 64, 8) },
    { "warps_k", { 1, 2, 4, 8, 16 } },
    { "loads", { 1, 2, 4, 8 } }, -- of 64 bytes from each row, in flight together
    { "split_k", { 1, 2, 3, 4, 6, 8, 16, 32 } },
    { "combine", common.combinings },
    { "overlap", common.overlaps },
    { "prefetch", { 0, 4, 8, 16, 32 } }, -- 128-byte lines of each row, before the previous kernel ends
  },

  constraints = {
    ["warps cover tile_n"] = function(tile_n, warp_n)
      return tile_n % warp_n == 0
    end,
    ["the registers fit"] = function(tile_m, tile_n, warp_n, warps_k, loads, p, gpu)
      local all, each = round_up(threads(tile_n, warp_n, warps_k), 128), registers(tile_m, warp_n, loads, p)
      return all <= 1024 and each <= 255 and all * each <= gpu.registers_per_multiprocessor
    end,
    ["only a split k is combined, and a cluster has up to 8 blocks"] = function(split_k, combine)
      return combine == "workspace" or split_k > 1 and (split_k <= 8 or combine == "atomic")
    end,
    ["the accumulators fit shared memory, if they meet there"] = function(tile_m, tile_n, warps_k, combine, p, gpu)
      return common.combining_shared(tile_m, tile_n, warps_k, combine, p) <= gpu.max_shared_per_block
    end,
    ["only overlapping kernels prefetch"] = function(overlap, prefetch)
      return prefetch == 0 or overlap ~= "off"
    end,
  },

  preferences = {
    ["a block reads more weights than rows of A, or the blocks are few"] = function(tile_n, p, gpu)
      return tile_n >= smallest(p.m) or largest(p.n) <= tile_n * gpu.multiprocessors
    end,
    ["tile_n is less than twice n"] = function(tile_n, p)
      return tile_n == 8 or tile_n < 2 * largest(p.n)
    end,
    ["k is split only to fill the GPU"] = function(tile_n, split_k, p, gpu)
      return split_k == 1 or largest(ceil_div(p.n, tile_n) * p.batch) * split_k <= 4 * gpu.multiprocessors
    end,
    ["a long product fills its waves"] = function(tile_n, split_k, p, gpu)
      return not common.is_long(p) or common.fills_waves(ceil_div(p.n, tile_n) * p.batch, split_k, gpu)
    end,
    ["every warp has some of k"] = function(warps_k, loads, split_k, p)
      return warps_k * loads * split_k == 1 or depth(warps_k, loads, p) * split_k <= largest(p.k)
    end,
    ["a block has 8 KB of weights in flight, if k is long"] = function(tile_n, warps_k, loads, p)
      return tile_n * warps_k * loads >= 128 or largest(p.k) * p.type.bytes < 1024
    end,
  },

  derive = function(c, p, gpu)
    local all = threads(c.tile_n, c.warp_n, c.warps_k)
    local shared = common.combining_shared(c.tile_m, c.tile_n, c.warps_k, c.combine, p)
    return common.derive({
      threads = all,
      tile_k = depth(c.warps_k, c.loads, p),
      stages = 2,
      raster = 1,
      shared_bytes = shared,
      resident = common.resident(gpu, all, registers(c.tile_m, c.warp_n, c.loads, p) + 8, shared),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    return common.estimate(c, p, gpu, MULTIPLY_ADDS_PER_CLOCK * p.type.rate)
      - CLOCKS_SAVED_PER_LINE * min(c.prefetch, USEFUL_LINES)
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch(c, p, c.threads)
  end,
}
