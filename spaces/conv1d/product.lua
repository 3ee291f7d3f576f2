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

-- A layer with phases as a plain one, with a filter for each output channel and phase. Zeros fill up short phases.
-- Its result has the phases as rows, which only templates/gemm/wgmma_interleaving_store.cuh can store.
local function without_phases(conv)
  if 16 % conv.phases > 0 or conv.dilation > 1 or conv.channels_last or conv.residual then
    return nil
  end
  local taps, shift = ceil_div(conv.taps, conv.phases), conv.pad_left % conv.phases
  return product.copy(conv, {
    taps = taps, span = taps,
    pad_left = taps - 1 - conv.pad_left // conv.phases, outputs = ceil_div(conv.outputs + shift, conv.phases),
  }), product.copy(output_matrix(conv), {
    ways = conv.phases, full_ways = (conv.taps - 1) % conv.phases + 1, shift = shift, align = conv.type.bytes,
  })
end

-- A step of k takes `step_bytes` at the least, and must not straddle taps that lie apart. With
-- `uses_tma`, TMA reads the operands. Returns nil if tensor cores cannot help.
return function(problem, step_bytes, uses_tma)
  local conv, output = common.view(problem), nil
  if conv and conv.phases > 1 and uses_tma then
    conv, output = without_phases(conv)
  end
  if not conv or conv.phases > 1 and not output then
    return nil
  end
  local bytes, last = conv.type.bytes, conv.channels_last
  local filters, group_filters = conv.cout * conv.phases, conv.group_cout * conv.phases
  local in_place = uses_tma and last and conv.x_row_align == 16 and conv.group_cin * bytes % 16 == 0
    and conv.group_cin * bytes >= step_bytes and conv.stride <= 4
  local tap_channels = round_up(conv.group_cin, ((in_place or conv.dilation > 1) and step_bytes or 16) // bytes)
  local padded = (conv.outputs - 1) * conv.stride + conv.span
  local copied = in_place and 0 or 1.0 * largest(conv.batch) * conv.groups * largest(padded)
  if conv.group_cout == 1 or max(conv.span, conv.stride) * tap_channels >= 1 << 30
    or (copied + 1.0 * filters * conv.taps) * tap_channels * bytes > product.MOST_SCRATCH then
    return nil
  end

  local p = product.new({
    entry = "conv1d", own_addressing = true, rank = 4, convolution = conv, in_place = in_place, dtype = conv.dtype,
    tap_channels = tap_channels, batch = conv.batch * conv.groups, k = conv.taps * tap_channels,
    c = output or output_matrix(conv),
    m = last and conv.outputs or group_filters, n = last and group_filters or conv.outputs,
    bias = not conv.bias and "none" or last and "column" or "row", activation = conv.activation,
    residual = conv.residual, beta = conv.activation == "leaky_relu" and conv.slope or 0,
  })
  local weights = {
    scratch = product.reserve(p, filters * p.k * bytes), type = conv.type, k_major = true, align = 16,
    leading = p.k, batch_stride = group_filters * p.k,
    tensor = stacked(conv, p.k, group_filters, p.k, group_filters * p.k, 0, 1),
  }
  local signal = in_place and signal_in_place(conv) or signal_copy(p, conv, padded)
  p.a, p.b = last and signal or weights, last and weights or signal

  function p.first_steps(c)
    local weight_blocks = ceil_div(filters * p.k * bytes // 16, 256)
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
