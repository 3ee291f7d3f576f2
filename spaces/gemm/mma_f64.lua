-- f32 on the mma family's f64 tensor cores, where those are as fast as the CUDA cores. Products are
-- exact and sums have more bits than f32's, so nothing is lost.
local product = include("product.lua")

local FAST_F64 = { [80] = true, [90] = true, [100] = true } -- by compute capability

return product.copy(include("mma.lua"), {
  name = "mma_f64",
  view = function(p)
    local posed = product.of_gemm(p)
    return posed and product.copy(posed, { widens = true })
  end,
  applies = function(p, gpu)
    return p.dtype == "f32" and FAST_F64[gpu.capability] or false
  end,
})
