-- One fused kernel for any nfft that the stockham family cannot take.
local common = include("common.lua")
local stockham = include("stockham.lua")

return include("chirp.lua")(common, {
  name = "bluestein",
  template = "../../templates/stft/bluestein.cu",
  applies = function(p, gpu)
    return not common.writes_signal(p) and not stockham.applies(p, gpu)
  end,
  param = { "mel_frames", common.mel_frames },
  constraint = { "mel_frames divides frames", common.mel_frames_divide },
  more_bytes = function()
    return 0
  end,
})
