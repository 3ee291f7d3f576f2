"""The gradients of the package's own operators, which winners may serve too. The activation runs
apart, since its gradient needs its input."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _plain
from ._native import INPUT_GRAD, INVERSE, INVERSE_GRAD

Runner = Callable[[str, Sequence[Any]], Tensor]


class Product(torch.autograd.Function):  # type: ignore[misc]
    """For a `w` with at least two dimensions, and exactly two if it `is_linear`."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w: Tensor, bias: Tensor, is_linear: bool, run: Runner
    ) -> Tensor:
        ctx.save_for_backward(x, w)
        ctx.is_linear, ctx.run = is_linear, run
        return run("product", (x.detach(), w.detach(), detached(bias), is_linear, None))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        def product(a: Tensor, b: Tensor) -> Tensor:
            return ctx.run("product", (a, b, None, False, None))

        x, w = ctx.saved_tensors
        dx = dw = dbias = None
        dy = dy.contiguous()
        rows = dy.reshape(-1, dy.shape[-1])
        if ctx.needs_input_grad[0]:
            dx = product(dy, w if ctx.is_linear else w.mT).sum_to_size(x.shape)
        if ctx.needs_input_grad[1] and w.ndim > 2:
            dw = product(x.mT, dy).sum_to_size(w.shape)
        elif ctx.needs_input_grad[1]:
            x = x.reshape(-1, x.shape[-1])
            dw = product(rows.mT, x) if ctx.is_linear else product(x.mT, rows)
        if ctx.needs_input_grad[2]:
            dbias = rows.sum(0)
        return dx, dw, dbias, None, None


class Convolution(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor, settings: Any, run: Runner) -> Tensor:
        ctx.save_for_backward(x, w)
        ctx.settings, ctx.run = settings, run
        return run("convolution", (x.detach(), w.detach(), detached(bias), *settings))

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, w = ctx.saved_tensors
        *layer, _, fft, transposed, out_pad = ctx.settings
        dy = dy.contiguous()

        def gradient(of_weights: bool) -> Tensor:
            settings = *layer, of_weights, fft, transposed, out_pad
            return ctx.run("convolution_gradient", (x, w, dy, *settings))

        dx = gradient(False) if ctx.needs_input_grad[0] else None
        dw = gradient(True) if ctx.needs_input_grad[1] else None
        channels_last = layer[0]
        dbias = dy.sum((0, 1 if channels_last else 2)) if ctx.needs_input_grad[2] else None
        return dx, dw, dbias, None, None


class Transform(torch.autograd.Function):  # type: ignore[misc]
    """An STFT or its inverse. `backward_settings` are `transform`'s, from its direction on."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, window: Tensor, settings: Any, backward_settings: Any, run: Runner
    ) -> Tensor:
        ctx.save_for_backward(window)
        ctx.settings, ctx.run = backward_settings, run
        name = "spectrogram" if backward_settings[0] == INPUT_GRAD else "transform"
        return run(name, (x.detach(), window, None, *settings)).detach()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dy = dy.resolve_conj().contiguous()
        dx = ctx.run("transform", (dy, *ctx.saved_tensors, None, *ctx.settings))
        return dx, None, None, None, None


def has_rule(name: str, arguments: Sequence[Any]) -> bool:
    """A transform has one only for a real signal and a fixed window, without a mel bank."""
    if name not in _plain.TRANSFORMS:
        return name in ("product", "convolution") and not arguments[0].is_complex()
    x, window, *rest = arguments
    if window is not None and (window.requires_grad or window.is_complex()):
        return False
    if name == "transform":
        return bool(rest[1] == INVERSE and not rest[-1])
    is_plain = rest[0] is None and rest[7] in ("reflect", "constant") and not any(rest[13:])
    return is_plain and not x.is_complex()


def run_transform(name: str, arguments: Sequence[Any], runner: Runner) -> Tensor:
    x, window, mask, *settings = arguments
    if name == "spectrogram":
        backward = INPUT_GRAD, *settings[2:9], x.shape[-1], 0
    else:
        x = x if mask is None else x * mask
        backward = INVERSE_GRAD, *settings[1:9], x.shape[-2]
    return Transform.apply(x, window, tuple(settings), backward, runner)


def detached(x: Tensor | None) -> Tensor | None:
    return None if x is None else x.detach()


def run(name: str, arguments: Sequence[Any], runner: Runner) -> Tensor:
    """`runner` runs an operator in whatever way its arguments need."""
    if name in _plain.TRANSFORMS:
        return run_transform(name, arguments, runner)
    x, w, bias, *settings = arguments
    if name == "convolution":
        *layer, activation, fft, transposed, out_pad, slope, residual = settings
        y = Convolution.apply(x, w, bias, (*layer, None, fft, transposed, out_pad), runner)
        y = _plain.activated(y, activation, slope)
        return y if residual is None else y + residual
    is_linear, activation = settings
    is_usual = (
        w.ndim == 2 or (w.ndim > 2 and x.ndim > 1 and not is_linear)
    ) and x.numel() * w.numel() > 0
    if not is_usual or (bias is not None and bias.shape != w.shape[:1]):
        return _plain.run(name, arguments)
    return _plain.activated(Product.apply(x, w, bias, is_linear, runner), activation)
