"""PyTorch's own operators, with the arguments and the dimensions of those in _launches.py."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def activated(x: Tensor, activation: str | None) -> Tensor:
    if activation == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    return x if activation is None else getattr(functional, activation)(x)


def product(
    x: Tensor, w: Tensor, bias: Tensor | None, is_linear: bool, activation: str | None
) -> Tensor:
    return activated(functional.linear(x, w, bias) if is_linear else x @ w, activation)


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
) -> Tensor:
    x = x.mT if channels_last else x
    if pad_left != pad_right:
        x, pad_left = functional.pad(x, (pad_left, pad_right)), 0
    y = activated(functional.conv1d(x, w, bias, stride, pad_left, dilation, groups), activation)
    return y.mT if channels_last else y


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
) -> Tensor:
    bins = torch.stft(x, nfft, hop, win, window, center, pad_mode, normalized, onesided, True).mT
    if filters is None:
        return bins
    mel = bins.abs().pow(power) @ filters.mT
    return mel if log_base is None else mel.clamp(min=clamp).log() / math.log(log_base)
