-- What the STFT families share. It mirrors templates/stft/problem.cuh.
local common = {}

function common.frames_each(p)
  return 1 + (p.length + p.center * 2 * (p.nfft // 2) - p.nfft) // p.hop
end

function common.all_frames(p)
  return common.frames_each(p) * p.batch
end

-- The frames that one thread applies a mel filter to.
function common.mel_frames(p)
  return p.mels > 0 and { 1, 2, 4 } or { 1 }
end

function common.mel_frames_divide(frames, mel_frames)
  return frames % mel_frames == 0
end

-- Adds the values that problem.cuh reads, besides `frames`, `mel_frames` and `block`.
function common.derive(derived, c, p)
  derived.frames_each = common.frames_each(p)
  derived.whole_blocks = divides(c.frames, common.all_frames(p))
  derived.groups = ceil_div(common.all_frames(p), c.frames)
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
