"""CuPy's arrays. Where no stored kernel serves, PyTorch works on them through DLPack."""

import importlib.util
import sys
from collections.abc import Hashable, Sequence
from typing import Any

from ._arrays import Array, UnsupportedError, View, dtype_name, is_tensor
from ._native import Error, Status
from ._route import try_tuned


def is_array(value: object) -> bool:
    if is_tensor(value):
        return False
    return "cupy" in sys.modules and isinstance(value, sys.modules["cupy"].ndarray)


class CuPyArrays:
    def view(self, array: Array) -> View:
        if not is_array(array):
            raise TypeError(f"expected a CuPy array, not {type(array).__name__}")
        if any(stride % array.itemsize for stride in array.strides):
            raise UnsupportedError
        strides = [stride // array.itemsize for stride in array.strides]
        return View(array.data.ptr, array.shape, strides, dtype_name(array.dtype), array.device.id)

    def signature(self, array: Array) -> Hashable:
        view = self.view(array)
        return view.shape, array.strides, view.dtype, view.device

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype or like.dtype)

    def stream(self, device: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)


arrays = CuPyArrays()


def converted(array: Array, dtype: str) -> Array:
    """Contiguous and of this type. It is a copy only if it must be."""
    return array.astype(dtype, order="C", copy=False)


def forwards(array: Array) -> Array:
    """PyTorch has no negative strides, and ends the process if DLPack brings it one."""
    return array.copy() if any(stride < 0 for stride in array.strides) else array


def run(name: str, arguments: Sequence[Any]) -> Array:
    out = try_tuned(name, arrays, arguments)
    if out is not None:
        return out
    if not importlib.util.find_spec("torch"):
        raise Error("no stored kernel serves this call, and PyTorch is not installed", Status.MISS)
    import torch

    from . import _plain

    tensors = (torch.from_dlpack(forwards(x)) if is_array(x) else x for x in arguments)
    return sys.modules["cupy"].from_dlpack(_plain.run(name, list(tensors)))
