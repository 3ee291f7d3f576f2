"""PyTorch's tensors, and a custom operator such as libtune::product for each one of _plain.py."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _gradients, _plain
from ._arrays import UnsupportedError, View, dtype_name
from ._database import counts
from ._route import try_tuned

# The public way builds a Stream object, which takes longer than a launch.
raw_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda device: torch.cuda.current_stream(device).cuda_stream,
)

PLAIN_TYPES = Tensor, torch.nn.Parameter
SCALAR_TYPES = {torch.float16: 5, torch.float32: 6, torch.bfloat16: 15}  # as in c10::ScalarType


class TorchArrays:
    def device(self, array: Tensor) -> int:
        if not array.is_cuda:
            raise UnsupportedError
        return int(array.get_device())

    def view(self, array: Tensor) -> View:
        if type(array) not in PLAIN_TYPES or array.is_neg():
            raise UnsupportedError
        try:
            address, strides = array.data_ptr(), array.stride()
        except RuntimeError as error:  # sparse, or inside vmap
            raise UnsupportedError from error
        dtype, device = dtype_name(array.dtype), self.device(array)
        return View(address, array.shape, strides, dtype, device, array.is_conj())

    def signature(self, array: Tensor) -> Hashable:
        if type(array) not in PLAIN_TYPES or array.is_neg():
            raise UnsupportedError
        try:
            array.data_ptr()
            return array.shape, array.stride(), array.dtype, self.device(array)
        except RuntimeError as error:
            raise UnsupportedError from error

    def address(self, array: Tensor) -> int:
        return int(array.data_ptr())

    def empty(self, like: Tensor, shape: Sequence[int], dtype: str | None = None) -> Tensor:
        kind = getattr(torch, dtype) if dtype else like.dtype
        return like.new_empty(shape) if kind is like.dtype else like.new_empty(shape, dtype=kind)

    def stream(self, device: int) -> int:
        return int(raw_stream(device))


has_names = getattr(Tensor, "has_names", lambda array: False)  # PyTorch 2.16 has no named tensors


class HookedArrays(TorchArrays):
    def view(self, array: Tensor) -> View:
        if has_names(array) or array._is_zerotensor():
            raise UnsupportedError
        return super().view(array)


arrays = TorchArrays()


def converted(array: Tensor, dtype: str) -> Tensor:
    """Contiguous and of this type. It is a copy only if it must be."""
    return array.to(getattr(torch, dtype)).contiguous()


def aten_operator(name: str) -> Any:
    """By a name such as aten::mm.out."""
    base, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, base), overload or "default")


def as_words_take(argument: Any) -> Any:
    """An argument of PyTorch's operator, as the C++ hooks see it."""
    if isinstance(argument, torch.dtype):
        return SCALAR_TYPES.get(argument, -1)
    is_list = isinstance(argument, list | tuple)
    return (
        argument[0]
        if is_list and len(argument) == 1 and isinstance(argument[0], Tensor)
        else argument
    )


def tuned_or_plain(name: str, arguments: Sequence[Any]) -> Tensor:
    """Both give one layout, so that a recording run poses the problems that a tuned run will."""
    out = try_tuned(name, arrays, arguments)
    return _plain.run(name, arguments) if out is None else out


def register(name: str) -> None:
    plain = _plain.OPERATORS[name]

    def real(*arguments: Any) -> Tensor:
        return tuned_or_plain(name, arguments)

    schema = torch.library.infer_schema(plain, mutates_args=())
    operator = torch.library.custom_op(f"libtune::{name}", real, mutates_args=(), schema=schema)
    operator.register_fake(lambda *arguments: plain(*arguments).contiguous())


for each in _plain.OPERATORS:
    register(each)


def needs_gradient(arguments: Iterable[Any]) -> bool:
    if torch.is_grad_enabled():
        for each in arguments:
            if isinstance(each, Tensor) and each.requires_grad:
                return True
    return False


def needs_tangent() -> bool:
    return bool(getattr(forward_ad, "_current_level", -1) >= 0)


def is_watched() -> bool:
    """Whether make_fx, a FLOP counter, functionalize or the like expects to see every operator."""
    state = torch._C
    return bool(
        state._len_torch_dispatch_stack()
        or state._are_functorch_transforms_active()
        or state._dispatch_tls_is_dispatch_key_included(state.DispatchKey.PreDispatch)
    )


def autocast(name: str, arguments: Sequence[Any]) -> Tensor:
    """Casts as autocast does for PyTorch's operator. It leaves f64 alone, and so an STFT."""
    device = arguments[0].device.type
    narrow = torch.get_autocast_dtype(device)

    def cast(x: Any) -> Any:
        is_cast = isinstance(x, Tensor) and x.is_floating_point() and x.dtype != torch.float64
        return x.to(narrow) if is_cast and name not in _plain.FULL_PRECISION else x

    with torch.autocast(device, enabled=False):
        return run(name, [cast(each) for each in arguments])


def run(name: str, arguments: Sequence[Any]) -> Tensor:
    """An eager call goes around the dispatcher, which takes several times as long as a launch."""
    if torch.is_autocast_enabled("cuda" if arguments[0].is_cuda else "cpu"):
        return autocast(name, arguments)
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    gradient = needs_gradient(arguments)
    has_none = needs_tangent() or (
        gradient and (torch.jit.is_tracing() or not _gradients.has_rule(name, arguments))
    )
    if has_none or (not traced and is_watched()):
        if not traced:
            counts["gradient" if has_none else "unsupported"] += 1
        return _plain.run(name, arguments)
    if gradient:
        return _gradients.run(name, arguments, run)
    if traced:
        return getattr(torch.ops.libtune, name)(*arguments)
    return tuned_or_plain(name, arguments)
