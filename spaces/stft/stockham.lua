-- One fused kernel, for an nfft whose factors are 2, 3, 5 and 7.
local common = include("common.lua")
local fft = include("fft.lua")
local radices = include("radices.lua")

local points_of, TRIPS = radices.points_of, radices.TRIPS
local OWN_TRIPS = { second_read = 1.5, mel_levels = 2, mel_weights = 8 }
local UNPREFETCHED_COST = 1.05

local function shared_bound(frames, mel_frames, p)
  return radices.exchange_bound(frames, p) + common.level_bytes(frames, mel_frames, p)
end

-- Returns the bytes of shared memory, and where the mel bank's levels start.
local function lay_out(c, p)
  local staged = (c.frames - 1) * (p.hop // 2) + c.points -- and a point of padding for each hop
  local exchange = max(c.lanes == "frames" and 8 * (staged + staged // (p.hop // 2)) or 0,
    radices.lay_out(c, p.layout ~= "frame_major" or p.mels > 0))
  -- Untangling in registers frees the exchange for the levels.
  local levels_offset = c.store == "registers" and 0 or round_up(exchange, 16)
  return max(exchange, levels_offset + common.level_bytes(c.frames, c.mel_frames, p)), levels_offset
end

local function prefetches(p, gpu)
  return gpu.capability >= 90 and p.hop <= p.nfft and { false, true } or { false }
end

return {
  name = "stockham",
  template = "../../templates/stft/stockham.cu",
  applies = function(p, gpu)
    return not common.writes_signal(p) and fft.is_smooth(p.nfft) and shared_bound(1, 1, p) <= gpu.max_shared_per_block
  end,

  params = radices.params({
    { "store", { "registers", "pairs", "run" } }, -- where the bins are untangled and stored from
    { "frames", radices.FRAMES }, -- for each block
    { "twiddles", { "table", "products" } },
    { "occupancy", { 1, 2, 3, 4 } }, -- how hard the compiler is pressed to save registers
    { "mel_frames", common.mel_frames },
    { "prefetch", prefetches }, -- whether a block asks the L2 cache for a later block's samples
  }),

  constraints = radices.constraints({
    ["lanes across frames need whole points, and frames that touch"] = function(lanes, p)
      return lanes == "points" or p.nfft % 2 == 0 and p.hop % 2 == 0 and p.hop >= 8 and p.hop <= p.nfft
    end,
    ["shared memory fits"] = function(frames, p, gpu)
      return shared_bound(frames, frames % 4 == 0 and 4 or 2 - frames % 2, p) <= gpu.max_shared_per_block
    end,
    ["only pairs of bins can be stored as pairs"] = function(store, p)
      return store == "run" or p.nfft % 2 == 0
    end,
    ["the last pass's butterflies pair off"] = function(radix1, radix2, radix3, radix4, radix5, store, p)
      return store ~= "registers" or points_of(p) // radices.last_of(radix1, radix2, radix3, radix4, radix5) % 2 == 0
    end,
    ["mel_frames divides frames"] = common.mel_frames_divide,
  }),

  preferences = radices.preferences({
    ["lanes across frames have 16 or 32 of them, and untangle in registers"] = function(lanes, store, frames)
      return lanes == "points" or store == "registers" and (frames == 16 or frames == 32)
    end,
    ["a mel bank takes its bins in pairs"] = function(store, p)
      return store ~= "run" or p.mels == 0 or p.nfft % 2 == 1
    end,
  }),

  derive = function(c, p, gpu)
    local passes, turns = fft.passes({ c.radix1, c.radix2, c.radix3, c.radix4, c.radix5 })
    local most, busy = radices.load_of(p, c.threads, c.store, c.radix1, c.radix2, c.radix3, c.radix4, c.radix5)
    local levels = c.store == "registers" and 0 or common.level_bytes(c.frames, c.mel_frames, p)
    return common.derive({
      points = points_of(p),
      block = c.threads * c.frames,
      passes = passes,
      turns = turns, -- where the roots for untangling start in the table
      busy = busy,
      one_signal = c.lanes == "frames",
      lay_out = lay_out,
      resident = radices.resident_blocks(c, most, 9 * c.frames * points_of(p) + levels, gpu),
    }, c, p)
  end,

  estimate = function(c, p)
    local scattered = c.lanes == "frames" and 0 or TRIPS.scattered / min(c.threads, 16)
    local storing = c.store == "run" and OWN_TRIPS.second_read or c.store == "pairs" and 0
      or (p.mels > 0 and 0 or 2 * scattered) - TRIPS.exchange
    local mel = p.mels > 0 and OWN_TRIPS.mel_levels / c.mel_frames + OWN_TRIPS.mel_weights / c.frames or 0
    local trips = TRIPS.load_and_store + scattered + storing + mel
      + #c.passes * (TRIPS.exchange + TRIPS.twiddles[c.twiddles])
    return radices.estimate(c, trips) * (c.prefetch and 1 or UNPREFETCHED_COST)
  end,

  workspace = common.workspace,

  launch = function(c, p)
    return common.launch(p, { grid = c.groups, block = c.block, shared = (lay_out(c, p)) }, radices.table_of(c, p))
  end,
}
