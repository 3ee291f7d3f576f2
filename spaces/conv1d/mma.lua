-- Dense and grouped layers on GEMM's mma family.
local mma = include("../gemm/mma.lua")
local pose = include("product.lua")
local product = include("../gemm/product.lua")

return product.copy(mma, {
  template = "../../templates/conv1d/mma.cu",
  view = function(p)
    return pose(p, 64, false)
  end,
  constraints = product.copy(mma.constraints, {
    ["a step stays within a dilated tap"] = function(tile_k, p)
      return p.convolution.dilation == 1 or p.tap_channels % tile_k == 0
    end,
  }),
})
