-- From a spectrum to a signal, for an nfft whose factors are 2, 3, 5 and 7.
local common = include("common.lua")
local fft = include("fft.lua")
local radices = include("radices.lua")
local synthesis = include("synthesis.lua")

local TRIPS, TANGLING_TRIPS, CARRYING_TRIPS = radices.TRIPS, 2, 2

local function fits(frames, p, gpu)
  return radices.exchange_bound(frames, p) + synthesis.overlap_bytes(p) <= gpu.max_shared_per_block
end

local function lay_out(c)
  return radices.lay_out(c, false), 0
end

local function shared_of(c, p)
  return lay_out(c) + synthesis.overlap_bytes(p)
end

return {
  name = "stockham_inverse",
  template = "../../templates/stft/stockham_inverse.cu",
  applies = function(p, gpu)
    return common.writes_signal(p) and fft.is_smooth(p.nfft) and fits(1, p, gpu)
  end,

  params = radices.params({
    { "store", { "run" } }, -- the frames leave through shared memory
    { "frames", radices.FRAMES }, -- for each block, in a round
    { "twiddles", { "table", "products" } },
    { "occupancy", { 1, 2, 3, 4 } }, -- how hard the compiler is pressed to save registers
    { "waves", synthesis.waves },
    { "prefetch", { false, true } }, -- the next round's bins, into the L2 cache
  }),

  constraints = radices.constraints({
    ["shared memory fits"] = function(frames, p, gpu)
      return fits(frames, p, gpu)
    end,
    ["positions are counted in 31 bits"] = synthesis.counts_in_31_bits,
  }),

  preferences = radices.preferences({}),

  derive = function(c, p, gpu)
    local passes, turns = fft.passes({ c.radix1, c.radix2, c.radix3, c.radix4, c.radix5 })
    local most, busy = radices.load_of(p, c.threads, c.store, c.radix1, c.radix2, c.radix3, c.radix4, c.radix5)
    local points = radices.points_of(p)
    return synthesis.derive({
      points = points, block = c.threads * c.frames, passes = passes, turns = turns, busy = busy,
      lay_out = lay_out, shared_of = shared_of,
      resident = radices.resident_blocks(c, most, 9 * c.frames * points + synthesis.overlap_bytes(p), gpu),
    }, c, p, gpu)
  end,

  estimate = function(c, p, gpu)
    local together = (c.lanes == "frames") == (p.layout == "frame_major") and 1
      or c.lanes == "frames" and c.frames or c.threads
    local trips = TRIPS.load_and_store + TANGLING_TRIPS + 2 * TRIPS.scattered / min(together, 16)
      + CARRYING_TRIPS / c.frames + #c.passes * (TRIPS.exchange + TRIPS.twiddles[c.twiddles])
    return radices.estimate(c, trips) * synthesis.redundancy(c, p, gpu)
  end,

  workspace = synthesis.workspace,

  launch = function(c, p)
    return synthesis.launch(p, { grid = c.groups, block = c.block, shared = shared_of(c, p) }, radices.table_of(c, p))
  end,
}
