-- With channels first, a depthwise layer is a filter for each row.
local common = include("common.lua")
local fir = include("fir.lua")
local product = include("../gemm/product.lua")

return product.copy(fir, {
  name = "depthwise",
  applies = function(p)
    return p.cout > 1 and common.filters_rows(p) and fir.applies(product.copy(p, { cout = 1 }))
  end,
})
