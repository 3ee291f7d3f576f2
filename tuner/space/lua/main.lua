-- The calls that the tuner's C code makes. One Lua state holds one space, bound to any number of
-- problems, which C refers to by number.
local family = support("family")
local fault = support("fault")
local harness = support("harness")
local macros = support("macros")
local plan = support("plan")
local sandbox = support("sandbox")
local symbolic = support("symbolic")

local main = {}
local space, bindings = nil, {}

local MAX_FAMILIES = 64
local REFERENCE = 0 -- the family number of a reference kernel

local function check_space(declared, place)
  local fields = { families = "table", name = "string?", options = "table?", includes = "table?", prune = "boolean?" }
  if type(declared) ~= "table" then
    fault.at(place, "a space must end by returning a table with `families`")
  elseif declared.op then
    fields.op = "string"
  else
    fields.op, fields.name, fields.problem, fields.buffers = "string?", "string", "table?", "function"
    fields.reference, fields.tolerance, fields.work = "table|string?", "number|table|function?", "function?"
  end
  fault.check_fields(declared, fields, "the space", place)
  if #declared.families == 0 or #declared.families > MAX_FAMILIES then
    fault.at(fault.find(place, "families"), "families must be a list of 1 to %d families", MAX_FAMILIES)
  end
end

function main.load(path)
  local declared, place = sandbox.run(path), { file = path, line = 1 }
  check_space(declared, place)
  space = setmetatable({ file = path, place = place, families = {}, supplied = {} }, { __index = declared })
  local names = {}
  for i, each in ipairs(declared.families) do
    space.families[i] = family.declare(each, space, fault.find(place, "families"))
    for _, name in ipairs(names) do
      if name == each.name then
        fault.at(space.families[i].place, 'two families are named "%s"', name)
      end
    end
    names[i] = each.name
  end
  local reference = declared.reference
  if type(reference) == "table" and not reference.config and not reference.files then
    reference.name = reference.name or "reference"
    space.families[REFERENCE] = family.declare(reference, space, fault.find(place, "reference"))
  end
  local all_packed, lack = true, nil
  for number = #space.families, REFERENCE, -1 do
    local each = space.families[number]
    all_packed, lack = all_packed and (number == REFERENCE or each.packed), each and each.lack or lack
  end
  return {
    op = declared.op, name = declared.name, line = fault.find(place, declared.op and "op" or "name").line,
    families = names, fields = harness.fields(space), packed = all_packed, lack = lack,
  }
end

-- What the command gives in place of the space's own: `inputs`, files by buffer, and a reference's `socket`.
function main.supply(given)
  space.supplied = given
  return {}
end

-- Floats are arguments: symbolic where a candidate is made, and numbers where data is.
local function problem_table(request, symbolic_reals)
  local p = {}
  for _, field in ipairs(request.fields) do
    if field.low then
      p[field.name] = field.low == field.high and field.low or symbolic.integer(field.name, field.low, field.high)
    else
      p[field.name] = field.word
        or symbolic_reals and symbolic.real(field.name, harness.misuse_of(space, field.name)) or field.real
    end
  end
  for _, size in ipairs(request.derived) do
    p[size.name] = load("return " .. size.formula:gsub("/", "//"), size.name, "t",
      setmetatable({ min = symbolic.helpers.min, max = symbolic.helpers.max, ceil_div = symbolic.helpers.ceil_div },
        { __index = p }))()
  end
  return sandbox.strict(p, "the problem has no field")
end

local function describe_family(bound, number)
  local constraints = {}
  for i, constraint in ipairs(bound.constraints) do
    constraints[i] = { name = constraint.name, reads = constraint.reads, preference = constraint.preference }
  end
  return {
    number = number, name = bound.name, params = bound.params, constraints = constraints, prune = bound.prune,
    estimates = bound.estimate ~= nil, defines = bound.defines and true, max_spill = bound.max_spill,
  }
end

-- `buffers` names a built-in operation's buffers.
function main.bind(request)
  local p, gpu = problem_table(request, true), sandbox.strict(request.gpu, "the GPU has no field")
  local binding, result = { families = {}, buffers = {} }, { families = {}, id = #bindings + 1 }
  bindings[result.id] = binding
  if not space.op then
    result.harness, binding.declared = harness.describe(space, problem_table(request, false))
  end
  for _, buffer in ipairs(binding.declared or request.buffers) do
    binding.buffers[buffer.name] = true
  end
  for number = REFERENCE, #space.families do
    local bound = space.families[number] and family.bind(space.families[number], p, gpu, request.may_be_padded)
    binding.families[number] = bound
    if bound and number == REFERENCE then
      result.reference = describe_family(bound, number)
    elseif bound then
      table.insert(result.families, describe_family(bound, number))
    end
  end
  return result
end

function main.release(id)
  bindings[id] = false
end

function main.satisfies(id, number, at, constraint)
  return family.satisfies(bindings[id].families[number], constraint, at)
end

function main.estimate(id, number, at)
  return family.estimate(bindings[id].families[number], at)
end

-- Returns what the generator needs, and the names that the template sees.
function main.prepare(id, number, at)
  local bound = bindings[id].families[number]
  local c = family.candidate(bound, at)
  local steps, names, place, listed = plan.write(bound, c, bound.p, bound.gpu, bindings[id].buffers)
  local visible = { c = c, p = bound.p, gpu = bound.gpu }
  for name, value in pairs(c) do
    visible[name] = value
  end
  return {
    template = bound.template, includes = bound.includes, options = family.options(bound, c),
    defines = bound.defines, macros = macros.lines(bound, c, listed), steps = steps, names = names,
    place = place.file .. ":" .. place.line,
  }, sandbox.environment(visible)
end

-- What a built-in template that has no family sees.
main.environment = sandbox.environment

function main.elements(id, buffer, first, count)
  return harness.elements(space, bindings[id].declared[buffer], first, count)
end

-- `got` and `expected` are packed doubles.
function main.check(request, buffer, got, expected)
  local p = problem_table(request, false)
  return harness.check(space, space.buffers(p)[buffer], got, expected, p)
end

function main.import_t1(request)
  return support("t1").import(request)
end

function main.work(request)
  return harness.work(space, problem_table(request, false))
end

return main
