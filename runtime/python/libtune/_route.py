"""Describes a call in words, asks the library for its route, and follows that. torch/route.h has
the terms, and torch/hooks.cpp does the same in C++."""

import ctypes
import functools
import itertools
import numbers
import sys
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

from ._arrays import Array, Arrays, UnsupportedError
from ._call import Tensor
from ._database import Outcome, counts, router, settings
from ._native import OUTPUT, CRoute, Flag, check, library

NONE, OTHER, INTEGER, REAL, LIST, TENSOR, CONJUGATE = range(7)
HEAD_WORDS, MOST_RANK, MOST_OPERANDS, SECOND_RESULT, BEYOND_F32 = 3, 8, 16, 15, 4
OUTCOMES = ("tuned", "miss", "vendor", "unsupported", "untimed")

# The values of tune.h's enums.
DTYPES = {"float32": 0, "float16": 1, "bfloat16": 2, "float64": 4, "float8_e4m3fn": 5, "int8": 7}
DTYPES |= {"uint8": 8, "int32": 11, "uint32": 12, "complex64": 15, "complex128": 17}
DTYPE_NAMES = {code: name for name, code in DTYPES.items()}
CHOICES = {"relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4, "leaky_relu": 5}
CHOICES |= {"reflect": 0, "constant": 1, "i4": 1, "i8": 2, "e2m1": 3}

SETTINGS = (float, str, list, tuple, numbers.Number)  # any other argument is an array
PRECISIONS = {
    "f32": 0,
    "tf32": Flag.TF32_PRODUCTS | Flag.TF32_CONVOLUTIONS,
    "f32x3": Flag.F32X3_PRODUCTS,
}


@functools.cache
def operators() -> dict[str, int]:
    names = itertools.takewhile(bool, map(library().tune_route_operator, itertools.count()))
    return {name.decode(): number for number, name in enumerate(names)}


def class_of(real: float) -> int:
    if not abs(real) < 3e38:
        return BEYOND_F32
    return -1 if real < 0 else int(real) if real in (0, 1, 2) else 3


def words_of_setting(value: object) -> Sequence[int]:
    if isinstance(value, str):
        return (INTEGER, CHOICES[value]) if value in CHOICES else (OTHER,)
    if isinstance(value, numbers.Integral):
        return INTEGER, int(value)
    if isinstance(value, numbers.Real):
        return REAL, class_of(float(value))
    if isinstance(value, list | tuple) and len(value) <= MOST_RANK:
        return (LIST, len(value), *value) if all(isinstance(x, int) for x in value) else (OTHER,)
    return (OTHER,)


identities: dict[int, int] = {}
next_identity = itertools.count(1 << 31)  # the C++ hooks count from 1


def stamp_of(array: Array) -> int:
    """As route.h asks. Only PyTorch counts an array's changes, and not in inference mode."""
    if id(array) not in identities:
        identities[id(array)] = next(next_identity)
        weakref.finalize(array, identities.pop, id(array), None)
    is_counted = hasattr(array, "is_inference") and not array.is_inference()
    return identities[id(array)] << 32 | (array._version if is_counted else 0)


class Call:
    """One call of an operator, whose first argument is an array."""

    __slots__ = ("arguments", "arrays", "values", "words")

    def __init__(self, name: str, arrays: Arrays, arguments: Sequence[Any], flags: int) -> None:
        words, device = [operators()[name], 0, flags], None
        values = array("Q", bytes(8 * MOST_OPERANDS))
        for number, each in enumerate(arguments):
            if each is None:
                words.append(NONE)
            elif isinstance(each, int):
                words += INTEGER, each
            elif isinstance(each, SETTINGS):
                words += words_of_setting(each)
                if isinstance(each, numbers.Real):
                    memoryview(values).cast("B").cast("d")[number] = float(each)
            else:
                try:
                    address, shape, strides, dtype, place, is_conjugated = arrays.view(each)
                except UnsupportedError:
                    place = -1
                device = place if device is None else device
                if place < 0 or place != device or len(shape) > MOST_RANK:
                    words.append(OTHER)
                    continue
                values[number], low_bits = address, address | 16
                words += (
                    CONJUGATE if is_conjugated else TENSOR,
                    DTYPES.get(dtype, -1),
                    low_bits & -low_bits,
                    len(shape),
                    *shape,
                    *strides,
                )
        words[1] = max(device or 0, 0)
        self.arrays, self.arguments, self.values, self.words = (
            arrays,
            arguments,
            values,
            array("q", words),
        )

    def find(self, through: ctypes.c_void_p) -> CRoute:
        route, values = CRoute(), self.values.buffer_info()[0]
        find = library().tune_route_find
        if status := find(through, *self.words.buffer_info(), values, ctypes.addressof(route)):
            check(status)
        tell(route.notice)
        return route

    def is_served(self, through: ctypes.c_void_p) -> bool:
        return bool(library().tune_route_serves(through, *self.words.buffer_info()))

    def follow(self, through: ctypes.c_void_p, route: CRoute) -> tuple[Array, Array | None, int]:
        """Both results, and the launch's status. Only PyTorch's own operators have copies."""
        arrays, arguments, values = self.arrays, self.arguments, self.values
        like, copies, second, workspace = arguments[0], [], None, None
        for number in range(route.copies.bit_length()):
            if route.copies >> number & 1:
                copies.append(arrays.empty(arguments[number], arguments[number].shape))
                values[number] = arrays.address(copies[-1].copy_(arguments[number]))
        if route.out >= 0:
            result = arguments[route.out]
        else:
            shape, strides = route.shape[: route.rank], route.strides[: route.rank]
            result = Tensor(OUTPUT, DTYPE_NAMES[route.dtype], shape, strides).allocate(arrays, like)
        if route.second_length:
            second = arrays.empty(like, (route.second_length,))
            values[SECOND_RESULT] = arrays.address(second)
        if route.stamped >= 0:
            route.stamp = stamp_of(arguments[route.stamped])
        if route.addend >= 0:
            result.copy_(arguments[route.addend])
        if route.workspace_bytes:
            copies.append(arrays.empty(like, (route.workspace_bytes,), "uint8"))
            workspace = arrays.address(copies[-1])
        places = values.buffer_info()[0], arrays.address(result), workspace
        stream = arrays.stream(self.words[1])
        status = library().tune_route_launch(through, ctypes.addressof(route), *places, stream)
        return result, second, status


def tell(notice: bytes | None) -> None:
    if notice:
        print("tune:", notice.decode(errors="replace"), file=sys.stderr)


def try_tuned(name: str, arrays: Arrays, arguments: Sequence[Any]) -> Array | None:
    """One of the package's own operators: runs a winner if one serves, and counts what happened.
    The result is new and contiguous. _plain.py has PyTorch's versions."""
    through = router()
    call = Call(f"libtune::{name}", arrays, arguments, PRECISIONS[settings.f32_precision])
    route, result = call.find(through), None
    if route.outcome == 0:
        result, _, status = call.follow(through, route)
        check(status)
    outcome: Outcome = OUTCOMES[route.outcome]  # type: ignore[assignment]
    counts[outcome] += 1
    return result
