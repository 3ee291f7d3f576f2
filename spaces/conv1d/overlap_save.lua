-- Long filters through the STFT's FFT codelets.
local common = include("common.lua")
local fft = include("../stft/fft.lua")

local LEAST_TAPS, LARGEST_SIZE = 16, 16384
local RESPONSE_CLOCKS = 6000 -- of the launch that transforms the filter
local COST = { load_and_store = 30, butterfly = 6, exchange = 20 } -- in instructions for each point

local function shared_bytes(size, points)
  return 8 * (size + size // points)
end

local function passes_for(size, points)
  local radices = {}
  while size > 1 do
    radices[#radices + 1] = min(size, points)
    size = size // min(size, points)
  end
  return fft.passes(radices)
end

return {
  name = "overlap_save",
  template = "../../templates/conv1d/overlap_save.cu",
  view = common.view,
  applies = function(p)
    return p.fft == 1 and common.filters_rows(p) and p.taps >= LEAST_TAPS * p.stride
      and p.span <= LARGEST_SIZE * 7 // 8 and p.cout * p.span <= 1 << 24
  end,

  params = {
    { "size", powers_of_two(256, LARGEST_SIZE) },
    { "points", { 8, 16, 32 } }, -- for each thread, and the radix
    { "twiddles", { "table", "products" } },
    { "occupancy", { 256, 512, 768, 1024 } }, -- threads that a multiprocessor's registers must hold
    { "overlap", common.overlaps },
  },

  constraints = {
    ["an eighth of the transform is kept"] = function(size, p)
      return p.span <= size * 7 // 8
    end,
    ["the block has 32 to 1,024 threads"] = function(size, points)
      return size >= 32 * points and size <= 1024 * points
    end,
    ["shared memory fits"] = function(size, points, gpu)
      return shared_bytes(size, points) <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["the transform is at most 32 times the filter"] = function(size, p)
      return size <= 32 * p.span
    end,
    ["the points fit the registers"] = function(points, occupancy, gpu)
      return occupancy * (2 * points + 24) <= gpu.registers_per_multiprocessor
    end,
  },

  derive = function(c, p)
    local per_row = ceil_div((p.outputs - 1) * p.stride + 1, 2 * (c.size - p.span + 1))
    return {
      passes = passes_for(c.size, c.points),
      threads = c.size // c.points,
      resident = min(16, max(1, c.occupancy * c.points // c.size)),
      shared_bytes = shared_bytes(c.size, c.points),
      per_row = per_row,
      blocks = p.batch * p.cout * per_row,
    }
  end,

  estimate = function(c, p, gpu)
    local per_point = COST.load_and_store + COST.butterfly * math.log(c.size, 2) + COST.exchange * #c.passes
    return RESPONSE_CLOCKS + common.estimate(c, p, gpu, c.points * per_point)
  end,

  workspace = function(c, p)
    return 8 * c.size * p.cout
  end,

  launch = function(c, p)
    local table = constants("f32", fft.twiddles(c.passes))
    return {
      common.step(c, p, "respond", p.cout, table, workspace()),
      common.step(c, p, "conv1d", c.blocks, table, workspace()),
    }
  end,
}
