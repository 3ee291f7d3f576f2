"""What a user's space says about its kernel: the fields, and each buffer's type and shape."""

import ast
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._command import output_of, words_for

Fields = Mapping[str, int | float | str | tuple[int, int]]
Formula = int | str | tuple[str, "Formula", "Formula"]  # a number, a ranged size, or an operation

DTYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
DTYPES |= {f"{kind[0]}{n}": f"{kind}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)}
DTYPES |= {"e4m3": "float8_e4m3fn"}


def formula_of(node: ast.expr) -> Formula:
    if isinstance(node, ast.BinOp):
        return type(node.op).__name__, formula_of(node.left), formula_of(node.right)
    if isinstance(node, ast.Call):
        return ast.unparse(node.func), formula_of(node.args[0]), formula_of(node.args[1])
    return node.id if isinstance(node, ast.Name) else int(ast.unparse(node))


def value_of(formula: Formula, sizes: Mapping[str, int]) -> int:
    if not isinstance(formula, tuple):
        return sizes[formula] if isinstance(formula, str) else formula
    name, a, b = formula[0], value_of(formula[1], sizes), value_of(formula[2], sizes)
    if name in ("Div", "ceil_div"):
        return a // b if name == "Div" else (a + b - 1) // b
    if name in ("min", "max"):
        return min(a, b) if name == "min" else max(a, b)
    return a * b if name == "Mult" else a + b if name == "Add" else a - b


class Buffer(NamedTuple):
    name: str
    dtype: str
    role: str
    align: int
    formulas: tuple[Formula, ...]  # of its dimensions
    has_shape: bool  # or only a count, which any shape may hold
    init: dict[str, Any]

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple([value_of(each, sizes) for each in self.formulas])

    def as_declared(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(shape) if self.has_shape else (math.prod(shape),)

    def check_shape(self, shape: Sequence[int], sizes: Mapping[str, int]) -> None:
        wanted = self.shape(sizes)
        if self.as_declared(shape) != wanted:
            need = f"the shape {wanted}" if self.has_shape else f"{wanted[0]} elements"
            raise ValueError(f"{self.name} must have {need}, not the shape {tuple(shape)}")


class Space:
    """A space with values for its fields."""

    def __init__(self, path: str | os.PathLike[str], fields: Fields) -> None:
        self.path = os.path.abspath(path)
        self.settings = {
            name: "..".join(map(str, x)) if isinstance(x, tuple) else x
            for name, x in fields.items()
        }
        words = "space", "kernel", f"--space={self.path}", "--arch=sm_90a", "--json"
        described = json.loads(output_of(*words, *words_for("set", self.settings)))
        self.text: str = described["text"]
        self.name, given = described["op"], fields_in(self.text)
        self.reals = {
            name: float(given.pop(name))
            for name, x in described["problem"].items()
            if isinstance(x, float)
        }
        self.ranges = {
            name: int(x.split("..")[1])
            for name, x in given.items()
            if re.fullmatch(r"\d+\.\.\d+", x)
        }
        self.fixed = {name: x for name, x in given.items() if name not in self.ranges}
        self.buffers = [
            Buffer(
                each["name"],
                DTYPES[each["type"]],
                each["role"],
                each["align"],
                tuple(
                    formula_of(ast.parse(x, mode="eval").body)
                    for x in each.get("shape", [each["count"]])
                ),
                "shape" in each,
                each["init"],
            )
            for each in described["buffers"]
        ]
        self.read = [each for each in self.buffers if each.role != "out"]
        self.written = [each for each in self.buffers if each.role != "in"]

    def sizes_of(self, arrays: Mapping[str, Any], known: Mapping[str, int]) -> dict[str, int]:
        """Checks the arrays. A ranged size that is not `known` is a dimension of one of them."""
        sizes, given = dict(known), [each for each in self.buffers if each.name in arrays]
        for buffer in given:
            shape = buffer.as_declared(arrays[buffer.name].shape)
            for formula, size in zip(buffer.formulas, shape, strict=False):
                if isinstance(formula, str) and formula not in sizes:
                    sizes[formula] = size
        for name in self.ranges:
            if name not in sizes:
                raise TypeError(f"no array's shape gives {name}; pass {name}=")
        for buffer in given:
            dtype = str(arrays[buffer.name].dtype).removeprefix("torch.")
            if dtype != buffer.dtype:
                raise TypeError(f"{buffer.name} must be {buffer.dtype}, not {dtype}")
            buffer.check_shape(arrays[buffer.name].shape, sizes)
        return sizes


def fields_in(problem: str) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in problem.split() if "=" in pair)
