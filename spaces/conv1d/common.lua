-- What the conv1d families share. It mirrors templates/conv1d/problem.cuh.
local gemm = include("../gemm/common.lua")
local product = include("../gemm/product.lua")

local common = {
  overlaps = gemm.overlaps, resident = gemm.resident,
  ptxas_levels = gemm.ptxas_levels, ptxas_options = gemm.ptxas_options,
}

-- The problem, with what follows from its fields.
function common.view(p)
  local type = product.type_named(p.dtype)
  local function alignment(elements)
    local bytes = (is_range(elements) and 1 or elements) * type.bytes | p.align
    return bytes & -bytes
  end
  local last = p.layout == "nlc" and (p.cin * p.cout > 1 or p.strided == 1)
  return product.copy(p, {
    type = type, flip = p.flip == 1, bias = p.bias == 1, channels_last = last,
    -- In elements: between the rows of x, and between its signals.
    x_row_stride = p.strided == 1 and p.row_stride or last and p.cin or p.length,
    x_batch_stride = p.strided == 0 and p.cin * p.length or largest(p.batch) > 1 and p.batch_stride or 0,
    -- In bytes: of each stored row, and of each group's part of a row of the output.
    x_row_align = min(p.align_x, alignment(last and p.cin or largest(p.batch) * p.cin > 1 and p.length or 0)),
    y_row_align = alignment(last and p.cout or largest(p.batch) * p.cout > 1 and p.outputs or 0),
    y_group_align = alignment(last and p.group_cout or p.outputs),
  })
end

-- Whether each output channel filters one signal that lies in one piece.
function common.filters_rows(p)
  return p.group_cin == 1 and not p.channels_last
end

-- Only the kernels for a strided x take its strides.
function common.add_strides(args, p)
  if p.strided == 1 then
    table.move({ i32(p.x_row_stride), i64(p.x_batch_stride) }, 1, 2, #args + 1, args)
  end
  return args
end

-- A launch with PROBLEM_PARAMETERS, and then any further arguments.
function common.step(c, p, entry, blocks, ...)
  local args = common.add_strides({ "x", "w", p.bias and "bias" or u64(0), "y", i32(p.batch), i32(p.length) }, p)
  return {
    entry = entry, grid = blocks, block = c.threads, shared = c.shared_bytes, programmatic = c.overlap ~= "off",
    args = table.move({ ... }, 1, select("#", ...), #args + 1, args),
  }
end

function common.launch(c, p)
  return { common.step(c, p, "conv1d", c.blocks) }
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
  return gemm.launch_clocks(c) + max(moving, issuing) + min(moving, issuing) * UNHIDDEN_SHARE
end

return common
