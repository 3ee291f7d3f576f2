"""torch.compile takes an STFT apart, so compiled code never calls the hooked operator.
This pass keeps it whole where a winner serves, and while calls are being recorded."""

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


torch.library.custom_op("libtune::stft", whole_stft, mutates_args=()).register_fake(whole_stft)


def padded_stft(x: Tensor, pad: int, pad_mode: str, *settings: Any) -> Tensor:
    if pad:
        x = torch.nn.functional.pad(x.reshape(-1, x.shape[-1]), (pad, pad), pad_mode).reshape(
            *x.shape[:-1], -1
        )
    return torch.ops.libtune.stft(x, *settings)


class Examples(TorchArrays):
    """A graph's example tensors have no memory. This describes them as new, contiguous ones."""

    def __init__(self, signal: Tensor, pad: int) -> None:
        self.signal, self.pad = signal, pad

    def view(self, array: Tensor) -> View:
        shape = [size.node.hint if isinstance(size, torch.SymInt) else size for size in array.shape]
        shape[-1] += 2 * self.pad * (array is self.signal)
        return View(
            0, shape, [shape[-1], 1][-len(shape) :], dtype_name(array.dtype), self.device(array)
        )


def is_worth_keeping(x: Tensor, pad: int, settings: list[Any]) -> bool:
    if x.device.type != _hooks.KEY.lower() or x.dtype != torch.float32:
        return False
    if os.environ.get("TUNE_RUN") or os.environ.get("TUNE_RECORD"):
        return True
    if any(isinstance(size, torch.SymInt) and size.node.hint is None for size in x.shape):
        return False
    flags = _switches.read() | _hooks.state.flags
    call = Call("aten::stft", Examples(x, pad), [x, *settings, True, None], flags)
    return bool(call.find(_hooks.state.routers[-1]).outcome == 0)


def example(value: Any) -> Any:
    return value.meta.get("example_value") if isinstance(value, torch.fx.Node) else value


def keep_whole(node: Any) -> None:
    bound = inspect.signature(torch.functional.stft).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    x, nfft, hop, win, window, center, pad_mode, normalized, onesided, is_complex, aligns = (
        bound.args
    )
    if (
        example(node) is None
        or example(node).requires_grad
        or is_complex is not True
        or aligns is not None
    ):
        return
    if any(
        isinstance(each, torch.fx.Node) for each in (nfft, hop, win, center, normalized, onesided)
    ):
        return
    pad, settings = nfft // 2 * bool(center), [nfft, hop, win, window, normalized, onesided]
    if is_worth_keeping(example(x), pad, [example(each) for each in settings]):
        node.op, node.target = "call_function", padded_stft
        node.args, node.kwargs = (x, pad, pad_mode, *settings), {}


def run_pass(graph: Any) -> None:
    """Inductor's cache pickles its settings, so this must be a function of the module's own."""
    if users_pass:
        users_pass(graph)
    for node in graph.nodes if _hooks.state.hooks else []:
        is_method = (node.op, node.target) == ("call_method", "stft")
        if is_method or node.target is torch.functional.stft:
            keep_whole(node)


users_pass: Callable[[Any], None] | None = config.pre_grad_custom_pass
config.pre_grad_custom_pass = run_pass
