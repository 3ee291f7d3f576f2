-- The lines that give a candidate's values to a source that expects macros.
local fault = support("fault")
local symbolic = support("symbolic")

local macros = {}

local AXES = { "x", "y", "z" }

-- "#pragma unroll" does not expand macros, so other tuners make unroll factors constants.
local function line_for(name, value, unrolls)
  return (unrolls and "constexpr int %s = %s;" or "#define %s %s"):format(name, native.format(value))
end

-- Kernel Tuner gives the first launch's sizes too.
local function launch_sizes(steps)
  local sizes = {}
  for _, step in ipairs(steps) do
    for _, kind in ipairs(step.entry and { "grid", "block" } or {}) do
      local given = symbolic.whole(step[kind]) and { step[kind] } or step[kind]
      for i, axis in ipairs(AXES) do
        sizes[kind .. "_size_" .. axis] = given[i] or 1
      end
    end
    if step.entry then
      break
    end
  end
  return sizes
end

-- Tables, functions and sizes that are known only at launch are left out.
function macros.lines(family, c, steps)
  local lines, for_kernel_tuner = {}, family.defines == "kernel_tuner"
  if not for_kernel_tuner then
    for i, param in ipairs(family.defines and family.params or {}) do
      lines[i] = line_for(param.name, c[param.name], param.name:find("^loop_unroll_factor"))
    end
    return lines
  end
  local values = launch_sizes(steps)
  for name, value in pairs(c) do
    values[name] = value
  end
  values.kernel_tuner = 1
  for _, name in ipairs(fault.sorted_keys(values)) do
    local value = values[name]
    if type(value) ~= "table" and type(value) ~= "function" and tostring(name):find("^[%a_][%w_]*$") then
      lines[#lines + 1] = line_for(name, value, name:find("loop_unroll_factor"))
    end
  end
  return lines
end

return macros
