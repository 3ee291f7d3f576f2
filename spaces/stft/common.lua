-- What the STFT families share. It mirrors templates/stft/problem.cuh.
local common = {}

-- The frames that one thread applies a mel filter to.
function common.mel_frames(p)
  return p.mels > 0 and { 1, 2, 4 } or { 1 }
end

function common.mel_frames_divide(frames, mel_frames)
  return frames % mel_frames == 0
end

-- Adds the values that problem.cuh reads, besides `frames`, `mel_frames` and `block`.
function common.derive(derived, c, p)
  derived.whole_blocks = divides(c.frames, p.frames * p.batch)
  derived.groups = ceil_div(p.frames * p.batch, c.frames)
  return derived
end

-- PROBLEM_PARAMETERS, then any arguments that are given.
function common.arguments(p, ...)
  return {
    "signal", "window", "out", p.mels > 0 and "mel_bands" or u64(0), p.mels > 0 and "mel_weights" or u64(0),
    f32(p.scale), f32(p.log_base), f32(p.clamp), i32(p.length), i32(p.batch), ...
  }
end

return common
