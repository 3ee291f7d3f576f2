-- What the families with loader warps and wgmma share. It mirrors templates/conv1d/staging.cuh.
local staging = { BARRIER_BYTES = 16 } -- for a stage

-- In registers: what each kind of warp needs beside its accumulators or its pieces, and each piece beside its data.
local CONSUMER_EXTRA, LOADER_EXTRA, PIECE_EXTRA, LEAST_LOADER = 40, 36, 2, 64
local INSTRUCTION_EXTRA = 26 -- one wgmma must fit in an equal share, however the warpgroups trade

-- The cost model, for one multiprocessor.
local SHARED_BYTES_PER_CLOCK, PRODUCTS_PER_CLOCK = 128, 2048 -- the products are of 16-bit numbers
staging.SHARED_BYTES_PER_CLOCK = SHARED_BYTES_PER_CLOCK
local LOADERS_CLOCKS = 6 -- of shared memory, during each instruction
staging.MEMORY_LATENCY, staging.L2_LATENCY = 700, 350 -- in clocks
staging.MEMORY_BYTES_PER_CLOCK, staging.L2_BYTES_PER_CLOCK = 13, 30

function staging.applies(p, gpu)
  return gpu.arch == "sm_90a" and p.dtype ~= "f32"
end

-- A loader's registers and a consumer's, where a consumer keeps `held` for instructions of this width.
-- Returns nil if they do not fit.
function staging.registers(held, width, consumers, loaders, resident, gpu, least_loader)
  local groups = consumers + loaders
  local share = min(248, gpu.registers_per_multiprocessor // (resident * 128 * groups) // 8 * 8)
  local consumer = max(share, round_up(held + CONSUMER_EXTRA, 8))
  local loader = (groups * share - consumers * consumer) // loaders // 8 * 8
  if consumer <= 248 and loader >= (least_loader or LEAST_LOADER) and width // 2 + INSTRUCTION_EXTRA <= share then
    return loader, consumer
  end
end

function staging.shared_fits(bytes, resident, gpu)
  return bytes <= gpu.max_shared_per_block and resident * (bytes + 1024) <= gpu.shared_per_multiprocessor
end

-- The registers of a Run.
function staging.run_registers(run, aligned, p)
  return run * p.type.bytes // 4 + ((aligned or p.type.bytes == 4) and 0 or 2)
end

-- How many pieces a thread asks for at once, and in how many rounds its team moves them all.
function staging.in_flight(pieces, team, piece_registers, loader_registers)
  local each = ceil_div(pieces, team)
  local rounds = ceil_div(each, max(1, min(16, (loader_registers - LOADER_EXTRA) // (piece_registers + PIECE_EXTRA))))
  return ceil_div(each, rounds), rounds
end

-- How long the loaders wait in a step. Blocks on one multiprocessor wait side by side.
function staging.waiting_clocks(c)
  return c.rounds * (c.prefetch and staging.L2_LATENCY or staging.MEMORY_LATENCY) / c.resident
end

-- The clocks of one instruction that is `width` columns wide. A narrow one waits for shared memory, the more so if
-- its A takes `gathering` clocks.
function staging.instruction_clocks(width, gathering)
  local of_a = gathering or 32 * 64 / SHARED_BYTES_PER_CLOCK
  return max(64 * width * 16 / PRODUCTS_PER_CLOCK, of_a + 32 * width / SHARED_BYTES_PER_CLOCK + LOADERS_CLOCKS)
end

return staging
