"""The library's generic call, and what it says about a problem's tensors."""

import ctypes
import functools
from collections.abc import Mapping
from typing import NamedTuple

from . import _native
from ._arrays import Array, Arrays, View
from ._database import handle
from ._native import BUFFER, REAL, CArgument, CWorkspace, check, library

# The library keeps a workspace for each stream until the process ends. A larger one is better
# borrowed from the array library's pool.
LARGEST_KEPT_WORKSPACE = 4 << 20


class Tensor(NamedTuple):
    """As in `tune_tensor`."""

    role: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def is_like(self, view: View) -> bool:
        """Dimensions of size 1 do not matter."""
        ours = [pair for pair in zip(self.shape, self.strides, strict=True) if pair[0] != 1]
        theirs = [pair for pair in zip(view.shape, view.strides, strict=True) if pair[0] != 1]
        return view.dtype == self.dtype and ours == theirs

    def allocate(self, arrays: Arrays, like: Array) -> Array:
        if self.strides[-1] == 1:
            return arrays.empty(like, self.shape, self.dtype)
        stored = (*self.shape[:-2], self.shape[-1], self.shape[-2])
        return arrays.empty(like, stored, self.dtype).swapaxes(-1, -2)


@functools.lru_cache(4096)
def tensors_of(problem: str) -> dict[str, Tensor]:
    """Empty for a bad problem, and for a kernel of one's own."""
    found: dict[str, Tensor] = {}
    while name := library().tune_tensor_name(problem.encode(), len(found)):
        each = _native.CTensor(ctypes.sizeof(_native.CTensor))
        check(library().tune_shape(problem.encode(), name, ctypes.byref(each)))
        shape, strides = tuple(each.shape[: each.rank]), tuple(each.strides[: each.rank])
        found[name.decode()] = Tensor(each.role, each.dtype_name.decode(), shape, strides)
    return found


def launch(
    problem: str,
    reals: Mapping[str, float],
    buffers: Mapping[str, int],
    arrays: Arrays,
    like: Array,
) -> None:
    """`reals` has the fields that are not in the text, and `buffers` has addresses."""
    listed = [CArgument(name.encode(), BUFFER, at) for name, at in buffers.items()]
    listed += [CArgument(name.encode(), REAL, real=value) for name, value in reals.items()]
    head = handle(), problem.encode(), (CArgument * len(listed))(*listed), len(listed)
    device, needed, workspace = arrays.view(like).device, ctypes.c_size_t(), CWorkspace()
    with _native.context_of(device):
        check(
            library().tune_call(*head, ctypes.byref(CWorkspace(query=ctypes.pointer(needed))), None)
        )
        if needed.value > LARGEST_KEPT_WORKSPACE:
            scratch = arrays.empty(like, (needed.value,), "uint8")
            workspace = CWorkspace(arrays.view(scratch).address, needed.value)
        check(library().tune_call(*head, ctypes.byref(workspace), arrays.stream(device)))


def call_with(
    arrays: Arrays, problem: str, given: dict[str, Array], reals: dict[str, float]
) -> Array:
    """`libtune.call`, for a problem whose text has all its other fields."""
    tensors = tensors_of(" ".join([problem, *(f"{name}={x}" for name, x in reals.items())]))
    like = next(iter(given.values()))
    for name, tensor in tensors.items():
        if tensor.role == _native.OUTPUT and name not in given:
            given[name] = tensor.allocate(arrays, like)
    device = arrays.view(like).device
    addresses = {}
    for name, array in given.items():
        view = arrays.view(array)
        if view.is_conjugated:
            raise ValueError(f"{name} is lazily conjugated; pass {name}.resolve_conj()")
        if view.device != device:
            raise ValueError(f"{name} is on another GPU than the first array")
        if name in tensors and not tensors[name].is_like(view):
            _, dtype, shape, strides = tensors[name]
            raise ValueError(
                f"{name} must be {dtype} with the shape {shape} and the strides {strides}, not"
                f" {view.dtype} with {tuple(view.shape)} and {tuple(view.strides)}"
            )
        addresses[name] = view.address
    launch(problem, reals, addresses, arrays, like)
    outputs = [given[name] for name, tensor in tensors.items() if tensor.role != _native.INPUT]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
