-- f32 on CUDA cores, for every size, layout and stride.
local common = include("common.lua")

local tiles = { 8, 16, 32, 48, 64, 96, 128, 192, 256 }
local per_thread = { 1, 2, 4, 6, 8, 12, 16 }
local lanes = powers_of_two(1, 128)

-- Whether each operand's tile has k inner in shared memory.
local function shared_k_inner(transpose, p)
  local a, b = common.k_inner(p)
  return a and not transpose, b and not transpose
end

local function shared_bytes(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p)
  local function elements(extent, k_inner)
    return k_inner and extent * (tile_k + smem_pad) or tile_k * (extent + smem_pad)
  end
  local a, b = shared_k_inner(transpose, p)
  return 4 * stages * (elements(tile_m, a) + elements(tile_n, b))
end

-- The sums, two fragments of each operand (less what the compiler overlaps), and addresses.
local function registers(thread_m, thread_n, vector, transpose, p)
  local a, b = shared_k_inner(transpose, p)
  return thread_m * thread_n + thread_m * (a and vector + 2 or 2) + thread_n * (b and vector + 2 or 2) + 28
end

return {
  name = "simt",
  template = "../../templates/gemm/simt.cu",
  applies = function(p)
    return p.dtype == "f32"
  end,

  params = {
    { "tile_m", tiles },
    { "tile_n", tiles },
    { "thread_m", per_thread },
    { "thread_n", per_thread },
    { "block_y", lanes }, -- threads along m
    { "block_x", lanes }, -- and along n
    { "lanes_m", powers_of_two(1, 32) }, -- a warp's tile is lanes_m x 32 / lanes_m threads' tiles
    { "vector", { 1, 2, 4 } }, -- floats in one copy or read
    { "transpose", { false, true } }, -- whether tiles with k inner are turned on their way in
    { "tile_k", { 8, 16, 32, 64 } },
    { "smem_pad", { 0, 1, 2, 4, 8 } },
    { "stages", { 2, 3, 4, 6 } },
    { "split_k", common.splits },
    { "raster", common.rasters },
  },

  constraints = {
    ["block_y threads cover tile_m"] = function(tile_m, thread_m, block_y)
      return block_y * thread_m == tile_m
    end,
    ["block_x threads cover tile_n"] = function(tile_n, thread_n, block_x)
      return block_x * thread_n == tile_n
    end,
    ["the block has 32 to 1,024 threads"] = function(tile_m, tile_n, thread_m, thread_n)
      local threads = tile_m * tile_n // (thread_m * thread_n)
      return threads >= 32 and threads <= 1024
    end,
    ["warps tile the block"] = function(block_y, block_x, lanes_m)
      return block_y % lanes_m == 0 and block_x % (32 // lanes_m) == 0
    end,
    ["the registers fit"] = function(tile_m, tile_n, thread_m, thread_n, vector, transpose, p, gpu)
      local each = registers(thread_m, thread_n, vector, transpose, p)
      return each <= 255 and each * tile_m * tile_n // (thread_m * thread_n) <= gpu.registers_per_multiprocessor
    end,
    ["there is a tile to transpose"] = function(transpose, p)
      return not transpose or p.layout ~= "tn"
    end,
    ["padding keeps vectors aligned"] = function(vector, smem_pad)
      return smem_pad % vector == 0
    end,
    ["shared memory fits"] = function(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p, gpu)
      return shared_bytes(tile_m, tile_n, tile_k, smem_pad, stages, transpose, p) <= gpu.max_shared_per_block
    end,
  },

  preferences = common.preferences(8, 8, {
    ["a thread's tile suits the block's"] = function(tile_m, tile_n, thread_m, thread_n)
      local threads = tile_m * tile_n // (thread_m * thread_n)
      return threads <= 512 and (threads >= 64 or tile_m * tile_n <= 1024)
        and (threads <= 128 or thread_m * thread_n >= 16)
    end,
    ["a warp's tile is nearly square"] = function(block_y, block_x, lanes_m)
      return lanes_m == 4 or lanes_m == 8 or lanes_m == block_y and block_y < 4
        or lanes_m * block_x == 32 and block_x < 4
    end,
    ["large thread tiles read whole vectors"] = function(thread_m, thread_n, vector)
      return vector == 4 or thread_m * thread_n < 16
    end,
    ["padding is one vector, where rows would share banks"] = function(vector, smem_pad, p)
      return smem_pad == (p.layout == "tn" and 0 or vector)
    end,
    ["the unrolled loop fits the instruction cache"] = function(thread_m, thread_n, tile_k)
      return thread_m * thread_n * tile_k <= 2048
    end,
    ["a thread copies at most 64 floats a step"] = function(tile_m, tile_n, thread_m, thread_n, tile_k)
      return (tile_m + tile_n) * tile_k * thread_m * thread_n <= 64 * tile_m * tile_n
    end,
  }),

  derive = function(c, p, gpu)
    local threads = c.block_x * c.block_y
    local shared = shared_bytes(c.tile_m, c.tile_n, c.tile_k, c.smem_pad, c.stages, c.transpose, p)
    local needed = registers(c.thread_m, c.thread_n, c.vector, c.transpose, p)
    return common.derive({
      threads = threads,
      warp_m = c.lanes_m * c.thread_m,
      warp_n = 32 // c.lanes_m * c.thread_n,
      shared_bytes = shared,
      resident = common.resident(gpu, threads, max(needed, 80), shared),
    }, c, p, c.tile_k)
  end,

  estimate = function(c, p, gpu)
    local sums = c.thread_m * c.thread_n
    local overhead = (c.thread_m + c.thread_n) * 3 / c.vector + 60 / c.tile_k
    local warps = c.threads / 32 * min(c.resident, ceil_div(largest(c.tiles) * c.split_k, gpu.multiprocessors))
    return common.estimate(c, p, gpu, 4, 128 * sums / (sums + overhead) * min(warps / 4, 1 - 0.7 / max(warps, 4)))
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch_each_piece(c, p, { c.block_x, c.block_y })
  end,
}
