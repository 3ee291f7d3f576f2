-- The short-time Fourier transform, its inverse and their gradients. Between them, the families serve every nfft.
return {
  op = "stft",
  families = {
    include("stft/stockham.lua"),
    include("stft/bluestein.lua"),
    include("stft/stockham_inverse.lua"),
    include("stft/bluestein_inverse.lua"),
  },
}
