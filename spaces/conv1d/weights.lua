-- What the families for the weights' gradient share. It mirrors templates/conv1d/weights.cuh.
local common = include("common.lua")
local product = include("../gemm/product.lua")
local sums = include("sums.lua")

local weights = {}

local BIAS_BLOCKS = 512 -- of a second pass over dy
local SUMMING_CLOCKS, SUMMED_BYTES_PER_CLOCK = 4000, 16 -- of such a launch, and for one multiprocessor

-- The problem as a narrow and a wide side. Returns nil for another direction.
function weights.view(problem)
  if problem.direction ~= "weight_grad" then
    return nil
  end
  local p = sums.view(problem, problem.layout == "nlc" and (problem.cin * problem.cout > 1 or problem.strided == 1))
  local x, dy = sums.side(p, "x", p.cin, p.length), sums.side(p, "dy", p.cout, p.outputs)
  local narrow, wide = p.transposed == 1 and x or dy, p.transposed == 1 and dy or x
  return product.copy(p, {
    narrow = narrow, wide = wide, rows = wide.group * p.taps, elements = narrow.channels * wide.group * p.taps,
    bias_splits = p.bias * sums.bias_splits(p, BIAS_BLOCKS),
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
    interleave = 1, dealt = 1, has_partials = own.splits > 1, slices = own.splits >= 16 and 8 or 1,
    sums_bias = false, bias_splits = own.sums_bias and own.splits or p.bias_splits,
  }, sums.derive(own, p))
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
    steps[#steps + 1] = blocks > 0 and sums.step(c, entry, blocks, weights.arguments(c, p, offset)) or nil
  end
  add("sum_dy", c.sums_bias and 0 or c.bias_splits * p.bias_stripes)
  add("sum_parts", (c.has_partials and ceil_div(p.elements, sums.THREADS // c.slices) or 0)
    + p.bias * sums.adding_blocks(p))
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
