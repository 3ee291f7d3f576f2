"""The winner of a user's own space, as a function of arrays."""

import ctypes
import importlib
import os
import struct
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _cupy, _native
from ._arrays import Array, Arrays, UnsupportedError, View
from ._database import handle
from ._native import BUFFER, REAL, check, library
from ._operators import backend_of
from ._own_space import Buffer, Fields, Space

MOST_REMEMBERED = 4096
ARGUMENT = struct.Struct("PiPqd")  # tune_argument

kernels: dict[str, "Kernel"] = {}  # by `key`, for compiled code


class Launch(NamedTuple):
    """What follows from the types, shapes and strides of a call's arrays."""

    database: ctypes.c_void_p
    kernel: ctypes.c_void_p
    device: int
    shapes: dict[str, tuple[int, ...]]  # of the outputs to allocate
    # For each buffer: its name, that name's address, and the bits of its own address that
    # make a copy necessary. An input that is not contiguous has them all.
    buffers: list[tuple[str, int, int]]


def is_contiguous(view: View) -> bool:
    step = 1
    for size, stride in zip(reversed(view.shape), reversed(view.strides), strict=True):
        if size > 1 and stride != step:
            return False
        step *= size
    return True


class Kernel:
    """Launches the stored winner of a space. `fields` and `objective` are as it was tuned.

    A call takes the `in` and `inout` buffers in the space's order, and returns the `out` and
    `inout` ones. Keywords may give buffers, floats and ranged sizes. There is no gradient.
    """

    def __init__(
        self,
        space: str | os.PathLike[str],
        fields: Fields | None = None,
        *,
        objective: str = "time",
    ) -> None:
        self.mark = {"time": "", "energy": "+energy"}[objective]
        self.space = Space(space, fields or {})
        self.result: dict[str, Any] | None = None  # of the search, if `tune_kernel` made this
        self.key = f"{self.space.text} {self.mark} {self.space.buffers}"
        self.launches: dict[object, Launch] = {}
        names = [*(each.name for each in self.space.buffers), *self.space.reals]
        self.read_names = [each.name for each in self.space.read]
        self.starts = {each.name: start_of(each) for each in self.space.written}
        self.c_names = {name: ctypes.create_string_buffer(name.encode()) for name in names}
        kernels[self.key] = self
        if "torch" in sys.modules:
            importlib.import_module("libtune._own_operator")

    def __call__(self, *arrays: Any, **named: Any) -> Any:
        if named or len(arrays) != len(self.read_names):
            given, reals, sizes = self.sort(arrays, named)
        else:
            given, reals, sizes = dict(zip(self.read_names, arrays)), self.space.reals, {}  # noqa: B905
        backend = backend_of(next(iter(given.values()), None))
        if backend is not _cupy and backend.needs_gradient(given.values()):
            raise RuntimeError(
                f"{self.space.name} has no gradient; use torch.no_grad or an autograd.Function"
            )
        if backend is _cupy or not backend.torch.compiler.is_compiling():
            self.launch(backend.arrays, given, reals, sizes)
        else:
            from ._own_operator import trace

            trace(self, given, reals, sizes)
        written = [given[name] for name in self.starts]
        return written[0] if len(written) == 1 else tuple(written)

    def sort(
        self, arrays: Sequence[Array], named: Mapping[str, Any]
    ) -> tuple[dict[str, Array], dict[str, float], dict[str, int]]:
        """A call's arrays, floats and sizes."""
        space = self.space
        given = dict(zip(self.read_names, arrays, strict=False))
        reals, sizes = dict(space.reals), {}
        for name, value in named.items():
            if name in reals:
                reals[name] = float(value)
            elif name in space.ranges:
                sizes[name] = value
            elif name in self.c_names and name not in given:
                given[name] = value
            else:
                raise TypeError(f"{space.name} has no argument {name}, or was given it twice")
        if len(arrays) > len(space.read) or not all([name in given for name in self.read_names]):
            raise TypeError(f"{space.name} takes {', '.join(self.read_names)}")
        return given, reals, sizes

    def missing_shapes(
        self, given: Mapping[str, Array], sizes: Mapping[str, int]
    ) -> dict[str, tuple[int, ...]]:
        """An output that has only a count takes the shape of an input with the same count."""
        shapes = {}
        for buffer in self.space.written:
            if buffer.name in given:
                continue
            if buffer.init["kind"] != "poison" and start_of(buffer) is None:
                raise TypeError(f"pass {buffer.name}=, since the space gives it contents")
            alike = [each for each in self.space.read if each.formulas == buffer.formulas]
            is_free = alike and not buffer.has_shape
            shapes[buffer.name] = (
                tuple(given[alike[0].name].shape) if is_free else buffer.shape(sizes)
            )
        return shapes

    def allocate(
        self, arrays: Arrays, given: dict[str, Array], shapes: Mapping[str, Sequence[int]]
    ) -> None:
        like = next(iter(given.values()))
        for buffer in self.space.written:
            if buffer.name in shapes:
                given[buffer.name] = arrays.empty(like, shapes[buffer.name], buffer.dtype)
            if buffer.role == "out" and (start := self.starts[buffer.name]) is not None:
                given[buffer.name][...] = start

    def find(
        self, given: Mapping[str, Array], views: Mapping[str, View], known: Mapping[str, int]
    ) -> Launch:
        space, sizes = self.space, self.space.sizes_of(given, known)
        device, *others = {view.device for view in views.values()}
        if others:
            raise ValueError(f"the arrays of {space.name} are on several GPUs")
        scattered = [name for name, view in views.items() if not is_contiguous(view)]
        for buffer in space.written:
            if buffer.name in scattered:
                raise ValueError(f"{buffer.name} must be contiguous, since it is written")
        pairs = (f"{name}={value}" for name, value in (space.fixed | sizes).items())
        masks = {each.name: (each.align - 1) * (each.role == "in") for each in space.buffers}
        masks |= dict.fromkeys(scattered, -1)
        buffers = [(name, ctypes.addressof(self.c_names[name]), x) for name, x in masks.items()]
        shapes = self.missing_shapes(given, sizes)
        found = Launch(handle(), ctypes.c_void_p(), device, shapes, buffers)
        with _native.context_of(device):
            check(
                library().tune_find(
                    found.database,
                    " ".join([space.name, *pairs, self.mark]).encode(),
                    ctypes.byref(found.kernel),
                )
            )
        return found

    def launch(
        self,
        arrays: Arrays,
        given: dict[str, Array],
        reals: Mapping[str, float],
        sizes: Mapping[str, int],
    ) -> None:
        """Adds the outputs that `given` lacks."""
        try:
            key = (*given, *map(arrays.signature, given.values()), *sizes.items())
        except UnsupportedError:
            raise TypeError("the arrays must be plain, dense and on a GPU") from None
        found = self.launches.get(key)
        if not found or found.database is not handle():
            if len(self.launches) == MOST_REMEMBERED:
                self.launches.clear()
            views = {name: arrays.view(x) for name, x in given.items()}
            found = self.launches[key] = self.find(given, views, sizes)
        self.allocate(arrays, given, found.shapes)
        packed, copies = [], []
        for name, c_name, mask in found.buffers:
            address = arrays.address(x := given[name])
            if address & mask:
                copies.append(arrays.empty(x, x.shape))
                copies[-1][...] = x
                address = arrays.address(copies[-1])
            packed.append(ARGUMENT.pack(c_name, BUFFER, address, 0, 0))
        for name, real in reals.items():
            packed.append(ARGUMENT.pack(ctypes.addressof(self.c_names[name]), REAL, 0, 0, real))
        call = found.kernel, b"".join(packed), len(packed), None, arrays.stream(found.device)
        if _native.is_current(found.device):
            return check(library().tune_launch(*call))
        with _native.context_of(found.device):
            return check(library().tune_launch(*call))


def start_of(buffer: Buffer) -> float | None:
    """The constant that the space fills it with, if it does."""
    low: float | None = buffer.init.get("low")
    return low if low == buffer.init.get("high") else None
