-- The weights' gradient of wide layers on GEMM's wgmma family, in either layout.
local common = include("common.lua")
local product = include("../gemm/product.lua")
local weights = include("weights.lua")
local wgmma = include("../gemm/wgmma.lua")

local STEP_BYTES, LEAST_CHANNELS, MOST_STRIDE = 128, 8, 4 -- the last is of a side that TMA steps through
local SPLITS = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 14, 16, 18, 22, 26, 33, 44, 66, 132 }

local function strides(layer, side)
  return side.strided and layer.x_row_stride or layer.channels_last and side.channels or side.length,
    side.strided and layer.x_batch_stride or side.channels * side.length
end

-- A side as an operand that TMA reads where it lies, or nil if it cannot. `shifts` is what divides every tap's offset.
local function in_place(layer, side, stride, shifts)
  local unit, row, signal = common.per_vector(layer), strides(layer, side)
  local operand = { buffer = side.buffer, type = layer.type, align = 16, batch_stride = 0 }
  if side.align == 16 and not layer.channels_last and stride == 1 and shifts % unit == 0 then
    operand.k_major = true
    operand.tensor = common.stacked(layer, side.length, side.group, row, side.group * row, signal, layer.batch)
  elseif side.align == 16 and layer.channels_last and stride <= MOST_STRIDE and side.group % unit == 0 then
    local whole = common.stacked(layer, side.group, side.length, row, side.group, signal, layer.batch)
    operand.k_major = false
    function operand.tensor(box)
      return product.copy(whole({ box[1], box[2] * stride }), { step = { 1, stride } })
    end
  end
  return operand.tensor and operand
end

-- Row i of the copy has the `span` positions from i * stride on.
local function copied(p, layer, side, stride, span)
  local pitch, rows = round_up(side.group, common.per_vector(layer)), (layer.narrow.length - 1) * stride + span
  local matrices, each = layer.batch * layer.groups, rows * pitch
  if max(span, stride) * pitch >= 1 << 30
    or 1.0 * largest(matrices) * largest(rows) * pitch * layer.type.bytes > product.MOST_SCRATCH // 2 then
    return nil
  end
  return {
    scratch = product.reserve(p, matrices * each * layer.type.bytes), type = layer.type, k_major = false, align = 16,
    batch_stride = 0, pitch = pitch,
    blocks = matrices * ceil_div(rows, product.REPACK_TILE) * ceil_div(pitch, product.REPACK_TILE),
    tensor = common.stacked(layer, span * pitch, layer.narrow.length, stride * pitch, each, layer.groups * each,
      layer.batch),
  }
end

local function view(problem)
  local layer = weights.view(problem)
  if not layer or layer.dtype == "f32" or min(layer.narrow.group, layer.wide.group) < LEAST_CHANNELS
    or layer.elements > product.MOST_SCRATCH // 16 then
    return nil
  end
  local positions = round_up(layer.narrow.length, STEP_BYTES // layer.type.bytes)
  if 1.0 * largest(layer.batch) * largest(positions) >= 2 ^ 31 then
    return nil
  end
  local p = product.new({
    entry = "weight_grad", own_addressing = true, rank = 4, convolution = layer, dtype = layer.dtype,
    m = layer.narrow.group, n = layer.wide.group, k = layer.batch * positions, batch = layer.groups * layer.taps,
    positions = positions,
  })
  local shifts = layer.pad_left | (layer.taps > 1 and layer.dilation or 0)
  p.a = in_place(layer, layer.narrow, 1, 0) or copied(p, layer, layer.narrow, 1, 1)
  p.b = in_place(layer, layer.wide, layer.stride, shifts) or copied(p, layer, layer.wide, layer.stride, layer.span)
  if not p.a or not p.b or layer.type.bytes ~= 2 and not (p.a.k_major and p.b.k_major) then
    return nil -- tensor cores read only 16-bit operands transposed
  end
  p.a.leading, p.b.leading = layer.narrow.length, positions
  p.c = {
    scratch = p.scratch, type = types.f32, align = 4 * common.gcd(p.n, 4), leading = layer.rows, batch_stride = 0,
    is_partial = true, -- a later kernel adds it up
  }

  function p.first_steps(c)
    local args, blocks = weights.arguments(c, layer, p.scratch), (p.a.blocks or 0) + (p.b.blocks or 0)
    for _, operand in ipairs({ p.a, p.b }) do
      args[#args + 1] = operand.pitch and product.address(c, operand) or u64(0)
    end
    args[#args + 1] = u32(p.a.blocks or 0)
    return { largest(blocks) > 0 and product.repack_step(c, p, "repack", blocks, args) or nil }
  end
  return p
end

local function params()
  local own = { split_k = SPLITS, stream_k = { 0 }, combine = { "later" }, staging = { 0 }, warm_steps = { 0 } }
  local all = {}
  for i, param in ipairs(wgmma.params) do
    all[i] = { param[1], own[param[1]] or param[2] }
  end
  return all
end

return product.copy(wgmma, {
  name = "weights_product",
  template = "../../templates/conv1d/weights_product.cu",
  view = view,
  params = params(),
  constraints = product.copy(wgmma.constraints, {
    ["the partial sums fit the workspace"] = function(split_k, p)
      return split_k * p.convolution.elements <= product.MOST_SCRATCH // 16
    end,
  }),

  derive = function(c, p, gpu)
    local summing = weights.derive({ splits = c.split_k, has_partials = true, interleave = p.n }, p.convolution)
    return product.copy(wgmma.derive(c, p, gpu), summing)
  end,

  estimate = function(c, p, gpu)
    return wgmma.estimate(c, p, gpu) + weights.bias_clocks(c, p.convolution, gpu)
  end,

  workspace = function(c, p)
    return p.scratch + weights.workspace(c, p.convolution)
  end,

  launch = function(c, p)
    return weights.add_summing(wgmma.launch(c, p), c, p.convolution, p.scratch)
  end,
})
