-- One fused kernel, for an nfft whose factors are 2, 3, 5 and 7.
local banks = include("banks.lua")
local common = include("common.lua")
local fft = include("fft.lua")

local LARGEST_RADIX = 32

-- The cost model counts each point's trips through the L1 cache, which are what bind after memory itself.
local TRIPS = {
  load_and_store = 4, scattered = 8, exchange = 2, second_read = 1.5, mel_levels = 2, mel_weights = 8,
  twiddles = { table = 1, products = 0.5 },
}
local THREADS_TO_HIDE_LATENCY = 200
local BARRIER_SHARE = 0.5 -- of a lone block's time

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

local function shared_bound(frames, mel_frames, p)
  return 8 * frames * (points_of(p) + points_of(p) // 4 + banks.slack + 1) + common.level_bytes(frames, mel_frames, p)
end

local function resident_blocks(c, most_points, shared_bytes, gpu)
  local registers = round_up(({ 4, 3, 2, 2 })[c.occupancy] * most_points + ({ 32, 20, 22, 14 })[c.occupancy], 8)
  local threads = min(gpu.registers_per_multiprocessor // registers, gpu.max_threads_per_multiprocessor)
  local by_threads = threads // round_up(c.threads * c.frames, 32)
  return max(1, min(by_threads, gpu.shared_per_multiprocessor // (shared_bytes + 1024), 16))
end

-- Gives each pass its stride and gap, and returns the bytes of shared memory and where the mel
-- bank's levels start. It is too slow to do for every estimate.
local function lay_out(c, p)
  local staged = (c.frames - 1) * (p.hop // 2) + c.points -- and a point of padding for each hop
  local exchange = c.lanes == "frames" and 8 * (staged + staged // (p.hop // 2)) or 0
  for _, pass in ipairs(c.passes) do
    local layout = c.lanes == "frames" and { stride = c.points | 1, gap = 0 }
      or banks.layout_of(c.points, c.threads, pass.span, pass.radix, p.layout ~= "frame_major" or p.mels > 0)
    pass.stride, pass.gap = layout.stride, layout.gap
    exchange = max(exchange, 8 * c.frames * layout.stride)
  end
  -- Untangling in registers frees the exchange for the levels.
  local levels_offset = c.store == "registers" and 0 or round_up(exchange, 16)
  return max(exchange, levels_offset + common.level_bytes(c.frames, c.mel_frames, p)), levels_offset
end

return {
  name = "stockham",
  template = "../../templates/stft/stockham.cu",
  applies = function(p, gpu)
    return fft.is_smooth(p.nfft) and shared_bound(1, 1, p) <= gpu.max_shared_per_block
  end,

  params = {
    { "radix1", radices(2) }, -- of each pass; 1 is no pass
    { "radix2", radices(1) },
    { "radix3", radices(1) },
    { "radix4", radices(1) },
    { "radix5", radices(1) },
    { "threads", thread_counts }, -- for each frame
    { "lanes", { "points", "frames" } }, -- what a warp's neighbouring lanes take
    { "store", { "registers", "pairs", "run" } }, -- where the bins are untangled and stored from
    { "frames", { 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128 } }, -- for each block
    { "twiddles", { "table", "products" } },
    { "occupancy", { 1, 2, 3, 4 } }, -- how hard the compiler is pressed to save registers
    { "mel_frames", common.mel_frames },
  },

  constraints = {
    ["the radices multiply to the number of points"] = function(radix1, radix2, radix3, radix4, radix5, p)
      return radix1 * radix2 * radix3 * radix4 * radix5 == points_of(p)
    end,
    ["the first two divide it"] = function(radix1, radix2, p)
      return is_start_of_plan(p, radix1 * radix2, radix2)
    end,
    ["the first three divide it"] = function(radix1, radix2, radix3, p)
      return is_start_of_plan(p, radix1 * radix2 * radix3, radix3)
    end,
    ["the first four divide it"] = function(radix1, radix2, radix3, radix4, p)
      return is_start_of_plan(p, radix1 * radix2 * radix3 * radix4, radix4)
    end,
    ["lanes across frames need whole points, and frames that touch"] = function(lanes, p)
      return lanes == "points" or p.nfft % 2 == 0 and p.hop % 2 == 0 and p.hop >= 8 and p.hop <= p.nfft
    end,
    ["the block fits the GPU"] = function(threads, frames, gpu)
      return threads * frames <= gpu.max_threads_per_block
    end,
    ["shared memory fits"] = function(frames, p, gpu)
      return shared_bound(frames, frames % 4 == 0 and 4 or 2 - frames % 2, p) <= gpu.max_shared_per_block
    end,
    ["only pairs of bins can be stored as pairs"] = function(store, p)
      return store == "run" or p.nfft % 2 == 0
    end,
    ["the last pass's butterflies pair off"] = function(radix1, radix2, radix3, radix4, radix5, store, p)
      return store ~= "registers" or points_of(p) // last_of(radix1, radix2, radix3, radix4, radix5) % 2 == 0
    end,
    ["mel_frames divides frames"] = common.mel_frames_divide,
  },

  preferences = {
    ["there is at most one pass to spare"] = function(radix3, radix4, radix5, p)
      return ({ radix3, radix4, radix5, 1, 1 })[fewest_passes(points_of(p))] == 1
    end,
    ["threads are mostly busy"] = function(radix1, radix2, radix3, radix4, radix5, threads, store, p)
      local most, busy = load_of(p, threads, store, radix1, radix2, radix3, radix4, radix5)
      return most <= 50 and busy > 0.75
    end,
    ["a block has 1 to 8 well-filled warps, unless a frame or a mel bank needs more"] = function(threads, frames, p)
      local block, most = threads * frames, (p.mels > 0 or p.layout ~= "frame_major") and 512 or 256
      return frames == 1 and threads > 64 or block <= most and block >= 0.78 * round_up(block, 32)
    end,
    ["lanes cross frames where the output does"] = function(lanes, p)
      return lanes == "points" or p.mels > 0 or p.layout ~= "frame_major"
    end,
    ["lanes across frames have 16 or 32 of them, and untangle in registers"] = function(lanes, store, frames)
      return lanes == "points" or store == "registers" and (frames == 16 or frames == 32)
    end,
    ["the registers hold a thread's points with room to spare"] = function(
      radix1, radix2, radix3, radix4, radix5, threads, lanes, store, occupancy, p)
      local most = load_of(p, threads, store, radix1, radix2, radix3, radix4, radix5)
      return occupancy <= ((most <= 16 or lanes == "frames") and 3 or 2)
    end,
    ["a mel bank takes its bins in pairs"] = function(store, p)
      return store ~= "run" or p.mels == 0 or p.nfft % 2 == 1
    end,
  },

  derive = function(c, p, gpu)
    local passes, turns = fft.passes({ c.radix1, c.radix2, c.radix3, c.radix4, c.radix5 })
    local most, busy = load_of(p, c.threads, c.store, c.radix1, c.radix2, c.radix3, c.radix4, c.radix5)
    local levels = c.store == "registers" and 0 or common.level_bytes(c.frames, c.mel_frames, p)
    return common.derive({
      points = points_of(p),
      block = c.threads * c.frames,
      passes = passes,
      turns = turns, -- where the roots for untangling start in the table
      busy = busy,
      one_signal = c.lanes == "frames",
      lay_out = lay_out,
      resident = resident_blocks(c, most, 9 * c.frames * points_of(p) + levels, gpu),
    }, c, p)
  end,

  estimate = function(c, p)
    local scattered = c.lanes == "frames" and 0 or TRIPS.scattered / min(c.threads, 16)
    local storing = c.store == "run" and TRIPS.second_read or c.store == "pairs" and 0
      or (p.mels > 0 and 0 or 2 * scattered) - TRIPS.exchange
    local mel = p.mels > 0 and TRIPS.mel_levels / c.mel_frames + TRIPS.mel_weights / c.frames or 0
    local trips = TRIPS.load_and_store + scattered + storing + mel
      + #c.passes * (TRIPS.exchange + TRIPS.twiddles[c.twiddles])
    local stalling = 1 + THREADS_TO_HIDE_LATENCY / (c.block * c.resident) + BARRIER_SHARE / c.resident
    return trips / c.busy * round_up(c.block, 32) / c.block * stalling
  end,

  launch = function(c, p)
    local table = fft.twiddles(c.passes)
    for k = 0, p.nfft % 2 == 0 and c.points or 0 do
      fft.add_root(table, k, p.nfft)
    end
    return {
      {
        entry = "stft",
        grid = { c.groups },
        block = { c.block },
        shared = lay_out(c, p),
        args = common.arguments(p, constants("f32", table)),
      },
    }
  end,
}
