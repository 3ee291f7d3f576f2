-- What the STFT families share. It mirrors templates/stft/problem.cuh.
local common = {}

-- The frames that one thread applies a mel filter to.
function common.mel_frames(p)
  return p.mels > 0 and { 1, 2, 4, 8, 16 } or { 1 }
end

function common.mel_frames_divide(frames, mel_frames)
  return frames % mel_frames == 0
end

-- The shared memory that holds a block's bins until the mel bank has read them.
function common.level_bytes(frames, mel_frames, p)
  local width = min(mel_frames, 4)
  return p.mels > 0 and 4 * p.bins * (frames // width | 1) * width or 0
end

-- Adds the values that problem.cuh reads, besides `frames`, `mel_frames` and `block`.
function common.derive(derived, c, p)
  derived.one_signal = derived.one_signal or false
  derived.whole_blocks = divides(c.frames, derived.one_signal and p.frames or p.frames * p.batch)
  derived.groups = derived.one_signal and ceil_div(p.frames, c.frames) * p.batch
    or ceil_div(p.frames * p.batch, c.frames)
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
