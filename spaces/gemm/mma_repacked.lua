-- The mma family after a step that copies misaligned operands. That pays when each is read many times.
-- On Hopper the wgmma family does the same, faster.
local product = include("product.lua")

local function misaligned(operand)
  return operand.align < 16
end

return product.copy(include("mma.lua"), {
  name = "mma_repacked",
  view = function(p)
    return product.repacked(product.of_gemm(p), misaligned)
  end,
  applies = function(p, gpu)
    return p.repacked and product.has_tensor_cores(p, gpu) and (gpu.arch ~= "sm_90a" or p.dtype == "f64")
  end,
})
