-- What the families that write a signal share. It mirrors templates/stft/synthesis.cuh.
local synthesis = {}

local FOLDING_THREADS = 256

-- The frames before its own that reach into a hop.
local function back(p)
  return (p.win - 1) // p.hop
end

local function folded_samples(p)
  return p.direction == "input_grad" and p.pad_mode == "reflect" and p.padding or 0
end

local function hops(p)
  local origin = p.padding - (p.nfft - p.win) // 2
  local first = (origin - folded_samples(p)) // p.hop
  return ceil_div(p.length + (origin + folded_samples(p) - first * p.hop), p.hop)
end

-- Of the carried tails and the levels.
function synthesis.overlap_bytes(p)
  return 4 * (2 * max(0, p.win - p.hop) + (p.direction == "inverse" and p.hop or 0))
end

-- `waves` says how many runs to make: about that many for each block that the GPU holds at once.
synthesis.waves = { 1, 2, 3, 4, 8 }

function synthesis.counts_in_31_bits(frames, p)
  return largest(p.length) + 2 * p.nfft + (frames + 1.0) * p.hop < 2 ^ 31
end

-- Adds the values that the header reads. A run is never so short that most of its frames are another's too.
function synthesis.derive(derived, c, p, gpu)
  local runs_wanted = max(1, c.waves * derived.resident * gpu.multiprocessors // largest(p.batch))
  local run = max(ceil_div(largest(hops(p)), runs_wanted), back(p))
  derived.rounds = ceil_div(run + back(p), c.frames)
  derived.runs_each = ceil_div(hops(p), derived.rounds * c.frames - back(p))
  derived.groups = derived.runs_each * p.batch
  return derived
end

-- The frames that a multiprocessor transforms, as a multiple of its share.
function synthesis.redundancy(c, p, gpu)
  local transformed = ceil_div(largest(c.groups), gpu.multiprocessors) * c.rounds * c.frames
  return transformed * gpu.multiprocessors / largest(p.batch * hops(p))
end

-- What falls on reflected padding waits at the start of the workspace.
function synthesis.workspace(_, p)
  return round_up(8 * largest(p.batch) * folded_samples(p), 256)
end

-- The launches, given the transform's. That takes PROBLEM_PARAMETERS, and then any further arguments.
function synthesis.launch(p, step, ...)
  local folds = folded_samples(p) > 0
  local function arguments(...)
    return {
      "spectrum", p.mask ~= "none" and "mask" or u64(0), "window", "out", folds and workspace() or u64(0),
      f32(p.scale), i32(p.length), i32(p.batch), ...
    }
  end
  step.entry, step.args = "stft", arguments(...)
  local blocks = p.batch * ceil_div(2 * folded_samples(p), FOLDING_THREADS)
  return { step, folds and { entry = "fold", grid = blocks, block = FOLDING_THREADS, args = arguments() } or nil }
end

return synthesis
