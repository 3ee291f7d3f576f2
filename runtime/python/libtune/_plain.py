"""PyTorch's own operators, with the arguments and the dimensions of the package's own. They go
to `torch.ops.aten`, since a program may have put ours in place of `torch.stft` and its like."""

import contextlib
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ._database import settings
from ._native import INPUT_GRAD, INVERSE
from ._plain_layers import by_expert, decoded

aten = torch.ops.aten
switching = threading.RLock()

TRANSFORMS = "spectrogram", "transform"
FULL_PRECISION = *TRANSFORMS, "resampling"  # which follow neither autocast nor TF32


@contextlib.contextmanager
def tf32_set(flags: Any, allowed: bool) -> Iterator[None]:
    """PyTorch has only global switches. 2.9 renames them, and mixing the two names fails."""
    is_new = hasattr(torch.backends.cudnn, "conv")
    name = "fp32_precision" if is_new else "allow_tf32"
    with switching:
        before = getattr(flags, name)
        if (before in ("tf32", True)) == allowed:
            yield
            return
        setattr(flags, name, ("tf32" if allowed else "ieee") if is_new else allowed)
        try:
            yield
        finally:
            setattr(flags, name, before)


def precision_of(name: str, x: Tensor) -> contextlib.AbstractContextManager[None]:
    """Sets the f32 precision that a winner would have."""
    if x.dtype not in (torch.float32, torch.complex64) or torch.compiler.is_compiling():
        return contextlib.nullcontext()
    cudnn = getattr(torch.backends.cudnn, "conv", torch.backends.cudnn)
    flags = cudnn if name.startswith(("convolution", "resampling")) else torch.backends.cuda.matmul
    return tf32_set(flags, settings.f32_precision == "tf32" and name not in FULL_PRECISION)


def run(name: str, arguments: Sequence[Any]) -> Tensor:
    """Gives the layout that a winner would."""
    with precision_of(name, arguments[0]):
        return OPERATORS[name](*arguments).contiguous()


def activated(x: Tensor, activation: str | None, slope: float = 0.0) -> Tensor:
    if activation == "leaky_relu":
        return aten.leaky_relu(x, slope)
    if activation == "gelu_tanh":
        return aten.gelu(x, approximate="tanh")
    return x if activation is None else getattr(aten, activation)(x)


def product(
    x: Tensor, w: Tensor, bias: Tensor | None, is_linear: bool, activation: str | None
) -> Tensor:
    return activated(aten.linear(x, w, bias) if is_linear else aten.matmul(x, w), activation)


def layer(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    offsets: Tensor | None,
    activation: str | None,
    gate: bool,
    b_scales: Tensor | None = None,
    b_offsets: Tensor | None = None,
    b_dtype: str | None = None,
    scale_group: int = 0,
    columns: int = 0,
) -> Tensor:
    def weight(expert: int) -> Tensor:
        if b_scales is None:
            return w[expert] if w.ndim == 3 else w
        own = w[expert], b_scales[expert], None if b_offsets is None else b_offsets[expert]
        return decoded(*own, b_dtype, scale_group, gate, columns, x.shape[-1]).to(x.dtype)

    experts = len(w) if w.ndim == 3 else 1
    if offsets is None and experts == 1:
        y = aten.linear(x, weight(0), bias)
    elif offsets is None or offsets.shape != (experts,) or offsets.dtype != torch.int32:
        raise ValueError(f"{experts} experts need as many int32 offsets")
    else:
        y = by_expert(x, weight, bias, offsets)
    if not gate:
        return activated(y, activation)
    first, second = y.unflatten(-1, (2, -1)).unbind(-2)
    return activated(first, activation) * second


def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    channels_last: bool,
    stride: int,
    pad_left: int,
    pad_right: int,
    dilation: int,
    groups: int,
    activation: str | None,
    fft: bool = True,
    transposed: bool = False,
    out_pad: int = 0,
    slope: float = 0.01,
    residual: Tensor | None = None,
) -> Tensor:
    """A transposed layer has the same padding at both ends."""
    x, w = x.mT if channels_last else x, w.to(x.dtype) if x.is_complex() else w
    if pad_left != pad_right:
        x, pad_left = aten.constant_pad_nd(x, (pad_left, pad_right)), 0
    if transposed:
        y = aten.conv_transpose1d(x, w, bias, [stride], [pad_left], [out_pad], groups, [dilation])
    else:
        y = aten.conv1d(x, w, bias, [stride], [pad_left], [dilation], groups)
    y = activated(y.mT if channels_last else y, activation, slope)
    return y if residual is None else y + residual


def convolution_gradient(
    x: Tensor,
    w: Tensor,
    dy: Tensor,
    channels_last: bool,
    stride: int,
    pad_left: int,
    pad_right: int,
    dilation: int,
    groups: int,
    of_weights: bool,
    fft: bool,
    transposed: bool,
    out_pad: int,
) -> Tensor:
    x, dy = (x.mT, dy.mT) if channels_last else (x, dy)
    is_even = pad_left == pad_right
    padded = x if is_even else aten.constant_pad_nd(x, (pad_left, pad_right))
    layer = [stride], [pad_left * is_even], [dilation], transposed, [out_pad], groups
    wanted = [not of_weights, of_weights, False]
    dx, dw, _ = aten.convolution_backward(dy, padded, w, None, *layer, wanted)
    if of_weights:
        return dw
    dx = dx if is_even else dx[..., pad_left : pad_left + x.shape[-1]]
    return dx.mT if channels_last else dx


def resampling(x: Tensor, h: Tensor, up: int, down: int, pad_left: int, pad_right: int) -> Tensor:
    """Puts zeros between the samples, pads, convolves, and keeps every `down`-th output.

    The weights repeat after a cycle of outputs, so each place in it is a channel of a layer.
    """
    taps, common = h.shape[-1], math.gcd(up, down)
    count = ((x.shape[-1] - 1) * up + 1 + pad_left + pad_right - taps) // down + 1
    outputs, inputs, last_tap = up // common, down // common, taps - 1 - pad_left
    first, last = -(pad_left // up), ((outputs - 1) * down + last_tap) // up
    places, samples = (
        torch.arange(*each, device=x.device) for each in [(outputs,), (first, max(first, last) + 1)]
    )
    tap = places[:, None] * down + last_tap - samples * up
    w = h.flatten()[tap.clamp(0, taps - 1)].where((tap >= 0) & (tap < taps), 0).to(x.dtype)
    needed = (count - 1) // outputs * inputs + len(samples)
    padded = aten.constant_pad_nd(x, (-first, needed + first - x.shape[-1]))
    return aten.conv1d(padded, w[:, None], None, [inputs]).mT.flatten(1)[:, None, :count]


def spectrogram(
    x: Tensor,
    window: Tensor | None,
    filters: Tensor | None,
    bands: Tensor | None,
    weights: Tensor | None,
    nfft: int,
    hop: int,
    win: int,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool,
    power: float,
    log_base: float | None,
    clamp: float,
    align_to_window: bool = False,
) -> Tensor:
    more = {"align_to_window": True} if align_to_window else {}  # before 2.7 it does not exist
    if center and align_to_window:
        raise RuntimeError("align_to_window needs center=False")
    if center:
        padded = aten.pad(x.reshape(1, -1, x.shape[-1]), (nfft // 2, nfft // 2), pad_mode)
        x = padded.reshape(*x.shape[:-1], -1)
    bins = aten.stft.default(x, nfft, hop, win, window, normalized, onesided, True, **more).mT
    if filters is None:
        return bins
    mel = aten.matmul(bins.abs().pow(power), filters.mT)
    return mel if log_base is None else mel.clamp(min=clamp).log() / math.log(log_base)


def overlapped(frames: Tensor, hop: int, length: int) -> Tensor:
    """Adds up frames that start `hop` apart, and cuts or pads the sum to a length."""
    *batch, count, nfft = frames.shape
    span = nfft + hop * (count - 1)
    whole = aten.unfold_backward(frames, [*batch, span], len(batch), nfft, hop)
    return aten.constant_pad_nd(whole, (0, length - span))


def transform(
    x: Tensor,
    window: Tensor | None,
    mask: Tensor | None,
    direction: int,
    nfft: int,
    hop: int,
    win: int,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool,
    length: int,
    frames: int,
    is_complex: bool = False,
) -> Tensor:
    """The inverse of `spectrogram`, or the gradient of either. A spectrum is frames by bins. Of
    `length` and `frames`, only the result's counts."""
    if direction == INVERSE:
        bins = (x if mask is None else x * mask).mT
        rest = center, normalized, onesided, length, is_complex
        return aten.istft(bins, nfft, hop, win, window, *rest)
    weights = x.real.new_ones(win) if window is None else window
    weights = aten.constant_pad_nd(weights, ((nfft - win) // 2, (nfft - win + 1) // 2))
    scale, pad = nfft**-0.5 if normalized else 1, nfft // 2 * center
    if direction == INPUT_GRAD:
        pieces = torch.fft.ifft(x, nfft, norm="forward").real * (scale * weights)
        padded = overlapped(pieces, hop, length + 2 * pad)
        if pad_mode == "constant" or not pad:
            return padded[..., pad : pad + length]
        like = padded[..., None, :length]
        return aten.reflection_pad1d_backward(padded[..., None, :], like, (pad, pad))[..., 0, :]
    span = nfft + hop * (frames - 1)
    squares = overlapped(weights.square().expand(frames, nfft), hop, span)
    levelled = aten.constant_pad_nd(x, (pad, span - pad - x.shape[-1])) / squares.clamp(min=1e-11)
    bins = torch.fft.rfft(levelled.unfold(-1, nfft, hop) * (weights / (scale * nfft)))
    twice = torch.arange(nfft // 2 + 1, device=x.device) * 2 % nfft > 0
    return aten.constant_pad_nd(bins * (1 + twice), (0, 0 if onesided else (nfft - 1) // 2))


OPERATORS: dict[str, Any] = {
    each.__name__: each
    for each in (
        product,
        layer,
        convolution,
        convolution_gradient,
        resampling,
        spectrogram,
        transform,
    )
}
