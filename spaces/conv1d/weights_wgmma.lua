-- The weights' gradient of dense and grouped layers with channels first, on wgmma.
local common = include("common.lua")
local gemm = include("../gemm/common.lua")
local staging = include("staging.lua")
local weights = include("weights.lua")

local CLOCKS = { per_step = 60, per_piece = 1 / 4, per_sum = 1 / 8 }

-- A side is read in runs of four positions, or of a whole vector where it is aligned for that.
local function view(problem)
  local p = weights.view(problem)
  for _, side in ipairs(p and { p.narrow, p.wide } or {}) do
    local function suits(run)
      return side.align >= run * p.type.bytes and divides(run, side.length)
    end
    side.run = suits(common.per_vector(p)) and common.per_vector(p) or 4
    side.aligned = suits(side.run)
  end
  return p
end

-- Eight channels at one tap are gathered from different banks.
local function interleave(p)
  return common.gcd(p.wide.group, 8)
end

-- The wide channels that a tile's rows can belong to.
local function lines(tile_m, p)
  local set = interleave(p) * p.taps
  return min(p.wide.group, ceil_div(tile_m + set - common.gcd(tile_m, set), set) * interleave(p))
end

local function skew(p)
  return p.wide.aligned and -p.pad_left % p.wide.run or 0
end

local function halo(words, p)
  return round_up(skew(p) + (words - 1) * p.stride + p.span, p.wide.run)
end

local function shared_bytes(tile_m, tile_n, words, stages, p)
  return stages * (4 * words * (tile_n + 1) + 4 * lines(tile_m, p) * (halo(words, p) | 4) + staging.BARRIER_BYTES)
end

local function slices_in_flight(strips)
  return strips <= 2 and 2 or 1
end

local function registers(consumers, strips, tile_n, loaders, resident, gpu)
  local held = strips * (tile_n // 2 + 2 + 8 * slices_in_flight(strips)) - 12 -- its epilogue needs few
  return staging.registers(held, tile_n, consumers, loaders, resident, gpu)
end

local function tiles(tile_m, tile_n, p)
  return p.groups * ceil_div(p.rows, tile_m) * ceil_div(p.narrow.group, tile_n)
end

return {
  name = "weights_wgmma",
  template = "../../templates/conv1d/weights_wgmma.cu",
  view = view,
  applies = function(p, gpu)
    return staging.applies(p, gpu) and not p.channels_last and p.narrow.group > 1 and p.elements < 1 << 31
      and largest(p.batch) * largest(p.narrow.length) < 1 << 35
  end,

  params = {
    { "consumers", { 1, 2, 3 } }, -- warpgroups that multiply
    { "strips", { 1, 2, 3, 4 } }, -- of 64 taps of wide channels, for each of them
    { "tile_n", { 8, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256 } }, -- narrow channels
    { "loaders", { 1, 2 } }, -- warpgroups that load
    { "resident", { 1, 2 } }, -- blocks on a multiprocessor
    { "words", { 32, 64, 128, 256 } }, -- of k, in a step
    { "stages", { 2, 3, 4 } },
    { "prefetch", { false, true } }, -- the next step, into the L2 cache
    { "waves", { 1, 2, 3 } }, -- of blocks, if the sum is long enough
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the accumulators fit the registers"] = function(consumers, strips, tile_n, loaders, resident, gpu)
      return registers(consumers, strips, tile_n, loaders, resident, gpu) ~= nil
    end,
    ["shared memory fits"] = function(consumers, strips, tile_n, resident, words, stages, p, gpu)
      return staging.shared_fits(shared_bytes(64 * consumers * strips, tile_n, words, stages, p), resident, gpu)
    end,
  },

  preferences = {
    ["few of a tile's rows are wasted"] = function(consumers, strips, p)
      local tile_m = 64 * consumers * strips
      return round_up(p.rows, tile_m) <= max(round_up(p.rows, 64), p.rows * 5 // 4) and 2 * tile_m >= min(p.rows, 256)
    end,
    ["few of a tile's columns are wasted"] = function(tile_n, p)
      local all = p.narrow.group
      return round_up(all, tile_n) <= max(round_up(all, 16), all * 5 // 4) and tile_n >= min(all, 64) * 3 // 4
    end,
    ["a step is less than twice a signal"] = function(words, p)
      return words == 32 or 2 * words // p.type.bytes < largest(p.narrow.length)
    end,
  },

  derive = function(c, p, gpu)
    local tile_m, per_word = 64 * c.consumers * c.strips, 4 // p.type.bytes
    local loader, consumer = registers(c.consumers, c.strips, c.tile_n, c.loaders, c.resident, gpu)
    local all, steps = tiles(tile_m, c.tile_n, p), p.batch * ceil_div(p.narrow.length, c.words * per_word)
    local splits = weights.splits(p, all, c.waves * c.resident * gpu.multiprocessors, steps)

    -- The loader warps are divided as the sides' registers are.
    local narrow, wide = c.tile_n * c.words // p.narrow.run, lines(tile_m, p) * halo(c.words, p) // p.wide.run
    local of_narrow = per_word * staging.run_registers(p.narrow.run, p.narrow.aligned, p)
    local of_wide = per_word * staging.run_registers(p.wide.run, p.wide.aligned, p)
    local warps, share = 4 * c.loaders, narrow * of_narrow / (narrow * of_narrow + wide * of_wide)
    local narrow_warps = max(1, min(warps - 1, math.floor(warps * share + 0.5)))
    local narrow_in_flight, narrow_rounds = staging.in_flight(narrow, 32 * narrow_warps, of_narrow, loader)
    local wide_in_flight, wide_rounds = staging.in_flight(wide, 32 * (warps - narrow_warps), of_wide, loader)
    return weights.derive({
      threads = 128 * (c.consumers + c.loaders), loader_registers = loader, consumer_registers = consumer,
      interleave = interleave(p), lines = lines(tile_m, p), skew = skew(p), halo = halo(c.words, p),
      pitch = halo(c.words, p) | 4, slices_in_flight = slices_in_flight(c.strips),
      narrow_warps = narrow_warps, narrow_in_flight = narrow_in_flight, wide_in_flight = wide_in_flight,
      pieces = narrow + wide, rounds = max(narrow_rounds, wide_rounds),
      shared_bytes = shared_bytes(tile_m, c.tile_n, c.words, c.stages, p),
      steps = ceil_div(largest(steps), splits), splits = splits, blocks = all * splits,
      -- That takes a spare row, and in tf32 it would round the terms.
      sums_bias = p.has_narrow_bias and p.type.bytes == 2 and not divides(tile_m, p.rows),
    }, p)
  end,

  estimate = function(c, p, gpu)
    local strips = c.consumers * c.strips
    local multiplying = CLOCKS.per_step + strips * c.words // 8 * staging.instruction_clocks(c.tile_n)
    local loading = staging.waiting_clocks(c) + CLOCKS.per_piece * c.pieces
    local from_l2 = 4 * (c.tile_n * c.words + c.lines * c.halo) / staging.L2_BYTES_PER_CLOCK
    local block = c.steps * max(multiplying, loading, from_l2) + loading + CLOCKS.per_sum * 64 * strips * c.tile_n
    return gemm.LAUNCH_CLOCKS + ceil_div(c.blocks, gpu.multiprocessors) * block + weights.summing_clocks(c, p, gpu)
  end,

  workspace = weights.workspace,
  launch = weights.launch,
}
