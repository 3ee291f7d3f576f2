-- An STFT as four launches, fused a step at a time. It needs --layout frequency_major.
local function applies(p)
  return p.layout == "frequency_major" and p.output == "complex" and p.out_dtype == "f32" and p.onesided == 1
    and p.pad_mode == "reflect" and p.nfft & (p.nfft - 1) == 0 and p.win == p.nfft and p.direction == "forward"
end

local function rung(name, entries)
  local function bytes(p, needed, each)
    return needed and largest(p.frames * p.batch) * each or 0
  end
  local function cut_bytes(p)
    return bytes(p, #entries == 4, 4 * p.nfft)
  end
  return {
    name = name,
    template = "ladder/stft_" .. name .. ".cu",
    applies = applies,
    params = { { "frames", { 1, 2, 4, 8 } }, { "threads", { 128, 256 } } },
    constraints = {
      ["the frames fit in static shared memory"] = function(frames, p)
        return 8 * frames * (p.nfft + 1) <= 48 * 1024
      end,
    },
    workspace = function(_, p)
      return cut_bytes(p) + bytes(p, #entries > 1, 4 * p.nfft + 8)
    end,
    launch = function(c, p)
      local cut, spectra = #entries == 4 and workspace() or u64(0), #entries > 1 and workspace(cut_bytes(p)) or u64(0)
      local args = { "signal", "window", "out", cut, spectra, f32(p.scale), i32(p.length), i32(p.batch) }
      local blocks, steps = ceil_div(p.frames * p.batch, c.frames), {}
      for i, entry in ipairs(entries) do
        steps[i] = { entry = entry, grid = { blocks }, block = { c.threads }, args = args }
      end
      return steps
    end,
  }
end

return {
  op = "stft",
  prune = false,
  families = {
    rung("separate", { "apply_window", "fft", "apply_scale", "transpose" }),
    rung("fused_window", { "window_fft", "apply_scale", "transpose" }),
    rung("fused_scale", { "window_fft_scale", "transpose" }),
    rung("fused", { "stft" }),
  },
}
