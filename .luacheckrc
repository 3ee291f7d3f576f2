std = "lua54"
max_line_length = 120

local helpers = {
  "include", "ceil_div", "round_up", "min", "max", "divides", "smallest", "largest", "is_range",
  "range", "powers_of_two", "i32", "u32", "i64", "u64", "f32", "f64", "buffer", "workspace",
  "constants", "tensor_map", "types",
}
files["spaces"] = { read_globals = helpers }
files["templates"] = { read_globals = helpers }
files["tests/fixtures"] = { read_globals = helpers }
files["tuner/space/lua"] = { read_globals = { "native", "support" } }
