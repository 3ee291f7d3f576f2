-- What the Bluestein families share. It mirrors templates/stft/chirp.cuh.
local fft = include("fft.lua")

local BLOCKS_PER_MULTIPROCESSOR = 2 -- when the buffers are in the workspace

-- Only bins up to nfft / 2 are wanted or given, so the convolution may wrap around on the rest.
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

-- Makes a family. `side` is common.lua or synthesis.lua, and `own` has the family's name, template and applies;
-- a further parameter and constraint; and more_bytes(p), which a block needs beside its two buffers.
return function(side, own)
  local function block_bytes(size, frames, p)
    return 16 * size * frames + round_up(own.more_bytes(p), 16)
  end

  return {
    name = own.name, template = own.template, applies = own.applies,

    params = {
      { "size", sizes }, -- of the convolution
      { "radix", { 4, 8, 16 } },
      { "block", { 64, 128, 256, 512 } },
      { "frames", { 1, 2, 4, 8, 16, 32 } }, -- for each block
      { "exchange", { "shared", "workspace" } },
      own.param,
    },

    constraints = {
      ["shared memory fits"] = function(size, frames, exchange, p, gpu)
        return exchange == "workspace" or block_bytes(size, frames, p) <= gpu.max_shared_per_block
      end,
      [own.constraint[1]] = own.constraint[2],
    },

    preferences = {
      ["the workspace is for one large frame"] = function(size, frames, exchange, p, gpu)
        return exchange == "shared" or frames == 1 and 2 * block_bytes(size, 1, p) > gpu.max_shared_per_block
      end,
      ["a thread has 2 to 64 points"] = function(size, block, frames)
        return size * frames >= 2 * block and size * frames <= 64 * block
      end,
    },

    derive = function(c, p, gpu)
      local derived = { passes = passes_for(c.size, c.radix), resident = BLOCKS_PER_MULTIPROCESSOR }
      side.derive(derived, c, p, gpu)
      local most = BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors
      derived.shared_bytes = block_bytes(c.size, c.frames, p) -- in the workspace, if not in shared memory
      derived.blocks = c.exchange == "shared" and derived.groups or min(derived.groups, most)
      return derived
    end,

    workspace = function(c, p)
      return side.workspace(c, p) + (c.exchange == "workspace" and c.blocks * c.shared_bytes or 0)
    end,

    launch = function(c, p)
      local chirp, response = chirp_tables(p.nfft, c.size)
      local in_shared = c.exchange == "shared"
      return side.launch(p, { grid = c.blocks, block = c.block, shared = in_shared and c.shared_bytes or 0 },
        constants("f32", fft.twiddles(c.passes)), chirp, response,
        in_shared and u64(0) or workspace(side.workspace(c, p)))
    end,
  }
end
