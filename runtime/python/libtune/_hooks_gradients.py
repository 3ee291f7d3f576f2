"""PyTorch has no operator for the gradient of `stft` or `istft`: autograd records their many steps.
Where a winner serves that gradient, a hook calls an operator from here, which records one."""

from typing import Any

import torch
from torch import Tensor

from . import _hooks, _plain, _switches
from ._native import INPUT_GRAD, INVERSE_GRAD, Flag
from ._route import Call, tell
from ._torch import HookedArrays, aten_operator, is_watched

arrays = HookedArrays()


def backward_call(name: str, arguments: list[Any], flags: int) -> Call:
    return Call(name, arrays, arguments, flags | Flag.BACKWARD)


def plain_gradient(name: str, dy: Tensor, window: Tensor, rest: list[Any], shape: Any) -> Tensor:
    """`shape` is the input's, and `rest` has the arguments from n_fft on."""
    nfft, hop, win, _, *more = rest
    sizes = nfft, hop or nfft // 4, win or nfft
    if name == "aten::stft":
        settings = *sizes, False, "constant", more[0], more[1] is not False, shape[-1], 0
        return _plain.transform(dy.mT, window, None, INPUT_GRAD, *settings)
    settings = *sizes, more[0], "constant", more[1], shape[-2] != nfft, 0, shape[-1]
    return _plain.transform(dy, window, None, INVERSE_GRAD, *settings).mT.contiguous()


class WithGradient(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, window: Tensor | None, name: str, rest: list[Any]) -> Tensor:
        ctx.save_for_backward(window)
        ctx.name, ctx.rest, ctx.shape, ctx.router = name, rest, x.shape, _hooks.state.routers[-1]
        ctx.call = backward_call(name, [x, *rest], _switches.read() | _hooks.state.flags)
        ctx.call.arguments = []  # which would keep x alive
        return aten_operator(name)(x, *rest).detach()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (window,), call = ctx.saved_tensors, ctx.call
        if type(dy) is Tensor and not torch.is_grad_enabled() and not is_watched():
            packed = (dy.mT if dy.is_complex() else dy).resolve_conj().resolve_neg().contiguous()
            call.arguments, call.values[0] = [packed, *ctx.rest], packed.data_ptr()
            if (route := call.find(ctx.router)).outcome == 0:
                gradient, _, status = call.follow(ctx.router, route)
                call.arguments = []
                tell(route.notice)
                if not status:
                    return gradient, None, None, None
        return plain_gradient(ctx.name, dy, window, ctx.rest, ctx.shape), None, None, None


def with_gradient(name: str, *given: Any) -> Tensor:
    defaults = [each.default_value for each in aten_operator(name)._schema.arguments]
    x, *rest = *given, *defaults[len(given) :]
    return WithGradient.apply(x, rest[3], name, rest)


library = torch.library.Library("libtune", "FRAGMENT")
for each in ("stft", "istft"):
    signature = str(aten_operator(each)._schema).removeprefix(f"aten::{each}")
    library.define(f"{each}_with_gradient{signature}")
    library.impl(
        f"{each}_with_gradient",
        lambda *given, name=f"aten::{each}": with_gradient(name, *given),
        "CompositeImplicitAutograd",
    )
