-- C = alpha * A * B + beta * C. Each family says which problems and GPUs it applies to.
return {
  op = "gemm",
  families = {
    include("gemm/simt.lua"),
    include("gemm/wgmma.lua"),
    include("gemm/skinny.lua"),
    include("gemm/mma.lua"),
    include("gemm/mma_repacked.lua"),
    include("gemm/mma_f64.lua"),
    include("gemm/wgmma_shifted.lua"),
    include("gemm/narrow_wgmma.lua"),
    include("gemm/narrow_mma.lua"),
  },
}
