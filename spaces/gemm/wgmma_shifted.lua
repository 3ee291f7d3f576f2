-- The wgmma family for a 16-bit operand whose rows lie at odd addresses, with no copy of it. wgmma takes
-- only A from registers, so for such a B it computes the transposed product. If both are misaligned, the
-- smaller is repacked.
local product = include("product.lua")
local wgmma = include("wgmma.lua")

local function view(problem)
  local p = product.of_gemm(problem)
  if not p or p.experts * p.halves > 1 or p.type.bytes ~= 2 or min(p.a.align, p.b.align) == 16 then
    return nil
  end
  if p.b.align < 16 and (p.a.align == 16 or largest(p.n) > largest(p.m)) then
    p = product.transposed(p)
  end
  p.shifts_a = true
  return product.repacked(p, function(operand)
    return operand == p.b and operand.align < 16
  end)
end

return product.copy(wgmma, {
  name = "wgmma_shifted",
  view = view,
  constraints = product.copy(wgmma.constraints, {
    ["only TMA can share an operand"] = function(cluster_n)
      return cluster_n == 1
    end,
    ["a transposed C is stored from registers"] = function(staging, p)
      return staging == 0 or not p.c.by_columns
    end,
  }),
})
