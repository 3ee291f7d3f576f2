-- Direct filtering of one-channel signals.
local common = include("common.lua")

-- In instructions.
local COST = {
  start = 60, halo_read = 14, global_read = 8, per_vector_apart = 12, halo_copy = 20, shared_tap = 0.5, global_tap = 2,
  epilogue = 2, write = 16,
}

local per_vector, width, vectors = common.per_vector, common.window_width, common.window_vectors

local function halo_units(window, team, run, repeats, p)
  local inputs = (team * run * repeats - 1) * p.stride + p.span
  return window == "halo" and round_up(ceil_div(inputs, per_vector(p)) + 1, 8) or 0
end

local function team_bytes(window, taps_in, team, run, repeats, p)
  return 16 * halo_units(window, team, run, repeats, p)
    + (taps_in == "shared" and round_up(4 * p.weight_parts * p.taps, 16) or 0)
end

-- A row whose output is not aligned starts early.
local function per_row(team, run, repeats, p)
  return ceil_div(p.outputs + (p.y_row_align == 16 and 0 or per_vector(p) - 1), team * run * repeats)
end

return {
  name = "fir",
  template = "../../templates/conv1d/fir.cu",
  view = common.any_view,
  applies = function(p)
    return common.filters_rows(p) and p.cout == 1 and p.stride <= common.MOST_WINDOW_STRIDE
  end,

  params = {
    { "run", function(p) return range(per_vector(p), 32, per_vector(p)) end }, -- a thread's neighbouring outputs
    { "repeats", { 1, 2, 3, 4 } }, -- and how many such runs it makes
    { "chunk", common.chunks },
    { "team", powers_of_two(4, 256) }, -- threads in one row
    { "threads", { 64, 128, 256 } },
    { "window", { "registers", "halo" } },
    { "taps_in", { "registers", "shared" } },
    { "overlap", common.overlaps },
  },

  constraints = {
    ["the windows fit the registers"] = function(run, repeats, chunk, p)
      return width(run, chunk, p) <= 512
        and repeats * (p.parts * run + 4 * vectors(run, chunk, p)) + p.weight_parts * chunk <= 200
    end,
    ["a block is whole teams"] = function(team, threads)
      return team <= threads
    end,
    ["segments are counted in 31 bits"] = function(run, repeats, team, p)
      return 1.0 * largest(p.batch) * p.cout * largest(per_row(team, run, repeats, p)) < 2 ^ 31
    end,
    ["shared memory fits"] = function(run, repeats, team, threads, window, taps_in, p, gpu)
      return threads // team * team_bytes(window, taps_in, team, run, repeats, p) <= gpu.max_shared_per_block
    end,
  },

  preferences = {
    ["a window serves several taps, if they are near"] = function(run, chunk, p)
      return chunk >= min(p.taps, 4) or p.dilation >= run or p.stride > 4
    end,
    ["a team is the block, unless rows are short"] = function(run, repeats, team, threads, p)
      return team == threads or team >= 32 and smallest(p.outputs) < 16 * threads * run * repeats
        or smallest(p.outputs) < 256 * run
    end,
    ["a segment is less than twice a row"] = function(run, repeats, team, p)
      return team * run * repeats < 2 * largest(p.outputs) or team * repeats == 4 and run == per_vector(p)
    end,
    ["few taps stay in registers"] = function(taps_in, p)
      return taps_in == "registers" or p.taps > 8
    end,
  },

  derive = function(c, p)
    local segments = per_row(c.team, c.run, c.repeats, p)
    local bytes = team_bytes(c.window, c.taps_in, c.team, c.run, c.repeats, p)
    return {
      per_row = segments,
      halo_units = halo_units(c.window, c.team, c.run, c.repeats, p),
      team_bytes = bytes,
      shared_bytes = c.threads // c.team * bytes,
      blocks = ceil_div(p.batch * p.cout * segments, c.threads // c.team),
    }
  end,

  estimate = function(c, p, gpu)
    -- A vector of global memory costs more, the further apart the lanes' are.
    local per_read = c.window == "halo" and COST.halo_read
      or COST.global_read + COST.per_vector_apart * min(8, c.run * p.stride // per_vector(p))
    local reads = ceil_div(p.taps, c.chunk) * vectors(c.run, c.chunk, p) * per_read
    local staging = c.halo_units / c.team * COST.halo_copy
      + p.taps * (c.taps_in == "shared" and COST.shared_tap or COST.global_tap)
    local writes = COST.write * (c.run // per_vector(p)) ^ 2
    local products = c.run * (p.parts * p.weight_parts * p.taps + COST.epilogue)
    return common.estimate(c, p, gpu, COST.start + staging + c.repeats * (products + reads + writes))
  end,

  launch = common.launch,
}
