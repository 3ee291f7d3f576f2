-- Poses a convolution as a product for GEMM's tensor-core families. See templates/conv1d/product.cuh.
local common = include("common.lua")
local product = include("../gemm/product.lua")

local stacked = common.stacked

local function output_matrix(conv)
  local each, all = conv.group_cout * conv.outputs, conv.cout * conv.outputs
  local c = { buffer = conv.output, type = conv.type, align = conv.y_group_align, batch_stride = each }
  c.leading = conv.channels_last and conv.cout or conv.outputs
  c.tensor = conv.channels_last
      and stacked(conv, conv.group_cout, conv.outputs, c.leading, conv.group_cout, all, conv.batch)
    or stacked(conv, conv.outputs, conv.group_cout, c.leading, each, all, conv.batch)
  return c
end

local function signal_in_place(conv)
  local whole = stacked(conv, conv.group_cin, conv.length, conv.x_row_stride, conv.group_cin,
    conv.x_batch_stride, conv.batch)
  return {
    buffer = conv.input, type = conv.type, k_major = true, align = 16, leading = 0, batch_stride = 0,
    tensor = function(box)
      return product.copy(whole({ box[1], box[2] * conv.stride }), { step = { 1, conv.stride } })
    end,
  }
end

local function signal_copy(p, conv, padded)
  local each, leading = padded * p.tap_channels, conv.stride * p.tap_channels
  return {
    scratch = product.reserve(p, p.batch * each * conv.type.bytes), type = conv.type, k_major = true, align = 16,
    leading = leading, batch_stride = each,
    tensor = stacked(conv, conv.span * p.tap_channels, conv.outputs, leading, each, conv.groups * each, conv.batch),
  }
end

-- A step of k takes `step_bytes` at the least, and must not straddle taps that lie apart. With
-- `uses_tma`, TMA reads the operands. Returns nil if tensor cores cannot help.
return function(problem, step_bytes, uses_tma)
  local conv = common.view(problem)
  if not conv or conv.phases > 1 then
    return nil
  end
  local bytes, last = conv.type.bytes, conv.channels_last
  local in_place = uses_tma and last and conv.x_row_align == 16 and conv.group_cin * bytes % 16 == 0
    and conv.group_cin * bytes >= step_bytes and conv.stride <= 4
  local tap_channels = round_up(conv.group_cin, ((in_place or conv.dilation > 1) and step_bytes or 16) // bytes)
  local padded = (conv.outputs - 1) * conv.stride + conv.span
  local copied = in_place and 0 or 1.0 * largest(conv.batch) * conv.groups * largest(padded)
  if conv.group_cout == 1 or max(conv.span, conv.stride) * tap_channels >= 1 << 30
    or (copied + 1.0 * conv.cout * conv.taps) * tap_channels * bytes > product.MOST_SCRATCH then
    return nil
  end

  local p = product.new({
    entry = "conv1d", own_addressing = true, rank = 4, convolution = conv, in_place = in_place, dtype = conv.dtype,
    tap_channels = tap_channels, batch = conv.batch * conv.groups, k = conv.taps * tap_channels,
    c = output_matrix(conv), m = last and conv.outputs or conv.group_cout, n = last and conv.group_cout or conv.outputs,
    bias = not conv.bias and "none" or last and "column" or "row", activation = conv.activation,
    residual = conv.residual, beta = conv.activation == "leaky_relu" and conv.slope or 0,
  })
  local weights = {
    scratch = product.reserve(p, conv.cout * p.k * bytes), type = conv.type, k_major = true, align = 16,
    leading = p.k, batch_stride = conv.group_cout * p.k,
    tensor = stacked(conv, p.k, conv.group_cout, p.k, conv.group_cout * p.k, 0, 1),
  }
  local signal = in_place and signal_in_place(conv) or signal_copy(p, conv, padded)
  p.a, p.b = last and signal or weights, last and weights or signal

  function p.first_steps(c)
    local weight_blocks = ceil_div(conv.cout * p.k * bytes // 16, 256)
    local tiles = p.batch * ceil_div(padded, product.REPACK_TILE) * ceil_div(tap_channels, product.REPACK_TILE)
    return {
      product.repack_step(c, p, "repack", weight_blocks + (in_place and 0 or tiles), common.add_strides({
        "w", product.address(c, weights), u32(weight_blocks),
        conv.input, product.address(c, signal), i32(conv.length), i32(padded),
      }, conv)),
    }
  end
  return p
end
