"""torch.compile takes an STFT or its inverse apart, so compiled code never calls the hooked
operator. This pass keeps it whole where a winner serves, and while calls are being recorded."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config

from . import _hooks, _switches
from ._arrays import View, dtype_name
from ._route import Call
from ._torch import TorchArrays

TYPES = {"aten::stft": torch.float32, "aten::istft": torch.complex64}  # of the input


def whole_stft(
    x: Tensor,
    nfft: int,
    hop: int | None,
    win: int | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
) -> Tensor:
    return torch.ops.aten.stft.default(x, nfft, hop, win, window, normalized, onesided, True)


def whole_istft(
    x: Tensor,
    nfft: int,
    hop: int | None,
    win: int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
) -> Tensor:
    settings = nfft, hop, win, window, center, normalized, onesided, length
    return torch.ops.aten.istft.default(x, *settings).contiguous()


torch.library.custom_op("libtune::stft", whole_stft, mutates_args=()).register_fake(whole_stft)
torch.library.custom_op("libtune::istft", whole_istft, mutates_args=()).register_fake(whole_istft)


def padded_stft(x: Tensor, pad: int, pad_mode: str, *settings: Any) -> Tensor:
    if pad:
        x = torch.nn.functional.pad(x.reshape(-1, x.shape[-1]), (pad, pad), pad_mode).reshape(
            *x.shape[:-1], -1
        )
    return torch.ops.libtune.stft(x, *settings)


def example(value: Any) -> Any:
    """What a graph's value was when it was traced. A size that nothing has shown is None."""
    value = value.meta.get("example_value") if isinstance(value, torch.fx.Node) else value
    return value.node.hint if isinstance(value, torch.SymInt) else value


class Examples(TorchArrays):
    """A graph's example tensors have no memory. This describes them as new ones, and `signal` as it
    will be after its padding."""

    def __init__(self, signal: Tensor, pad: int) -> None:
        self.signal, self.pad = signal, pad

    def view(self, array: Tensor) -> View:
        shape, strides = list(map(example, array.shape)), list(map(example, array.stride()))
        if self.pad and array is self.signal:
            shape[-1] += 2 * self.pad
            strides = [shape[-1], 1][-len(shape) :]
        return View(0, shape, strides, dtype_name(array.dtype), self.device(array))


def is_worth_keeping(name: str, node: Any, arguments: list[Any], pad: int = 0) -> bool:
    """The operators here have no gradient, and take no setting that varies but a length."""
    x, *settings = map(example, arguments)
    varies = any(
        isinstance(each, torch.fx.Node) and not isinstance(example(each), Tensor)
        for each in arguments[:8]
    )
    if example(node) is None or example(node).requires_grad or varies:
        return False
    if x.device.type != _hooks.KEY.lower() or x.dtype != TYPES[name]:
        return False
    if os.environ.get("TUNE_RUN") or os.environ.get("TUNE_RECORD"):
        return True
    if None in map(example, (*x.shape, *x.stride())):
        return False
    call = Call(name, Examples(x, pad), [x, *settings], _switches.read() | _hooks.state.flags)
    return call.is_served(_hooks.state.routers[-1])


def keep_stft(node: Any) -> None:
    bound = inspect.signature(torch.functional.stft).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    x, nfft, hop, win, window, center, pad_mode, normalized, onesided, is_complex, aligns = (
        bound.args
    )
    is_known = isinstance(nfft, int) and isinstance(center, int)
    if not is_known or is_complex is not True or aligns is not None:
        return
    pad, settings = nfft // 2 * bool(center), [nfft, hop, win, window, normalized, onesided]
    if is_worth_keeping("aten::stft", node, [x, *settings, True, None], pad):
        node.op, node.target = "call_function", padded_stft
        node.args, node.kwargs = (x, pad, pad_mode, *settings), {}


def keep_istft(node: Any) -> None:
    formals = torch.ops.aten.istft.default._schema.arguments[len(node.args) :]
    named = {"self": node.kwargs.get("input"), **node.kwargs}
    arguments = [*node.args, *(named.get(each.name, each.default_value) for each in formals)]
    if arguments[-1] is False and is_worth_keeping("aten::istft", node, arguments):
        node.op, node.target = "call_function", torch.ops.libtune.istft.default
        node.args, node.kwargs = tuple(arguments[:-1]), {}


def run_pass(graph: Any) -> None:
    """Inductor's cache pickles its settings, so this must be a function of the module's own."""
    if users_pass:
        users_pass(graph)
    for node in graph.nodes if _hooks.state.hooks else []:
        method = node.target if node.op == "call_method" else None
        if method == "stft" or node.target is torch.functional.stft:
            keep_stft(node)
        elif method == "istft" or node.target is torch.istft:
            keep_istft(node)


users_pass: Callable[[Any], None] | None = config.pre_grad_custom_pass
config.pre_grad_custom_pass = run_pass
