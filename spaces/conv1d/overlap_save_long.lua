-- Filters of thousands to millions of taps, through transforms that take several launches.
local common = include("common.lua")
local convolve = include("convolve.lua")
local product = include("../gemm/product.lua")

local LEAST_SPAN, LARGEST_LENGTH, COLUMN_THREADS = 2048, 1 << 24, 128
local COLUMN_COST = 200 -- instructions for each point that take as long as its trips through memory, at each level

local function workspace_bytes(length, p)
  return 8.0 * length * p.cout * (1 + largest(p.batch) * largest(convolve.per_row(length, p)))
end

return {
  name = "overlap_save_long",
  template = "../../templates/conv1d/overlap_save_long.cu",
  view = common.any_view,
  applies = function(p)
    return convolve.applies(p) and p.span >= LEAST_SPAN and p.span <= LARGEST_LENGTH // 2
  end,

  params = convolve.params({
    { "outer", powers_of_two(4, 64) }, -- points in a column
    { "inner", { 1, 4, 8, 16, 32 } }, -- and in one of the second level
  }),

  constraints = convolve.constraints({
    ["an eighth of the transform is kept, and its workspace fits"] = function(size, outer, inner, p)
      local length = size * outer * inner
      return p.span <= length * 7 // 8 and length <= LARGEST_LENGTH
        and workspace_bytes(length, p) <= product.MOST_SCRATCH
    end,
  }),

  preferences = convolve.preferences({
    ["the transform is at most 16 times the filter"] = function(size, outer, inner, p)
      return size * outer * inner <= 16 * p.span
    end,
    ["a block's transform fits its registers"] = function(size)
      return size < convolve.LARGEST_SIZE
    end,
    ["a second level is for what one cannot reach"] = function(size, outer, inner)
      return inner == 1 or size * outer * inner > 64 * 4096
    end,
  }),

  derive = function(c, p)
    return product.copy(convolve.derive(c.size * c.outer * c.inner, c, p), { column_threads = COLUMN_THREADS })
  end,

  estimate = function(c, p, gpu)
    local levels = c.inner > 1 and 2 or 1
    return levels * convolve.LAUNCH_CLOCKS + convolve.estimate(c, p, gpu, levels * COLUMN_COST)
  end,

  workspace = function(c, p)
    return math.tointeger(workspace_bytes(c.size * c.outer * c.inner, p))
  end,

  launch = function(c, p)
    local table, steps = convolve.table(c), {}
    local filter_rows = p.cout * c.outer * c.inner
    local columns = product.copy(c, { threads = COLUMN_THREADS, shared_bytes = 0 })
    local function add_columns(entry, rows, radix)
      local blocks = rows // radix * (c.size // COLUMN_THREADS)
      steps[#steps + 1] = radix > 1 and common.step(columns, p, entry, blocks, table, workspace()) or nil
    end
    add_columns("spread", filter_rows + c.blocks, c.outer)
    add_columns("split", filter_rows + c.blocks, c.inner)
    steps[#steps + 1] = common.step(c, p, "respond", filter_rows, table, workspace())
    steps[#steps + 1] = common.step(c, p, "conv1d", c.blocks, table, workspace())
    add_columns("join", c.blocks, c.inner)
    add_columns("collect", c.blocks, c.outer)
    return steps
  end,
}
