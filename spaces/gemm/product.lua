-- The problem as the GEMM families see it: a product of matrices that lie in a buffer or, once
-- repacked, in the workspace. Another operation runs on those families by posing such a product.
local product = { MOST_SCRATCH = 4 << 30, REPACK_TILE = 64 }
local REPACK_THREADS, REALIGNED_UNITS = 256, 2 -- for a block, and for each thread of one that only aligns

-- `tensor_from` is the first capability with a tensor-core instruction for the type, and `rate` is
-- that instruction's speed beside f16's.
local tensor_cores = {
  f16 = { tensor_from = 75, rate = 1 },
  bf16 = { tensor_from = 80, rate = 1 },
  tf32 = { tensor_from = 80, rate = 1 / 2 },
  f32x3 = { tensor_from = 80, rate = 1 / 6 },
  f64 = { tensor_from = 80, rate = 1 / 16 },
  e4m3 = { tensor_from = 89, rate = 2 },
}

function product.copy(source, changes)
  local result = {}
  for _, fields in ipairs({ source, changes }) do
    for name, value in pairs(fields) do
      result[name] = value
    end
  end
  return result
end

-- A row of the table of types, with what tensor cores can do for it.
function product.type_named(name)
  return product.copy(types[name], tensor_cores[name] or { tensor_from = math.huge })
end

-- Completes a product. `dtype` is the type that is multiplied, and each matrix has the `type` in which
-- it is stored. A matrix has a `buffer`, or else a place in the `scratch` part of the workspace.
function product.new(fields)
  local type = product.type_named(fields.dtype)
  return product.copy({
    entry = "gemm", rank = 3, type = type, accumulator_bytes = max(4, type.bytes),
    repack_shared_bytes = product.REPACK_TILE * (product.REPACK_TILE * type.bytes + max(4, type.bytes)),
    alpha = 1, beta = 0, reads_c = false, bias = "none", activation = "none", residual = false,
    scales = "none", atomics = false, planes = 1, scratch = 0,
    first_steps = function()
      return {}
    end,
  }, fields)
end

function product.of_gemm(p)
  local function matrix(name, type, k_major)
    return {
      buffer = name, type = types[type], k_major = k_major, align = p["align_" .. name], leading = p["ld" .. name],
      batch_stride = largest(p.batch) > 1 and p["stride_" .. name] or 0,
    }
  end
  local usual_out = p.dtype == "e4m3" and "bf16" or p.dtype
  return product.new({
    m = p.m, n = p.n, k = p.k, batch = p.batch, dtype = p.dtype,
    a = matrix("a", p.dtype, p.layout:sub(1, 1) == "n"), b = matrix("b", p.dtype, p.layout:sub(2, 2) == "t"),
    c = matrix("c", p.out_dtype == "auto" and usual_out or p.out_dtype),
    alpha = p.alpha, beta = p.beta, reads_c = p.reads_c == 1, bias = p.bias == 1 and "column" or "none",
    activation = p.activation, residual = p.residual == 1, scales = p.scales, atomics = p.atomics == 1,
  })
end

function product.has_tensor_cores(p, gpu)
  return gpu.capability >= p.type.tensor_from
end

-- The scratch follows what candidate `c` needs to combine its accumulators.
function product.address(c, matrix)
  return matrix.buffer or workspace(c.combining_bytes + matrix.scratch)
end

-- Takes `bytes` more of the scratch, and returns their place.
function product.reserve(p, bytes)
  p.scratch = p.scratch + round_up(largest(bytes), 256)
  return p.scratch - round_up(largest(bytes), 256)
end

-- A launch of a kernel made of templates/common/repack.cuh.
function product.repack_step(c, p, entry, blocks, args)
  return {
    entry = entry, grid = blocks, block = REPACK_THREADS, args = args, programmatic = c.overlap ~= "off",
    shared = p.repack_shared_bytes,
  }
end

-- The product B' A' = C', whose C is the original's.
function product.transposed(p)
  return product.copy(p, {
    m = p.n, n = p.m, a = p.b, b = p.a, c = product.copy(p.c, { by_columns = true }),
    bias = p.bias == "column" and "row" or p.bias,
  })
end

-- The same product after a first step has made an aligned copy of each operand that `needs` one. Tensor
-- cores read only 16-bit operands transposed, so other copies are K-major. With two `planes`, the step
-- also splits them. Returns nil if the copies would be huge.
function product.repacked(original, needs, planes)
  if not needs(original.a) and not needs(original.b) then
    return original
  end
  local p = product.copy(original, { repacked = original, planes = planes or 1, realigned_units = REALIGNED_UNITS })
  local tiles = { a = 0, b = 0 }
  for name, positions in pairs({ a = p.m, b = p.n }) do
    local type = original[name].type
    local k_major = original[name].k_major or type.bytes ~= 2
    local rows, columns = k_major and positions or p.k, k_major and p.k or positions
    local pitch = round_up(largest(columns), product.REPACK_TILE) * p.planes
    if needs(original[name]) then
      if 1.0 * largest(p.batch) * largest(rows) * pitch * type.bytes > product.MOST_SCRATCH then
        return nil
      end
      p[name] = {
        scratch = product.reserve(p, p.batch * rows * pitch * type.bytes), type = type, k_major = k_major, align = 16,
        leading = pitch, batch_stride = rows * pitch, pitch = pitch,
        reshaped = p.planes == 2 or k_major ~= original[name].k_major,
      }
      tiles[name] = p[name].reshaped
          and p.batch * ceil_div(positions, product.REPACK_TILE) * ceil_div(p.k, product.REPACK_TILE)
        or ceil_div(p.batch * rows * (pitch * type.bytes // 16), REPACK_THREADS * REALIGNED_UNITS)
    end
  end
  function p.first_steps(c)
    local a, b = original.a, original.b
    return {
      product.repack_step(c, p, "repack", tiles.a + tiles.b, {
        a.buffer, i32(a.leading), i64(a.batch_stride), product.address(c, p.a), i32(p.m),
        b.buffer, i32(b.leading), i64(b.batch_stride), product.address(c, p.b), i32(p.n), i32(p.k),
        i32(p.batch), u32(tiles.a),
      }),
    }
  end
  return p
end

return product
