-- torch.nn.functional.conv1d, with a bias and an activation. Each family says what it applies to.
return {
  op = "conv1d",
  families = {
    include("conv1d/fir.lua"),
    include("conv1d/depthwise.lua"),
    include("conv1d/depthwise_nlc.lua"),
    include("conv1d/overlap_save.lua"),
    include("conv1d/wgmma.lua"),
    include("conv1d/mma.lua"),
    include("conv1d/simt.lua"),
  },
}
