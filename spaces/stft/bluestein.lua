-- One fused kernel for any nfft that the stockham family cannot take.
local common = include("common.lua")
local fft = include("fft.lua")
local stockham = include("stockham.lua")

local BLOCKS_PER_MULTIPROCESSOR = 2 -- when the buffers are in the workspace

-- Only bins up to nfft / 2 are wanted, so the convolution may wrap around on the rest.
local function sizes(p)
  local values, least = {}, p.nfft + p.nfft // 2
  for _, power in ipairs(powers_of_two(4, least)) do
    for _, size in ipairs({ power * 5 // 4, power * 3 // 2, power * 2 }) do
      values[#values + 1] = size >= least and size or nil
    end
  end
  return values
end

-- The odd factor goes first, where its stride spreads the writes over the banks.
local function passes_for(size, radix)
  local radices = { size // (size & -size) }
  size = size & -size
  while size > 1 do
    radices[#radices + 1] = min(size, radix)
    size = size // min(size, radix)
  end
  return fft.passes(radices)
end

local chirps = {}

-- The chirp, and the transform of its conjugate at the distances from 1 - nfft to nfft / 2.
local function chirp_tables(nfft, size)
  local key = nfft .. " " .. size
  if not chirps[key] then
    local chirp, spread = {}, {}
    for j = 0, nfft - 1 do
      fft.add_root(chirp, j * j, 2 * nfft)
    end
    for i = 0, size - 1 do
      local j = i <= nfft // 2 and i or size - i
      spread[2 * i + 1], spread[2 * i + 2] = (chirp[2 * j + 1] or 0) / size, -(chirp[2 * j + 2] or 0) / size
    end
    chirps = chirps.nfft == nfft and chirps or { nfft = nfft }
    chirps[key] = { constants("f32", chirp), constants("f32", fft.transform(spread, passes_for(size, 4))) }
  end
  return table.unpack(chirps[key])
end

local function buffer_bytes(size, frames)
  return 16 * size * frames
end

return {
  name = "bluestein",
  template = "../../templates/stft/bluestein.cu",
  applies = function(p, gpu)
    return not stockham.applies(p, gpu)
  end,

  params = {
    { "size", sizes }, -- of the convolution
    { "radix", { 4, 8, 16 } },
    { "block", { 64, 128, 256, 512 } },
    { "frames", { 1, 2, 4, 8, 16, 32 } }, -- for each block
    { "exchange", { "shared", "workspace" } },
    { "mel_frames", common.mel_frames },
  },

  constraints = {
    ["shared memory fits"] = function(size, frames, exchange, gpu)
      return exchange == "workspace" or buffer_bytes(size, frames) <= gpu.max_shared_per_block
    end,
    ["mel_frames divides frames"] = common.mel_frames_divide,
  },

  preferences = {
    ["the workspace is for one large frame"] = function(size, frames, exchange, gpu)
      return exchange == "shared" or frames == 1 and 2 * buffer_bytes(size, 1) > gpu.max_shared_per_block
    end,
    ["a thread has 2 to 64 points"] = function(size, block, frames)
      return size * frames >= 2 * block and size * frames <= 64 * block
    end,
  },

  derive = function(c, p, gpu)
    local derived = common.derive({ passes = passes_for(c.size, c.radix) }, c, p)
    local most = BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors
    derived.shared_bytes = c.exchange == "shared" and buffer_bytes(c.size, c.frames) or 0
    derived.blocks = c.exchange == "shared" and derived.groups or min(derived.groups, most)
    return derived
  end,

  workspace = function(c)
    return c.exchange == "workspace" and c.blocks * buffer_bytes(c.size, c.frames) or 0
  end,

  launch = function(c, p)
    local chirp, response = chirp_tables(p.nfft, c.size)
    local in_shared = c.exchange == "shared"
    local table = constants("f32", fft.twiddles(c.passes))
    return {
      {
        entry = "stft",
        grid = { c.blocks },
        block = { c.block },
        shared = c.shared_bytes,
        args = common.arguments(p, table, chirp, response, in_shared and u64(0) or workspace()),
      },
    }
  end,
}
