-- f16 and bf16 through mma.sync, for every size, layout and stride, from sm_80 on.
local common = include("common.lua")

local tiles = { 16, 32, 48, 64, 96, 128, 192, 256 }
local warp_tiles = { 16, 32, 48, 64 }
local PAD = 8

local function shared_bytes(tile_m, tile_n, tile_k, stages, p)
  local function elements(extent, k_inner)
    return k_inner and extent * (tile_k + PAD) or tile_k * (extent + PAD)
  end
  local a, b = common.k_inner(p)
  return 2 * stages * (elements(tile_m, a) + elements(tile_n, b))
end

local function threads(tile_m, tile_n, warp_m, warp_n)
  return 32 * (tile_m // warp_m) * (tile_n // warp_n)
end

local function registers(warp_m, warp_n)
  return warp_m * warp_n // 32 + (warp_m + warp_n) // 2 + 48
end

return {
  name = "mma",
  template = "../../templates/gemm/mma.cu",
  applies = function(p, gpu)
    return common.is_16_bit(p) and gpu.capability >= 80
  end,

  params = {
    { "tile_m", tiles },
    { "tile_n", tiles },
    { "warp_m", warp_tiles },
    { "warp_n", warp_tiles },
    { "tile_k", { 32, 64, 128, 256 } },
    { "stages", { 2, 3, 4, 6, 8 } },
    { "split_k", common.splits },
    { "raster", common.rasters },
  },

  constraints = {
    ["warps cover tile_m"] = function(tile_m, warp_m)
      return tile_m % warp_m == 0
    end,
    ["warps cover tile_n"] = function(tile_n, warp_n)
      return tile_n % warp_n == 0
    end,
    ["the registers fit"] = function(tile_m, tile_n, warp_m, warp_n, gpu)
      local all = round_up(threads(tile_m, tile_n, warp_m, warp_n), 128)
      return all <= 1024 and all * registers(warp_m, warp_n) <= gpu.registers_per_multiprocessor
    end,
    ["shared memory fits"] = function(tile_m, tile_n, tile_k, stages, p, gpu)
      return shared_bytes(tile_m, tile_n, tile_k, stages, p) <= gpu.max_shared_per_block
    end,
  },

  preferences = common.preferences(16, 16, {
    ["the block has 1, 2, 3, 4, 6, 8, 12 or 16 warps"] = function(tile_m, tile_n, warp_m, warp_n)
      local warps = threads(tile_m, tile_n, warp_m, warp_n) // 32
      return warps <= 16 and 48 % warps == 0
    end,
    ["a thread makes at most 48 copies a step"] = function(tile_m, tile_n, warp_m, warp_n, tile_k, p)
      local copies = 2 * tile_k * (tile_m / p.align_a + tile_n / p.align_b)
      return copies <= 48 * threads(tile_m, tile_n, warp_m, warp_n)
    end,
    ["only asynchronous copies use many stages"] = function(stages, p)
      return stages <= 3 or max(p.align_a, p.align_b) > 2
    end,
  }),

  derive = function(c, p, gpu)
    local all = threads(c.tile_m, c.tile_n, c.warp_m, c.warp_n)
    local shared = shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.stages, p)
    local needed = registers(c.warp_m, c.warp_n) + (min(p.align_a, p.align_b) < 16 and 32 or 0)
    return common.derive({
      threads = all,
      shared_bytes = shared,
      resident = common.resident(gpu, all, needed, shared),
    }, c, p, c.tile_k)
  end,

  estimate = function(c, p, gpu)
    local area = c.warp_m * c.warp_n
    local warps = c.threads / 32 * min(c.resident, ceil_div(largest(c.tiles) * c.split_k, gpu.multiprocessors))
    return common.estimate(c, p, gpu, 2, 1400 * area / (area + 16 * (c.warp_m + c.warp_n)) * min(warps / 6, 1))
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch_each_piece(c, p, { c.threads })
  end,
}
