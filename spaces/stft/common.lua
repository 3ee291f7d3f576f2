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

function common.writes_signal(p)
  return p.direction == "inverse" or p.direction == "input_grad"
end

local LEVELLING_THREADS = 256

-- The inverse's gradient first levels its signal, into the start of the workspace.
function common.workspace(_, p)
  return p.direction == "inverse_grad" and round_up(4 * largest(p.batch * p.length), 256) or 0
end

-- The launches, given the transform's. That takes PROBLEM_PARAMETERS, and then any further arguments.
function common.launch(p, step, ...)
  local function arguments(signal, ...)
    return {
      signal, "window", "out", p.mels > 0 and "mel_bands" or u64(0), p.mels > 0 and "mel_weights" or u64(0),
      f32(p.scale), f32(p.log_base), f32(p.clamp), i32(p.length), i32(p.batch), ...
    }
  end
  local levels = p.direction == "inverse_grad"
  step.entry, step.args = "stft", arguments(levels and workspace() or "signal", ...)
  if not levels then
    return { step }
  end
  local blocks = p.batch * ceil_div(p.length, LEVELLING_THREADS)
  local args = arguments("signal", workspace())
  return { { entry = "level", grid = blocks, block = LEVELLING_THREADS, args = args }, step }
end

return common
