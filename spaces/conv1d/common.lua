-- What the conv1d families share. It mirrors templates/conv1d/problem.cuh.
local gemm = include("../gemm/common.lua")
local product = include("../gemm/product.lua")

local common = {
  overlaps = gemm.overlaps, resident = gemm.resident,
  ptxas_levels = gemm.ptxas_levels, ptxas_options = gemm.ptxas_options,
}

function common.gcd(a, b)
  return b == 0 and a or common.gcd(b, a % b)
end

-- In bytes: of rows that start at multiples of so many elements.
function common.alignment(p, elements)
  local bytes = (is_range(elements) and 1 or elements) * types[p.dtype].bytes | p.align
  return bytes & -bytes
end

-- A forward pass or an input's gradient as the layer of templates/conv1d/layer.cuh. A transposed layer and the gradient
-- of a plain one spread the filter over their result. At stride 1, that is a plain layer with the filter reversed.
local function as_layer(problem)
  local p = product.copy(problem, {
    problem = problem, input = "x", output = "y", flip = problem.flip == 1, phases = 1, swapped = false,
    filter_taps = problem.taps,
  })
  local is_gradient = p.direction == "input_grad"
  if is_gradient then
    p.input, p.output, p.length, p.outputs = "dy", "dx", p.outputs, p.length
    p.cin, p.cout, p.group_cin, p.group_cout = p.cout, p.cin, p.group_cout, p.group_cin
  end
  if is_gradient ~= (p.transposed == 1) then
    p.phases, p.stride, p.swapped = p.stride, 1, p.group_cin > 1 and p.group_cout > 1
    if p.phases == 1 then
      p.flip, p.pad_left = not p.flip, p.span - 1 - p.pad_left
    end
  end
  return p
end

-- The problem, with what follows from its fields. Returns nil for the other gradients.
function common.any_view(problem)
  if problem.direction == "weight_grad" or problem.direction == "bias_grad" then
    return nil
  end
  local p, complex = as_layer(problem), problem.dtype == "c64"
  local last = p.layout == "nlc" and (p.cin * p.cout > 1 or p.strided == 1)
  return product.copy(p, {
    type = product.type_named(p.dtype), bias = p.bias == 1, residual = p.residual == 1, channels_last = last,
    -- The real numbers in an element of the signal, and in a weight.
    complex = complex, parts = complex and 2 or 1, weight_parts = complex and p.w_dtype == "auto" and 2 or 1,
    -- In elements: between the rows of x, and between its signals.
    x_row_stride = p.strided == 1 and p.row_stride or last and p.cin or p.length,
    x_batch_stride = p.strided == 0 and p.cin * p.length or largest(p.batch) > 1 and p.batch_stride or 0,
    -- In bytes: of each stored row, and of each group's part of a row of the output.
    x_row_align = min(p.align_x, common.alignment(p, last and p.cin or largest(p.batch) * p.cin > 1 and p.length or 0)),
    y_row_align = common.alignment(p, last and p.cout or largest(p.batch) * p.cout > 1 and p.outputs or 0),
    y_group_align = common.alignment(p, last and p.group_cout or p.outputs),
  })
end

-- The same, for families that take only real signals, with no zeros between their samples.
function common.view(problem)
  return problem.dtype ~= "c64" and problem.up == 1 and common.any_view(problem) or nil
end

-- Whether each output channel is a plain filter of one signal that lies in one piece.
function common.filters_rows(p)
  return p.group_cin == 1 and p.phases * p.up == 1 and not p.channels_last
end

-- A tensor map's view of a matrix for each group and signal.
function common.stacked(conv, columns, rows, row_stride, group_stride, signal_stride, signals)
  local bytes = conv.type.bytes
  local function stride(elements, count)
    return largest(count) > 1 and bytes * elements or 16
  end
  return function(box)
    return {
      extent = { columns, rows, conv.groups, signals },
      stride = { bytes * row_stride, stride(group_stride, conv.groups), stride(signal_stride, signals) },
      box = { box[1], box[2], 1, 1 },
    }
  end
end

function common.append(list, more)
  return table.move(more, 1, #more, #list + 1, list)
end

-- Only the kernels for a strided x take its strides.
function common.add_strides(args, p)
  return common.append(args, p.strided == 1 and { i32(p.x_row_stride), i64(p.x_batch_stride) } or {})
end

-- A launch with PROBLEM_PARAMETERS, and then any further arguments.
function common.step(c, p, entry, blocks, ...)
  local args = { p.input, "w", p.bias and "bias" or u64(0), p.output, i32(p.batch), i32(p.problem.length) }
  common.add_strides(args, p)
  args[#args + 1] = p.residual and "residual" or nil
  args[#args + 1] = p.activation == "leaky_relu" and f32(p.slope) or nil
  return {
    entry = entry, grid = blocks, block = c.threads, shared = c.shared_bytes, programmatic = c.overlap ~= "off",
    args = common.append(args, { ... }),
  }
end

function common.launch(c, p)
  return { common.step(c, p, "conv1d", c.blocks) }
end

-- The number below `period` that undoes a multiplication by `factor`, modulo that period. They have no common divisor.
function common.inverse(factor, period)
  local inverse = 0
  while (inverse * factor - 1) % period ~= 0 do
    inverse = inverse + 1
  end
  return inverse
end

-- The divisors of a number, up to a limit.
function common.divisors(number, most)
  local values = {}
  for value = 1, min(number, most) do
    values[#values + 1] = number % value == 0 and value or nil
  end
  return values
end

common.MOST_WINDOW_STRIDE = 32 -- beyond this, neighbouring outputs are too far apart for one window

function common.per_vector(p)
  return 16 // p.type.bytes
end

-- The inputs under `chunk` taps at `run` neighbouring places. See templates/conv1d/window.cuh.
function common.window_width(run, chunk, p)
  return (run - 1) * p.stride + (chunk - 1) * p.dilation + 1
end

-- Of a window's vectors, those that hold an input that is used.
function common.window_vectors(run, chunk, p)
  local n, width = common.per_vector(p), common.window_width
  return min(ceil_div(width(run, chunk, p), n) + 1, chunk * (ceil_div(width(run, 1, p), n) + 1))
end

-- Choices of how many taps share a window of inputs.
function common.chunks(p)
  local values = {}
  for _, chunk in ipairs(powers_of_two(1, min(p.taps - 1, 32))) do
    values[#values + 1] = chunk
  end
  values[#values + 1] = p.taps <= 64 and p.taps or nil
  return values
end

-- The cost model, for one multiprocessor.
local MEMORY_BYTES_PER_CLOCK = 18
local INSTRUCTIONS_PER_CLOCK = 3.2 -- of whole warps
local UNHIDDEN_SHARE = 1 / 4 -- of the shorter of moving and issuing

-- A rough count of clocks, from a warp's instructions in each block and the bytes that must move.
function common.estimate(c, p, gpu, instructions)
  local elements = 1.0 * largest(p.batch) * (p.cin * largest(p.length) + p.cout * largest(p.outputs))
  local moving = elements * p.type.bytes / (MEMORY_BYTES_PER_CLOCK * gpu.multiprocessors)
  local warps = ceil_div(largest(c.blocks), gpu.multiprocessors) * ceil_div(c.threads, 32)
  local issuing = warps * instructions / INSTRUCTIONS_PER_CLOCK
  return gemm.LAUNCH_CLOCKS + max(moving, issuing) + min(moving, issuing) * UNHIDDEN_SHARE
end

return common
