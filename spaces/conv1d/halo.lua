-- Dense, grouped and transposed layers on wgmma, with no copy of the signal.
local common = include("common.lua")
local gemm = include("../gemm/common.lua")
local product = include("../gemm/product.lua")
local staging = include("staging.lua")

local MOST_PHASES, MOST_UNROLLED = 32, 64 -- and products of a step, where each names its own accumulators
local MOST_GATHERED_STRIDE = 4 -- beyond this, too many of the lanes' reads meet in one bank
local BOX_BYTES, ARRANGING_THREADS = 16384, 256
local CLOCKS = {
  arrange = 4000, per_kept_unit = 0.5, per_tile = 600, per_output = 1 / 12, per_chunk = 20, per_piece = 1 / 2,
}
local GATHERED_CLOCKS = 96 -- of shared memory for one instruction's A, were its elements bytes
local WIDTHS = { 8, 16, 24, 32, 40, 48, 64, 80, 96, 112, 128, 160, 192, 256 }

local function view(problem)
  local p = common.view(problem)
  return p and product.copy(p, { merges = p.phases > 1 and p.dilation == 1 and p.taps % p.phases == 0 })
end

local function filter_choices(p)
  local values = p.merges and range(1, min(7, p.group_cout), 1) or {}
  for _, filters in ipairs(WIDTHS) do
    values[#values + 1] = filters * p.phases <= 256 and filters or nil
  end
  return values
end

local function frame_choices(p)
  return { false, p.phases == 1 and p.taps > 1 and (p.group_cin < 16 or p.stride > 8) or nil }
end

local function gather_choices(p)
  return { false, not p.channels_last and p.stride <= MOST_GATHERED_STRIDE or nil }
end

local function channel_choices(p)
  local instruction = 2 * common.per_vector(p)
  return range(instruction, 8 * instruction, instruction)
end

local function depth(frames, p)
  return p.group_cin * (frames and p.taps or 1)
end

local function products(frames, p)
  return frames and 1 or p.merges and p.taps // p.phases or p.taps
end

local function width(filters, p)
  return p.merges and round_up(p.phases * filters, 8) or filters
end

local function parts(p)
  return p.merges and 1 or p.phases
end

-- Whether the loaders read along the signal, and not across its channels.
local function reads_rows(frames, p)
  return not frames and not p.channels_last
end

local function is_aligned(run, p)
  return p.x_row_align >= run * p.type.bytes and divides(run, p.length)
end

-- The inputs in a halo, and how many of them come before the first that is used.
local function inputs(places, frames, gathers, run, p)
  local back = p.phases > 1 and (p.span - 1) // p.phases or 0
  local origin = p.phases > 1 and p.pad_left // p.phases - back or -p.pad_left
  local skew = reads_rows(frames, p) and is_aligned(run, p) and origin % run or 0
  local used = frames and places or p.phases > 1 and places + back or (places - 1) * p.stride + p.span
  local shift = gathers and not is_aligned(run, p) and run - 1 or 0
  return round_up(skew + shift + used, reads_rows(frames, p) and run or 1), skew
end

-- The elements from one channel's row to the next, in a halo that is gathered.
local function pitch(count, p)
  local unit = common.per_vector(p)
  return round_up(count + 2 * unit, 4 * unit) - 2 * unit
end

-- The most filters of a tile that divide it and fit a box. A box is filled fastest 16 filters at a time.
local function slab(strips, filters, p)
  local most = filters % 8 == 0 and 8 or filters
  for size = 16, filters, filters % 16 == 0 and 16 or 8 do
    most = filters % size == 0 and size * 64 * strips * p.phases * p.type.bytes <= BOX_BYTES and size or most
  end
  return most
end

local function column_bytes(filters, channels, frames, p)
  return round_up(depth(frames, p), channels) * products(frames, p) * width(filters, p) * p.type.bytes
end

local function columns(filters, p)
  return p.groups * ceil_div(p.group_cout, filters)
end

local function tiles(places, filters, p)
  return p.batch * columns(filters, p) * ceil_div(p.outputs + p.pad_left % p.phases, places * p.phases)
end

local function shared_bytes(consumers, strips, filters, frames, gathers, channels, run, stages, chunk, weight_stages, p)
  local count = inputs(64 * consumers * strips, frames, gathers, run, p)
  local rows = gathers and pitch(count, p) or round_up(count, frames and 1 or p.stride) | 1
  local halo = rows * channels * p.type.bytes
  local weights = weight_stages == 0 and column_bytes(filters, channels, frames, p)
    or weight_stages * chunk * width(filters, p) * channels * p.type.bytes
  local box = p.channels_last and 0 or slab(strips, filters, p) * (64 * strips * p.phases * p.type.bytes + 16)
  return weights + stages * halo + consumers * box + staging.BARRIER_BYTES * (stages + max(1, weight_stages))
end

-- A consumer that gathers holds a product's fragments, and where its rows start.
local function registers(consumers, strips, filters, loaders, resident, gathers, channels, p, gpu)
  local each = width(filters, p)
  local gathered = gathers and strips * channels * p.type.bytes // 8 + common.per_vector(p) or 0
  return staging.registers(strips * parts(p) * each // 2 + gathered, each, consumers, loaders, resident, gpu)
end

local function piece_registers(frames, run, p)
  local per_unit = common.per_vector(p)
  return reads_rows(frames, p) and per_unit * staging.run_registers(run, is_aligned(run, p), p) or per_unit
end

return {
  name = "halo",
  template = "../../templates/conv1d/halo.cu",
  view = view,
  applies = function(p, gpu)
    return staging.applies(p, gpu) and p.phases <= MOST_PHASES and (p.group_cout > 1 or p.merges and p.group_cin > 1)
      and (parts(p) == 1 or p.taps <= MOST_UNROLLED)
  end,

  params = {
    { "consumers", { 1, 2 } }, -- warpgroups that multiply
    { "strips", { 1, 2, 4 } }, -- of 64 places, for each of them
    { "filters", filter_choices }, -- output channels in a tile
    { "loaders", { 1, 2 } }, -- warpgroups that load
    { "resident", { 1, 2 } }, -- blocks on a multiprocessor
    { "frames", frame_choices },
    { "gathers", gather_choices },
    { "channels", channel_choices }, -- input channels in a step
    { "run", function(p) return powers_of_two(4 // p.type.bytes, common.per_vector(p)) end }, -- positions in one read
    { "stages", { 2, 3, 4 } }, -- halos
    { "chunk", function(p) return common.divisors(products(false, p), 16) end }, -- products between two waits
    { "weight_stages", { 0, 2, 3, 4, 6 } }, -- of a chunk each; with 0 the weights stay
    { "prefetch", { false, true } }, -- the next halo, into the L2 cache
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the accumulators fit the registers"] = function(consumers, strips, filters, loaders, resident, gathers,
                                                      channels, p, gpu)
      return registers(consumers, strips, filters, loaders, resident, gathers, channels, p, gpu) ~= nil
    end,
    ["a halo that is gathered has rows, in blocks of two instructions"] = function(frames, gathers, channels, p)
      return not gathers or not frames and channels % (4 * common.per_vector(p)) == 0
    end,
    ["frames are one product"] = function(frames, chunk)
      return not frames or chunk == 1
    end,
    ["only a halo that is turned has runs and prefetches"] = function(frames, gathers, run, prefetch, p)
      return reads_rows(frames, p) and not gathers or run == common.per_vector(p) and not prefetch
    end,
    ["tiles and weights are counted in 31 bits"] = function(consumers, strips, filters, frames, channels, p)
      return largest(tiles(64 * consumers * strips, filters, p)) < 1 << 30
        and 1.0 * columns(filters, p) * column_bytes(filters, channels, frames, p) < product.MOST_SCRATCH
    end,
    ["shared memory fits"] = function(consumers, strips, filters, resident, frames, gathers, channels, run, stages,
                                      chunk, weight_stages, p, gpu)
      return staging.shared_fits(
        shared_bytes(consumers, strips, filters, frames, gathers, channels, run, stages, chunk, weight_stages, p),
        resident, gpu)
    end,
  },

  preferences = {
    ["few of a tile's filters are wasted"] = function(filters, p)
      return round_up(p.group_cout, filters) <= max(round_up(p.group_cout, 8), p.group_cout * 5 // 4)
        and filters <= round_up(p.group_cout, 32) and filters * p.phases >= min(p.group_cout * p.phases, 64) * 3 // 4
    end,
    ["few of a step's channels are wasted"] = function(frames, channels, p)
      local all = depth(frames, p)
      return round_up(all, channels) <= max(round_up(all, 2 * common.per_vector(p)), all * 9 // 8)
    end,
    ["a tile is less than twice a signal"] = function(consumers, strips, p)
      return consumers * strips == 1 or 32 * consumers * strips * p.phases < largest(p.outputs)
    end,
    ["the unrolled loop fits the instruction cache"] = function(strips, gathers, channels, chunk, p)
      return strips * channels * p.type.bytes // 32 * (parts(p) > 1 and p.taps or chunk) <= (gathers and 48 or 128)
    end,
    ["a piece fits the registers"] = function(frames, gathers, run, p)
      return gathers or piece_registers(frames, run, p) <= 32
    end,
    ["one warpgroup can start the copies"] = function(loaders, gathers)
      return loaders == 1 or not gathers
    end,
  },

  derive = function(c, p, gpu)
    local places, streams = 64 * c.consumers * c.strips, c.weight_stages > 0
    local count, skew = inputs(places, c.frames, c.gathers, c.run, p)
    local loader, consumer = registers(c.consumers, c.strips, c.filters, c.loaders, c.resident, c.gathers, c.channels,
      p, gpu)
    local pieces = c.channels // common.per_vector(p) * count // (reads_rows(c.frames, p) and c.run or 1)
    local team = 128 * c.loaders - (streams and 32 or 0)
    local in_flight, rounds = staging.in_flight(pieces, team, piece_registers(c.frames, c.run, p), loader)
    local all, unit = tiles(places, c.filters, p), streams and 1 or columns(c.filters, p)
    return {
      threads = 128 * (c.consumers + c.loaders), loader_registers = loader, consumer_registers = consumer,
      products = products(c.frames, p), width = width(c.filters, p), parts = parts(p),
      inputs = count, pitch = pitch(count, p), skew = skew, aligned = is_aligned(c.run, p),
      pieces = pieces, in_flight = in_flight, rounds = rounds,
      slab = slab(c.strips, c.filters, p), arranging_threads = ARRANGING_THREADS,
      column_bytes = column_bytes(c.filters, c.channels, c.frames, p),
      shared_bytes = shared_bytes(c.consumers, c.strips, c.filters, c.frames, c.gathers, c.channels, c.run, c.stages,
        c.chunk, c.weight_stages, p),
      tiles = all,
      blocks = min(all, max(1, gpu.multiprocessors * c.resident // unit) * unit),
    }
  end,

  -- Of the blocks on one multiprocessor, which share all but a loader's latency.
  estimate = function(c, p, gpu)
    local steps, strips = ceil_div(depth(c.frames, p), c.channels), c.consumers * c.strips
    local outputs, halo_bytes = 64 * strips * c.filters * p.phases, steps * c.inputs * c.channels * p.type.bytes
    local instructions = steps * c.products * strips * c.channels * p.type.bytes // 32
    local storing = CLOCKS.per_tile + CLOCKS.per_output * outputs + CLOCKS.per_chunk * steps * c.products / c.chunk
    local views = p.dilation == 1 and c.chunk == c.products and ceil_div(c.products, c.parts) or c.products
    local gathering = c.gathers
      and GATHERED_CLOCKS * ceil_div(p.stride * p.type.bytes, 4) // p.type.bytes * views / c.products or nil
    local multiplying = instructions * staging.instruction_clocks(c.width, gathering) + storing / c.resident
    local loading = steps * (c.gathers and staging.MEMORY_LATENCY / (c.stages - 1) / c.resident
      or staging.waiting_clocks(c) + CLOCKS.per_piece * c.pieces)
    local from_l2 = (halo_bytes + min(1, c.weight_stages) * c.column_bytes) / staging.L2_BYTES_PER_CLOCK
    local moved = halo_bytes / ceil_div(p.group_cout, c.filters) + outputs * p.type.bytes
    local moving = moved / staging.MEMORY_BYTES_PER_CLOCK
    local turns = ceil_div(largest(c.tiles), largest(c.blocks)) * ceil_div(largest(c.blocks), gpu.multiprocessors)
    local start = c.weight_stages > 0 and CLOCKS.arrange or CLOCKS.per_kept_unit * c.column_bytes / 16
    return gemm.LAUNCH_CLOCKS + start + loading / steps + turns * max(multiplying, loading, from_l2, moving)
  end,

  workspace = function(c, p)
    return min(1, c.weight_stages) * columns(c.filters, p) * c.column_bytes
  end,

  launch = function(c, p)
    if c.weight_stages == 0 then
      return { common.step(c, p, "conv1d", c.blocks, u64(0)) }
    end
    local blocks = ceil_div(columns(c.filters, p) * c.column_bytes // 16, ARRANGING_THREADS)
    local arranging = product.copy(c, { threads = ARRANGING_THREADS, shared_bytes = 0 })
    return {
      common.step(arranging, p, "arrange", blocks, workspace()),
      common.step(c, p, "conv1d", c.blocks, workspace()),
    }
  end,
}
