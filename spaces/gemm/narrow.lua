-- What the families for narrow weights share. It mirrors templates/gemm/narrow.cuh.
local common = include("common.lua")
local product = include("product.lua")

local narrow = {}

local DECODED_PER_CLOCK = { i4 = 64, i8 = 40, e2m1 = 40 } -- weights, by one multiprocessor

-- Returns nil for plain weights. The cost model takes B's size from its type.
function narrow.view(p)
  if p.b_dtype == "auto" then
    return nil
  end
  local bits = p.b_dtype == "i8" and 8 or 4
  return product.copy(product.of_any_gemm(p), {
    b = {
      buffer = "b", type = product.copy(types.u32, { bytes = bits / 8 }), k_major = true, align = 16,
      leading = 0, batch_stride = 0,
    },
    b_dtype = p.b_dtype, bits = bits, symmetric = p.symmetric == 1, scale_group = p.scale_group,
    scale_groups = p.scale_groups, strips = p.strips, k_blocks = p.k_blocks,
  })
end

function narrow.depths(p)
  local values = { 128 }
  for _, depth in ipairs({ 256, 512 }) do
    local suits = depth % p.scale_group == 0 or p.scale_group % depth == 0
    values[#values + 1] = suits and p.k_blocks * 128 % depth == 0 and depth or nil
  end
  return values
end

-- Of a step of a tile's strips.
function narrow.packed_bytes(tile_n, tile_k, p)
  local strips, groups = tile_n * p.halves // 16, ceil_div(tile_k, p.scale_group)
  return strips * 2 * p.bits * tile_k + round_up(32 * strips * groups, 128)
    + (p.symmetric and 0 or round_up(16 * strips * groups, 128))
end

-- `rate` is the tensor cores' multiply-adds in a clock.
function narrow.estimate(c, p, gpu, rate)
  return common.estimate(c, p, gpu, min(rate, DECODED_PER_CLOCK[p.b_dtype] * c.tile_m))
end

return narrow
