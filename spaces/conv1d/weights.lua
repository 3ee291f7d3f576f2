-- What the families for the weights' gradient share. It mirrors templates/conv1d/weights.cuh.
local common = include("common.lua")
local product = include("../gemm/product.lua")

local weights = {}

local THREADS, BIAS_TERMS = 256, 16384 -- of a block that sums, and about how many elements of dy it takes
local SUMMING_CLOCKS, SUMMED_BYTES_PER_CLOCK = 4000, 16 -- of such a launch, and for one multiprocessor

local function side(p, buffer, channels, length, last)
  local strided = buffer == "x" and p.strided == 1
  local align = common.alignment(p, last and channels or largest(p.batch) * channels > 1 and length or 0)
  return {
    buffer = buffer, channels = channels, group = channels // p.groups, length = length, strided = strided,
    align = strided and min(align, p.align_x) or align, -- of a row, in bytes
  }
end

-- The problem as a narrow and a wide side. Returns nil for another direction.
function weights.view(p)
  if p.direction ~= "weight_grad" then
    return nil
  end
  local last = p.layout == "nlc" and (p.cin * p.cout > 1 or p.strided == 1)
  local x, dy = side(p, "x", p.cin, p.length, last), side(p, "dy", p.cout, p.outputs, last)
  local narrow, wide = p.transposed == 1 and x or dy, p.transposed == 1 and dy or x
  local dy_terms = 1.0 * largest(p.batch) * largest(p.outputs) * (last and min(p.cout, 32) or 1)
  return product.copy(p, {
    type = product.type_named(p.dtype), channels_last = last, narrow = narrow, wide = wide,
    rows = wide.group * p.taps, elements = narrow.channels * wide.group * p.taps,
    bias_splits = p.bias * math.ceil(min(dy_terms / BIAS_TERMS, 1024)),
    has_narrow_bias = p.bias == 1 and p.transposed == 0, -- the bias's gradient is the narrow side's sum
    x_row_stride = p.row_stride, x_batch_stride = largest(p.batch) > 1 and p.batch_stride or 0,
  })
end

-- Into how many parts to divide the sum, so that `wanted` workers have something to do. Without a
-- division there are `workers`, and the sum has `steps`.
function weights.splits(p, workers, wanted, steps)
  return max(1, min(wanted // workers, largest(steps), product.MOST_SCRATCH // 16 // p.elements))
end

-- Adds what the header reads to a family's own values. Those give `splits`, and `sums_bias` if the family's kernel
-- also makes the parts of the bias's gradient.
function weights.derive(own, p)
  return product.copy({
    interleave = 1, dealt = 1, has_partials = own.splits > 1, summing_threads = THREADS,
    slices = own.splits >= 16 and 8 or 1, sums_bias = false, bias_splits = own.sums_bias and own.splits or p.bias_splits,
  }, own)
end

-- An undivided sum can go straight to dw.
local function partial_elements(c, p)
  return c.has_partials and c.splits * p.elements or 0
end

function weights.workspace(c, p)
  return 4 * (partial_elements(c, p) + c.bias_splits * p.cout)
end

-- PROBLEM_PARAMETERS, where the partial sums start `offset` bytes into the workspace.
function weights.arguments(c, p, offset)
  return common.add_strides({
    p.narrow.buffer, p.wide.buffer, "dw", p.bias == 1 and "dbias" or u64(0),
    weights.workspace(c, p) > 0 and workspace(offset) or u64(0), i32(p.batch), i32(p.length),
  }, p)
end

-- Adds the launches that follow a family's own.
function weights.add_summing(steps, c, p, offset)
  local function add(entry, blocks)
    steps[#steps + 1] = blocks > 0 and {
      entry = entry, grid = blocks, block = THREADS, shared = 4 * THREADS, programmatic = c.overlap ~= "off",
      args = weights.arguments(c, p, offset),
    } or nil
  end
  add("sum_dy", c.sums_bias and 0 or c.bias_splits * (p.channels_last and ceil_div(p.cout, 32) or p.cout))
  add("sum_parts", (c.has_partials and ceil_div(p.elements, THREADS // c.slices) or 0) + p.bias * ceil_div(p.cout, 8))
  return steps
end

-- The family's kernel may take `more` arguments.
function weights.launch(c, p, more)
  local own = {
    entry = "weight_grad", grid = c.blocks, block = c.threads, shared = c.shared_bytes,
    programmatic = c.overlap ~= "off", args = common.append(weights.arguments(c, p, 0), more or {}),
  }
  return weights.add_summing({ own }, c, p, 0)
end

local function launch_clocks(bytes, gpu)
  return SUMMING_CLOCKS + bytes / (SUMMED_BYTES_PER_CLOCK * gpu.multiprocessors)
end

-- Of a second pass over dy, where there is one.
function weights.bias_clocks(c, p, gpu)
  local dy_bytes = 1.0 * largest(p.batch) * p.cout * largest(p.outputs) * p.type.bytes
  return p.bias == 1 and not c.sums_bias and launch_clocks(dy_bytes, gpu) or 0
end

-- Of all the launches that follow the family's own.
function weights.summing_clocks(c, p, gpu)
  return (c.has_partials and launch_clocks(8 * partial_elements(c, p), gpu) or 0) + weights.bias_clocks(c, p, gpu)
end

return weights
