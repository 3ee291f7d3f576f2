-- The short-time Fourier transform. Between them, the families serve every nfft.
return {
  op = "stft",
  families = {
    include("stft/stockham.lua"),
    include("stft/bluestein.lua"),
  },
}
