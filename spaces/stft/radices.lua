-- How the Stockham families divide a frame's FFT into passes, and among threads. It mirrors
-- templates/stft/butterflies.cuh.
local banks = include("banks.lua")
local fft = include("fft.lua")

local LARGEST_RADIX = 32

local function points_of(p)
  return p.nfft % 2 == 0 and p.nfft // 2 or p.nfft
end

local function radices(first)
  return function(p)
    local values = {}
    for radix = first, LARGEST_RADIX do
      values[#values + 1] = points_of(p) % radix == 0 and radix or nil
    end
    return values
  end
end

local function fewest_passes(n)
  local radix = LARGEST_RADIX
  while n % radix ~= 0 do
    radix = radix - 1
  end
  return n == 1 and 0 or 1 + fewest_passes(n // radix)
end

-- The least that the largest radix can be, in that many passes.
local function least_largest_radix(n, passes)
  local least = n == 1 and 1 or math.huge
  for radix = 2, passes > 0 and LARGEST_RADIX or 0 do
    least = n % radix == 0 and min(least, max(radix, least_largest_radix(n // radix, passes - 1))) or least
  end
  return least
end

local known_limits = {}

-- A plan with a pass to spare must keep its radices below this, or it saves no registers.
local function spare_pass_limit(n)
  known_limits[n] = known_limits[n] or least_largest_radix(n, fewest_passes(n))
  return known_limits[n]
end

-- Those that give each thread whole butterflies in some pass, and at most 40 points.
local function thread_counts(p)
  local values, points = {}, points_of(p)
  for threads = ceil_div(points, 40), min(points // 2, 1024) do
    values[#values + 1] = points % threads == 0 and threads or nil
  end
  return values
end

-- Whether passes with this product can start a plan. After a radix of 1, which is no pass, none follows.
local function is_start_of_plan(p, product, last_radix)
  return points_of(p) % product == 0 and (last_radix > 1 or product == points_of(p))
end

-- The last pass's radix.
local function last_of(radix, next_radix, ...)
  return (next_radix or 1) == 1 and radix or last_of(next_radix, ...)
end

-- The most points that a thread holds in a pass, and the share of threads' time that is work.
local function load_of(p, threads, store, ...)
  local most, held, passes, all = 0, 0, 0, { ... }
  for i, radix in ipairs(all) do
    local group = store == "registers" and (all[i + 1] or 1) == 1 and 2 * radix or radix
    local points = radix > 1 and ceil_div(points_of(p) // group, threads) * group or 0
    most, held, passes = max(most, points), held + points, passes + (radix > 1 and 1 or 0)
  end
  return most, passes * points_of(p) / (threads * held)
end

local function resident_blocks(c, most_points, shared_bytes, gpu)
  local registers = round_up(({ 4, 3, 2, 2 })[c.occupancy] * most_points + ({ 32, 20, 22, 14 })[c.occupancy], 8)
  local threads = min(gpu.registers_per_multiprocessor // registers, gpu.max_threads_per_multiprocessor)
  local by_threads = threads // round_up(c.threads * c.frames, 32)
  return max(1, min(by_threads, gpu.shared_per_multiprocessor // (shared_bytes + 1024), 16))
end

-- No layout of the exchange takes more.
local function exchange_bound(frames, p)
  return 8 * frames * (points_of(p) + points_of(p) // 4 + banks.slack + 1)
end

-- Gives each pass its stride and gap, and returns the exchange's bytes. It is too slow to do for every estimate.
local function lay_out(c, is_read_across_frames)
  local bytes = 0
  for _, pass in ipairs(c.passes) do
    local layout = c.lanes == "frames" and { stride = c.points | 1, gap = 0 }
      or banks.layout_of(c.points, c.threads, pass.span, pass.radix, is_read_across_frames)
    pass.stride, pass.gap = layout.stride, layout.gap
    bytes = max(bytes, 8 * c.frames * layout.stride)
  end
  return bytes
end

-- The twiddles, and then the roots for tangling and untangling.
local function table_of(c, p)
  local values = fft.twiddles(c.passes)
  for k = 0, p.nfft % 2 == 0 and c.points or 0 do
    fft.add_root(values, k, p.nfft)
  end
  return constants("f32", values)
end

-- These three add what every such family has to its own.
local function params(own)
  local all = {
    { "radix1", radices(2) }, -- of each pass; 1 is no pass
    { "radix2", radices(1) },
    { "radix3", radices(1) },
    { "radix4", radices(1) },
    { "radix5", radices(1) },
    { "threads", thread_counts }, -- for each frame
    { "lanes", { "points", "frames" } }, -- what a warp's neighbouring lanes take
  }
  return table.move(own, 1, #own, #all + 1, all)
end

local function constraints(own)
  own["the radices multiply to the number of points"] = function(radix1, radix2, radix3, radix4, radix5, p)
    return radix1 * radix2 * radix3 * radix4 * radix5 == points_of(p)
  end
  own["the first two divide it"] = function(radix1, radix2, p)
    return is_start_of_plan(p, radix1 * radix2, radix2)
  end
  own["the first three divide it"] = function(radix1, radix2, radix3, p)
    return is_start_of_plan(p, radix1 * radix2 * radix3, radix3)
  end
  own["the first four divide it"] = function(radix1, radix2, radix3, radix4, p)
    return is_start_of_plan(p, radix1 * radix2 * radix3 * radix4, radix4)
  end
  own["the block fits the GPU"] = function(threads, frames, gpu)
    return threads * frames <= gpu.max_threads_per_block
  end
  return own
end

local function preferences(own)
  own["there is at most one pass to spare"] = function(radix3, radix4, radix5, p)
    return ({ radix3, radix4, radix5, 1, 1 })[fewest_passes(points_of(p))] == 1
  end
  own["a spare pass makes the radices smaller"] = function(radix1, radix2, radix3, radix4, radix5, p)
    return ({ radix2, radix3, radix4, radix5, 1, 1 })[fewest_passes(points_of(p))] == 1
      or max(radix1, radix2, radix3, radix4, radix5) < spare_pass_limit(points_of(p))
  end
  own["threads are mostly busy"] = function(radix1, radix2, radix3, radix4, radix5, threads, store, p)
    local most, busy = load_of(p, threads, store, radix1, radix2, radix3, radix4, radix5)
    return most <= 50 and busy > 0.75
  end
  own["a block has 1 to 8 well-filled warps, unless a frame or a mel bank needs more"] = function(threads, frames, p)
    local block, most = threads * frames, (p.mels > 0 or p.layout ~= "frame_major") and 512 or 256
    return frames == 1 and threads > 64 or block <= most and block >= 0.78 * round_up(block, 32)
  end
  own["lanes cross frames where the output does"] = function(lanes, p)
    return lanes == "points" or p.mels > 0 or p.layout ~= "frame_major"
  end
  own["the registers hold a thread's points with room to spare"] = function(
    radix1, radix2, radix3, radix4, radix5, threads, lanes, store, occupancy, p)
    local most = load_of(p, threads, store, radix1, radix2, radix3, radix4, radix5)
    return occupancy <= ((most <= 16 or lanes == "frames") and 3 or 2)
  end
  return own
end

local THREADS_TO_HIDE_LATENCY = 200
local BARRIER_SHARE = 0.5 -- of a lone block's time

-- A cost, from each point's trips through the L1 cache. Those are what bind after memory itself.
local function estimate(c, trips)
  local stalling = 1 + THREADS_TO_HIDE_LATENCY / (c.block * c.resident) + BARRIER_SHARE / c.resident
  return trips / c.busy * round_up(c.block, 32) / c.block * stalling
end

return {
  points_of = points_of, last_of = last_of, load_of = load_of, resident_blocks = resident_blocks,
  exchange_bound = exchange_bound, lay_out = lay_out, table_of = table_of,
  params = params, constraints = constraints, preferences = preferences, estimate = estimate,
  FRAMES = { 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128 },
  TRIPS = { load_and_store = 4, scattered = 8, exchange = 2, twiddles = { table = 1, products = 0.5 } },
}
