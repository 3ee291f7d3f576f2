-- Long filters through the STFT's FFT codelets.
local common = include("common.lua")
local convolve = include("convolve.lua")

return {
  name = "overlap_save",
  template = "../../templates/conv1d/overlap_save.cu",
  view = common.any_view,
  applies = function(p)
    return convolve.applies(p) and p.span <= convolve.LARGEST_SIZE * 7 // 8 and p.cout * p.span <= 1 << 24
  end,

  params = convolve.params({}),

  constraints = convolve.constraints({
    ["an eighth of the transform is kept"] = function(size, p)
      return p.span <= size * 7 // 8
    end,
  }),

  preferences = convolve.preferences({
    ["the transform is at most 32 times the filter"] = function(size, p)
      return size <= 32 * p.span
    end,
  }),

  derive = function(c, p)
    return convolve.derive(c.size, c, p)
  end,

  estimate = function(c, p, gpu)
    return convolve.estimate(c, p, gpu, 0)
  end,

  workspace = function(c, p)
    return 8 * c.size * p.cout
  end,

  launch = function(c, p)
    local table = convolve.table(c)
    return {
      common.step(c, p, "respond", p.cout, table, workspace()),
      common.step(c, p, "conv1d", c.blocks, table, workspace()),
    }
  end,
}
