-- What the overlap-save families share. It mirrors templates/conv1d/convolve.cuh.
local common = include("common.lua")
local fft = include("../stft/fft.lua")

local convolve = { LARGEST_SIZE = 16384, LAUNCH_CLOCKS = 6000 } -- of a launch that transforms the filter

local LEAST_TAPS = 16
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

function convolve.applies(p)
  return p.fft == 1 and common.filters_rows(p) and p.taps >= LEAST_TAPS * p.stride
end

-- The transforms of this length that a row takes.
function convolve.per_row(length, p)
  return ceil_div((p.outputs - 1) * p.stride + 1, 2 // p.parts * (length - p.span + 1))
end

-- These three add what a block's transform needs to a family's own.
function convolve.params(own)
  local all = {
    { "size", powers_of_two(256, convolve.LARGEST_SIZE) },
    { "points", { 8, 16, 32 } }, -- for each thread, and the radix
    { "twiddles", { "table", "products" } },
    { "occupancy", { 256, 512, 768, 1024 } }, -- threads that a multiprocessor's registers must hold
    { "overlap", common.overlaps },
  }
  return table.move(own, 1, #own, #all + 1, all)
end

function convolve.constraints(own)
  own["the block has 32 to 1,024 threads"] = function(size, points)
    return size >= 32 * points and size <= 1024 * points
  end
  own["shared memory fits"] = function(size, points, gpu)
    return shared_bytes(size, points) <= gpu.max_shared_per_block
  end
  return own
end

function convolve.preferences(own)
  own["the points fit the registers"] = function(points, occupancy, gpu)
    return occupancy * (2 * points + 24) <= gpu.registers_per_multiprocessor
  end
  return own
end

-- For whole transforms of this length.
function convolve.derive(length, c, p)
  local per_row = convolve.per_row(length, p)
  return {
    passes = passes_for(c.size, c.points),
    threads = c.size // c.points,
    resident = min(16, max(1, c.occupancy * c.points // c.size)),
    shared_bytes = shared_bytes(c.size, c.points),
    per_row = per_row,
    blocks = p.batch * p.cout * per_row * (length // c.size),
  }
end

-- Each point takes `more` instructions beside those of its block's two transforms.
function convolve.estimate(c, p, gpu, more)
  local per_point = COST.load_and_store + COST.butterfly * math.log(c.size, 2) + COST.exchange * #c.passes
  return convolve.LAUNCH_CLOCKS + common.estimate(c, p, gpu, c.points * (per_point + more))
end

function convolve.table(c)
  return constants("f32", fft.twiddles(c.passes))
end

return convolve
