-- A family as a space declares it, and bound to one problem and GPU.
local fault = support("fault")
local sandbox = support("sandbox")

local family = {}

local MAX_PARAMS, MAX_VALUES = 31, 65534
local RESERVED = { p = true, c = true, gpu = true, family = true }

local FIELDS = {
  name = "string", template = "string", params = "table|function?", constraints = "table?",
  launch = "function", applies = "function?", derive = "function?", workspace = "function?",
  estimate = "function?", defines = "boolean|string?", options = "table|function?", includes = "table?",
  prune = "boolean?", max_spill = "number?", preferences = "table?", view = "function?", packed = "boolean?",
}

local function joined_strings(first, second, what, place)
  local all = { table.unpack(first or {}) }
  for _, value in ipairs(table.move(second or {}, 1, #(second or {}), #all + 1, all)) do
    if type(value) ~= "string" then
      fault.at(fault.find(place, what), "%s must be a list of strings", what)
    end
  end
  return all
end

local function checked_options(first, second, place)
  local options = joined_strings(first, second, "options", place)
  for _, option in ipairs(options) do
    if option:find("^%-I") or option:find("^%-%-?include") or option:find("^%-%-pre%-include") then
      fault.at(fault.find(place, option), "use `includes` in place of %s, so that edits are noticed", option)
    end
  end
  return options
end

-- Checks a declared family, and returns a copy with its paths found and the space's settings in it.
function family.declare(declared, space, place)
  place = { file = sandbox.origins[declared] or place.file, line = place.line }
  local name = type(declared) == "table" and declared.name
  if type(name) == "string" then
    place = fault.find({ file = place.file, line = place.file == space.file and place.line or 1 }, name)
  end
  fault.check_fields(declared, FIELDS, name and ('family "%s"'):format(name) or "a family", place)
  if not name:find("^[%w_][%w_.-]*$") then
    fault.at(place, 'the family name "%s" may hold only letters, digits and _ . -', name)
  end
  local self = { place = place }
  for field in pairs(FIELDS) do
    self[field] = declared[field]
  end
  if type(self.defines) == "string" and self.defines ~= "kernel_tuner" then
    fault.at(fault.find(place, "defines"), 'defines must be true or "kernel_tuner", not "%s"', self.defines)
  end
  self.template = native.find(place.file, declared.template)
  if not self.template then
    local at = fault.find(place, "template")
    self.lack = ('%s:%d: cannot find the template "%s"'):format(at.file, at.line, declared.template)
  end
  self.fixed_options = checked_options(space.options, type(self.options) == "table" and self.options, place)
  self.includes = joined_strings(space.includes, declared.includes, "includes", place)
  for i, folder in ipairs(self.includes) do
    self.includes[i] = native.beside(i <= #(space.includes or {}) and space.file or place.file, folder .. "/")
  end
  self.prune = declared.prune or declared.prune == nil and space.prune ~= false
  return self
end

local function check_values(name, values, place)
  if type(values) ~= "table" or #values == 0 or #values > MAX_VALUES then
    fault.at(place, 'the parameter "%s" needs a list of 1 to %d values', name, MAX_VALUES)
  end
  local checked, texts, seen = {}, {}, {}
  for i, value in ipairs(values) do
    local number = type(value) == "number" and math.abs(value) < math.huge
    if not number and type(value) ~= "boolean" and not (type(value) == "string" and value:find("^[^,=%c]+$")) then
      fault.at(place, 'a value of "%s" must be a number, a boolean, or a string without , and =', name)
    end
    checked[i] = number and math.tointeger(value) or value
    texts[i] = native.format(checked[i])
    if seen[texts[i]] then
      fault.at(place, 'the parameter "%s" lists %s twice', name, texts[i])
    end
    seen[texts[i]] = true
  end
  return checked, texts
end

local function bind_params(self, p, gpu)
  local place = fault.find(self.place, "params")
  local declared = type(self.params) == "function" and self.params(p, gpu) or self.params or {}
  if type(declared) ~= "table" or #fault.sorted_keys(declared) ~= #declared or #declared > MAX_PARAMS then
    fault.at(place, 'params must be an ordered list of up to %d pairs, as in { { "block", { 64, 128 } } }', MAX_PARAMS)
  end
  local params, positions = {}, {}
  for i, pair in ipairs(declared) do
    local name = type(pair) == "table" and pair[1]
    if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") or RESERVED[name] or positions[name] then
      fault.at(place, "parameter %d needs a name of its own, other than p, c, gpu and family", i)
    end
    local values = type(pair[2]) == "function" and pair[2](p, gpu) or pair[2]
    params[i] = { name = name }
    params[i].values, params[i].texts = check_values(name, values, fault.find(place, name))
    positions[name] = i
  end
  return params, positions
end

-- A constraint's own argument names say what it reads.
local function bind_constraint(self, name, rule, positions)
  if type(name) ~= "string" or type(rule) ~= "function" then
    fault.at(fault.find(self.place, "constraints"), 'a constraint looks like ["its name"] = function(...) ... end')
  end
  local constraint = { name = name, rule = rule, arguments = {}, reads = {}, slots = {}, choices = {} }
  constraint.place = fault.place_of(rule, self.place)
  constraint.count = debug.getinfo(rule, "u").nparams
  for i = 1, constraint.count do
    local argument = debug.getlocal(rule, i)
    if not positions[argument] and argument ~= "p" and argument ~= "gpu" then
      fault.at(constraint.place, 'the constraint "%s" reads "%s", which is not a parameter, p or gpu%s', name,
        argument, native.advise(argument, fault.sorted_keys(positions)))
    end
    constraint.arguments[i] = not positions[argument] and self[argument]
    if positions[argument] then
      table.insert(constraint.reads, positions[argument])
      table.insert(constraint.slots, i)
      table.insert(constraint.choices, self.params[positions[argument]].values)
    end
  end
  return constraint
end

-- Returns nil if the family does not apply.
function family.bind(self, p, gpu, may_be_padded)
  if self.packed and may_be_padded then
    return nil
  end
  if self.view then
    p = self.view(p, gpu)
  end
  if not p or self.applies and not self.applies(p, gpu) then
    return nil
  end
  local bound = setmetatable({ p = p, gpu = gpu, constraints = {} }, { __index = self })
  local positions
  bound.params, positions = bind_params(self, p, gpu)
  for _, kind in ipairs({ "constraints", "preferences" }) do
    for _, name in ipairs(fault.sorted_keys(self[kind] or {})) do
      local constraint = bind_constraint(bound, name, self[kind][name], positions)
      constraint.preference = kind == "preferences"
      table.insert(bound.constraints, constraint)
    end
  end
  return bound
end

-- In what follows, `at` gives each parameter's position in its list of values.

-- Sampling a vast space calls this some 200,000 times, so it allocates nothing.
function family.satisfies(self, index, at)
  local constraint = self.constraints[index]
  local arguments, reads, slots, choices = constraint.arguments, constraint.reads, constraint.slots, constraint.choices
  for i = 1, #reads do
    arguments[slots[i]] = choices[i][at[reads[i]]]
  end
  local verdict = constraint.rule(table.unpack(arguments, 1, constraint.count))
  if verdict ~= true and verdict ~= false then
    fault.at(constraint.place, 'the constraint "%s" must return true or false, not %s', constraint.name, verdict)
  end
  return verdict
end

local Candidate = {
  __index = function(c, name)
    fault.here('the candidate has no "%s"%s', name, native.advise(tostring(name), fault.sorted_keys(c)))
  end,
}

-- The parameters' values and what `derive` makes of them.
function family.candidate(self, at)
  local c = setmetatable({}, Candidate)
  for i, param in ipairs(self.params) do
    c[param.name] = param.values[at[i]]
  end
  if self.derive then
    local derived = self.derive(c, self.p, self.gpu)
    if type(derived) ~= "table" then
      fault.at(fault.place_of(self.derive, self.place), "derive must return a table of named values")
    end
    for name, value in pairs(derived) do
      if rawget(c, name) ~= nil and rawget(c, name) ~= value or RESERVED[name] then
        fault.at(fault.place_of(self.derive, self.place), 'derive may not replace "%s"', name)
      end
      c[name] = value
    end
  end
  return c
end

function family.options(self, c)
  if type(self.options) ~= "function" then
    return self.fixed_options
  end
  local own, place = self.options(c, self.p, self.gpu), fault.place_of(self.options, self.place)
  if type(own) ~= "table" then
    fault.at(place, "options must return a list of strings")
  end
  return checked_options(self.fixed_options, own, place)
end

function family.estimate(self, at)
  local cost = self.estimate(family.candidate(self, at), self.p, self.gpu)
  if type(cost) ~= "number" or not (cost > 0 and cost < math.huge) then
    fault.at(fault.place_of(self.estimate, self.place), "estimate must return a positive number, not %s", cost)
  end
  return cost
end

return family
