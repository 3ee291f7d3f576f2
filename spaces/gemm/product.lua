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
  i8 = { tensor_from = 80, rate = 2 },
}

local REAL_TYPES = { c64 = "f32", c128 = "f64", c64x3 = "f32x3" }
local USUAL_OUT_TYPES = { e4m3 = "bf16", i8 = "i32" }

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
    scales = "none", atomics = false, planes = 1, scratch = 0, experts = 1, halves = 1, complex = false,
    first_steps = function()
      return {}
    end,
  }, fields)
end

-- A complex product is posed as the real one of templates/gemm/complex_operand.cuh.
function product.of_any_gemm(p)
  local dtype = REAL_TYPES[p.dtype] or p.dtype
  local function in_reals(count)
    return dtype == p.dtype and count or 2 * count
  end
  -- Along a stored row, an expert's part of A may start anywhere, and a gate's second half starts at n.
  local function alignment(name, type, k_major)
    local start = name == "a" and p.experts > 1 and 1 or name == "b" and p.gate == 1 and p.n or 16
    return min(p["align_" .. name], k_major and 16 or (start & -start) * types[type].bytes)
  end
  local function matrix(name, type, letter, k_major)
    local count = name == "b" and p.experts > 1 and p.experts or p.batch
    return {
      buffer = name, type = types[type], k_major = k_major, conjugated = letter == "h",
      align = alignment(name, type, k_major), leading = in_reals(p["ld" .. name]), count = count,
      batch_stride = largest(count) > 1 and in_reals(p["stride_" .. name]) or 0,
    }
  end
  local of_a, of_b = p.layout:sub(1, 1), p.layout:sub(2, 2)
  local out = p.out_dtype ~= "auto" and p.out_dtype or USUAL_OUT_TYPES[dtype] or dtype
  return product.new({
    m = p.m, n = in_reals(p.n), k = in_reals(p.k), batch = p.batch, dtype = dtype, complex = dtype ~= p.dtype,
    a = matrix("a", dtype, of_a, of_a == "n"), b = matrix("b", dtype, of_b, of_b ~= "n"), c = matrix("c", out),
    alpha = out ~= "i32" and p.alpha or nil, beta = out ~= "i32" and p.beta or nil, reads_c = p.reads_c == 1,
    bias = p.bias == 1 and "column" or "none", activation = p.activation, residual = p.residual == 1,
    scales = p.scales, atomics = p.atomics == 1, experts = p.experts, halves = 1 + p.gate,
  })
end

-- Returns nil for narrow weights, which have families of their own.
function product.of_gemm(p)
  return p.b_dtype == "auto" and product.of_any_gemm(p) or nil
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
-- also splits them. Returns nil if the copies would be huge, or the product is not a plain, real one.
function product.repacked(original, needs, planes)
  if not original or original.complex then
    return nil
  elseif not needs(original.a) and not needs(original.b) then
    return original
  elseif original.experts * original.halves > 1 then
    return nil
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
