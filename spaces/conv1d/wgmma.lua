-- Dense and grouped layers on GEMM's wgmma family.
local pose = include("product.lua")
local product = include("../gemm/product.lua")
local wgmma = include("../gemm/wgmma.lua")

return product.copy(wgmma, {
  template = "../../templates/conv1d/wgmma.cu",
  view = function(p)
    return pose(p, 128, true)
  end,
  constraints = product.copy(wgmma.constraints, {
    ["phases are interleaved in one box"] = function(staging, p)
      return staging == 1 or not p.c.ways
    end,
    ["a box spans at most 256 inputs"] = function(tile_m, cluster_n, p)
      return not p.in_place or tile_m // cluster_n * p.convolution.stride <= 256
    end,
  }),
})
