-- From a spectrum to a signal, for any nfft that the stockham_inverse family cannot take.
local common = include("common.lua")
local stockham_inverse = include("stockham_inverse.lua")
local synthesis = include("synthesis.lua")

return include("chirp.lua")(synthesis, {
  name = "bluestein_inverse",
  template = "../../templates/stft/bluestein_inverse.cu",
  applies = function(p, gpu)
    return common.writes_signal(p) and not stockham_inverse.applies(p, gpu)
  end,
  param = { "waves", synthesis.waves },
  constraint = { "positions are counted in 31 bits", synthesis.counts_in_31_bits },
  more_bytes = synthesis.overlap_bytes,
})
