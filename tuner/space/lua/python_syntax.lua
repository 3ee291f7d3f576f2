-- Parses the Python expressions of other tuners' files into trees. Nothing here runs them.
-- A node is { kind, ... }: its operands follow in order, and a constant or a name has a `value`.
local syntax = {}

local MAX_DEPTH, MAX_TOKENS = 60, 200000

-- Raises an error that the importer catches, and reports with the expression's place.
function syntax.refuse(format, ...)
  error({ reason = format:format(...) }, 0)
end

local TOKENS = {
  { "number", "^%d+%.?%d*[eE][+-]?%d+" }, { "number", "^%d+%.?%d*" }, { "number", "^%.%d+" },
  { "word", "^[%a_][%w_]*" }, { "string", "^'[^'\\]*'" }, { "string", '^"[^"\\]*"' },
  { "mark", "^%*%*" }, { "mark", "^//" }, { "mark", "^<<" }, { "mark", "^>>" }, { "mark", "^[<>=!]=" },
  { "mark", "^&&" }, { "mark", "^||" }, { "mark", "^[-+*/%%<>()%[%],.]" },
}
local C_SPELLINGS = { ["&&"] = "and", ["||"] = "or" }
local CONSTANTS = { True = true, False = false, ["true"] = true, ["false"] = false }

local function tokens_of(text)
  local tokens, at = {}, text:find("%S")
  while at do
    local found
    for _, token in ipairs(TOKENS) do
      local word = not found and text:match(token[2], at)
      found = word and { kind = token[1], text = C_SPELLINGS[word] or word, length = #word } or found
    end
    if not found or #tokens == MAX_TOKENS then
      syntax.refuse(found and "it is too long" or 'it has "%s"', text:sub(at, at + 9))
    end
    tokens[#tokens + 1], at = found, text:find("%S", at + found.length)
  end
  return tokens
end

-- How tightly each operator binds.
syntax.POWERS = {
  ["or"] = 2, ["and"] = 3, ["<"] = 5, [">"] = 5, ["<="] = 5, [">="] = 5, ["=="] = 5, ["!="] = 5, ["in"] = 5,
  ["not"] = 5, ["<<"] = 6, [">>"] = 6, ["+"] = 7, ["-"] = 7, ["*"] = 8, ["/"] = 8, ["//"] = 8, ["%"] = 8, ["**"] = 10,
}
local CONDITIONAL, NEGATION, COMPARISON, SIGN = 1, 4, 5, 9

local Parser = {}
Parser.__index = Parser

function Parser:peek()
  return (self.tokens[self.at] or {}).text
end

function Parser:accept(text)
  local found = self:peek() == text
  self.at = self.at + (found and 1 or 0)
  return found
end

function Parser:expect(text)
  return self:accept(text) or syntax.refuse('it lacks "%s" before %s', text, self:peek() or "its end")
end

function Parser:word()
  local token = self.tokens[self.at]
  self.at = self.at + 1
  return token and token.kind == "word" and token.text or syntax.refuse("it lacks a name")
end

-- The elements up to `closer`, or a comprehension. Also returns whether there was a comma.
function Parser:list(closer)
  local list, has_comma = { kind = "list" }, false
  while not self:accept(closer) do
    list[#list + 1] = self:expression(0)
    if #list == 1 and self:accept("for") then
      local made = { kind = "comprehension", value = self:word(), list[1] }
      made[2] = self:expect("in") and self:expression(CONDITIONAL)
      made[3] = self:accept("if") and self:expression(CONDITIONAL) or nil
      return self:expect(closer) and made, true
    end
    has_comma = self:peek() ~= closer and self:expect(",") or has_comma
  end
  return list, has_comma
end

function Parser:operand()
  local token = self.tokens[self.at] or syntax.refuse("it ends too early")
  self.at = self.at + 1
  if token.kind == "number" or token.kind == "string" then
    return { kind = "constant", value = token.kind == "number" and tonumber(token.text) or token.text:sub(2, -2) }
  elseif CONSTANTS[token.text] ~= nil then
    return { kind = "constant", value = CONSTANTS[token.text] }
  elseif token.text == "not" then
    return { kind = "not", self:expression(NEGATION) }
  elseif token.text == "-" or token.text == "+" then
    return { kind = token.text == "-" and "negative" or "positive", self:expression(SIGN) }
  elseif token.text == "(" or token.text == "[" then
    local list, has_comma = self:list(token.text == "(" and ")" or "]")
    return token.text == "(" and not has_comma and list[1] or list
  elseif token.kind ~= "word" then
    syntax.refuse('it has "%s" in place of a value', token.text)
  end
  local name = token.text
  while self:accept(".") do
    name = name .. "." .. self:word()
  end
  if self:accept("(") then
    local arguments = self:list(")")
    arguments = arguments.kind == "list" and arguments or { arguments }
    arguments.kind, arguments.value = "call", name:gsub("^math%.", "")
    return arguments
  end
  return self:accept("[") and { kind = "index", value = name, self:expression(0), self:expect("]") and nil }
    or { kind = "name", value = name }
end

-- a < b < c becomes (a < b) and (b < c).
function Parser:comparison(left)
  local all
  while syntax.POWERS[self:peek()] == COMPARISON do
    local negated, operator = self:accept("not"), self:peek()
    self:expect(negated and "in" or operator)
    local one = { kind = operator, left, self:expression(COMPARISON) }
    left, one = one[2], negated and { kind = "not", one } or one
    all = all and { kind = "and", all, one } or one
  end
  return all
end

-- Takes the operators that bind more tightly than `least`.
function Parser:expression(least)
  local depth = self.depth
  self.depth = depth < MAX_DEPTH and depth + 1 or syntax.refuse("it is nested too deeply")
  local left = self:operand()
  while (syntax.POWERS[self:peek()] or 0) > least do
    local operator, power = self:peek(), syntax.POWERS[self:peek()]
    left = power == COMPARISON and self:comparison(left)
      or self:accept(operator) and { kind = operator, left, self:expression(operator == "**" and SIGN or power) }
  end
  if least < CONDITIONAL and self:accept("if") then
    left = { kind = "if", self:expression(CONDITIONAL), left, self:expect("else") and self:expression(0) }
  end
  self.depth = depth
  return left
end

function syntax.parse(text)
  local parser = setmetatable({ tokens = tokens_of(text), at = 1, depth = 0 }, Parser)
  local tree = parser:expression(0)
  return not parser:peek() and tree or syntax.refuse('it goes on with "%s"', parser:peek())
end

return syntax
