-- Long 16-bit filters of aligned rows, on mma.sync.
local common = include("common.lua")
local product = include("../gemm/product.lua")

local LEAST_TAPS, MOST_BLOCKS = 7, 5
local COST = { start = 60, per_band_block = 80, segment = 40, per_block = 24, epilogue = 60 } -- in instructions

-- Of 32 inputs, under 32 outputs.
local function blocks(p)
  return ceil_div(-p.pad_left % 8 + 31 + p.span, 32)
end

local function segments(repeats, p)
  return largest(p.batch) * ceil_div(p.outputs, 512 * repeats)
end

return {
  name = "toeplitz",
  template = "../../templates/conv1d/toeplitz.cu",
  view = common.view,
  applies = function(p, gpu)
    return common.filters_rows(p) and p.type.bytes == 2 and product.has_tensor_cores(p, gpu)
      and p.stride == 1 and p.taps >= LEAST_TAPS and blocks(p) <= MOST_BLOCKS
      and min(p.x_row_align, p.y_row_align) == 16 and divides(8, p.length) and divides(8, p.outputs)
      and segments(1, p) < 1 << 30
  end,

  params = {
    { "repeats", { 1, 2, 3, 4 } }, -- tiles of 512 outputs that a warp reads at once
    { "turns", powers_of_two(1, 64) }, -- and how many times it does so
    { "threads", { 64, 128, 256 } },
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the inputs fit the registers"] = function(repeats, p)
      return repeats * blocks(p) <= 16
    end,
    ["warps are counted in 31 bits"] = function(repeats, turns, p)
      return p.cout * ceil_div(segments(repeats, p), turns) < 1 << 31
    end,
  },

  preferences = {
    ["a segment is less than twice a row"] = function(repeats, p)
      return repeats == 1 or 256 * repeats < p.outputs
    end,
  },

  derive = function(c, p)
    local shares = ceil_div(segments(c.repeats, p), c.turns)
    return { shares = shares, shared_bytes = 0, blocks = ceil_div(p.cout * shares, c.threads // 32) }
  end,

  estimate = function(c, p, gpu)
    local segment = COST.segment + c.repeats * (COST.per_block * blocks(p) + COST.epilogue)
    return common.estimate(c, p, gpu, COST.start + COST.per_band_block * blocks(p) + c.turns * segment)
  end,

  launch = common.launch,
}
