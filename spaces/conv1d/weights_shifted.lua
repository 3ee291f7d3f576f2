-- The family weights_product for a 16-bit narrow side whose rows lie at odd addresses, with no copy of that side.
local product = include("../gemm/product.lua")
local weights_product = include("weights_product.lua")
local wgmma_shifted = include("../gemm/wgmma_shifted.lua")

return product.copy(weights_product, {
  name = "weights_shifted",
  view = function(p)
    return weights_product.view(product.copy(p, { shifts_a = true }))
  end,
  constraints = product.copy(weights_product.constraints, wgmma_shifted.constraints),
})
