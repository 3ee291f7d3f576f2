-- What the families that sum over the batch and the positions share. It mirrors templates/conv1d/sums.cuh.
local common = include("common.lua")
local product = include("../gemm/product.lua")

local sums = { THREADS = 256 } -- of a block that sums

local STRIPE, READS = 64, 8 -- a block's channels if they are last, and a thread's reads in a step

-- One of the layer's signals. Its `align` is that of a row, in bytes.
function sums.side(p, buffer, channels, length)
  local strided, last = buffer == "x" and p.strided == 1, p.channels_last
  local align = common.alignment(p, last and channels or largest(p.batch) * channels > 1 and length or 0)
  return {
    buffer = buffer, channels = channels, group = channels // p.groups, length = length, strided = strided,
    align = strided and min(align, p.align_x) or align,
  }
end

-- The problem, with how dy is read for the bias's gradient.
function sums.view(p, channels_last)
  local type = product.type_named(p.dtype)
  local vector, stripe = common.alignment(p, channels_last and p.cout or p.outputs) // type.bytes,
    channels_last and STRIPE or 1
  return product.copy(p, {
    type = type, channels_last = channels_last, dy_vector = vector, bias_stripe = stripe, bias_reads = READS,
    bias_stripes = ceil_div(p.cout, stripe),
    bias_steps = largest(p.batch) * ceil_div(largest(p.outputs), sums.THREADS * vector // stripe * READS),
  })
end

-- Into how many parts to divide each channel's sum, for about so many blocks.
function sums.bias_splits(p, blocks)
  return ceil_div(p.bias_steps, ceil_div(p.bias_steps, max(1, blocks // p.bias_stripes)))
end

-- A family's own values, with those that the header reads about a block that sums.
function sums.derive(own, p)
  return product.copy({ summing_threads = sums.THREADS, summing_bytes = 4 * sums.THREADS * p.dy_vector }, own)
end

function sums.step(c, entry, blocks, args)
  return {
    entry = entry, grid = blocks, block = sums.THREADS, shared = c.summing_bytes, programmatic = c.overlap ~= "off",
    args = args,
  }
end

-- Of the launch that adds the bias's parts.
function sums.adding_blocks(p)
  return ceil_div(p.cout, sums.THREADS // 32)
end

return sums
