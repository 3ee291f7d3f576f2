"""What a launch needs from an array library."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

Array = Any  # a torch.Tensor or a cupy.ndarray; neither library is required


class View(NamedTuple):
    address: int
    shape: Sequence[int]
    strides: Sequence[int]  # in elements
    dtype: str  # as PyTorch and NumPy name it
    device: int
    is_conjugated: bool = False  # lazily


class UnsupportedError(Exception):
    """No kernel takes these arguments, which may still be right for PyTorch."""


class Arrays(Protocol):
    def view(self, array: Array) -> View: ...

    def signature(self, array: Array) -> Hashable:
        """What a view has besides the address, in less time."""

    def address(self, array: Array) -> int: ...

    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        """`dtype` is a name that PyTorch and NumPy share; the default is that of `like`."""

    def stream(self, device: int) -> int: ...


@functools.cache
def dtype_name(dtype: object) -> str:
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")


def is_tensor(value: object) -> bool:
    """Code that torch.compile traces must not touch sys.modules. The tracer would go through
    the whole table, and fails if anything is imported meanwhile."""
    return hasattr(value, "__torch_function__")
