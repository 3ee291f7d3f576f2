-- conv1d and conv_transpose1d of torch.nn.functional, and their gradients. Each family says what it applies to.
return {
  op = "conv1d",
  families = {
    include("conv1d/fir.lua"),
    include("conv1d/depthwise.lua"),
    include("conv1d/depthwise_nlc.lua"),
    include("conv1d/toeplitz.lua"),
    include("conv1d/overlap_save.lua"),
    include("conv1d/overlap_save_long.lua"),
    include("conv1d/polyphase.lua"),
    include("conv1d/resample.lua"),
    include("conv1d/halo.lua"),
    include("conv1d/wgmma.lua"),
    include("conv1d/mma.lua"),
    include("conv1d/simt.lua"),
    include("conv1d/direct.lua"),
    include("conv1d/weights_tma.lua"),
    include("conv1d/weights_wgmma.lua"),
    include("conv1d/weights_product.lua"),
    include("conv1d/weights_rows.lua"),
    include("conv1d/weights_simt.lua"),
  },
}
