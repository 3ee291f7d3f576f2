"""Experts and packed weights in PyTorch's own operators, for the calls that no winner serves."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

aten = torch.ops.aten


def by_expert(
    x: Tensor, weight: Callable[[int], Tensor], bias: Tensor | None, offsets: Tensor
) -> Tensor:
    """Where the host cannot read the offsets, as in a CUDA graph, each expert takes every row."""
    rows = x.reshape(-1, x.shape[-1])

    def linear(some: Tensor, expert: int) -> Tensor:
        return aten.linear(some, weight(expert), None if bias is None else bias[expert])

    last = len(offsets) - 1
    is_traced = type(offsets) is not Tensor or torch.compiler.is_compiling()
    if is_traced or (offsets.is_cuda and torch.cuda.is_current_stream_capturing()):
        y, places = linear(rows, last), torch.arange(len(rows), device=x.device)[:, None]
        for expert in reversed(range(last)):
            y = torch.where(places < offsets[expert], linear(rows, expert), y)
    else:
        starts = list(itertools.accumulate([0, *offsets.tolist()[:last]], max))
        parts = [rows[start:end] for start, end in itertools.pairwise([*starts, None])]
        y = torch.cat([linear(part, i) for i, part in enumerate(parts) if len(part) or i == last])
    return y.reshape(*x.shape[:-1], y.shape[-1])


def decoded(
    b: Tensor,
    scales: Tensor,
    offsets: Tensor | None,
    b_dtype: str | None,
    scale_group: int,
    gate: bool,
    columns: int,
    k: int,
) -> Tensor:
    """One expert's weights, as columns x k. A strip is two halves of 8 rows."""
    strips, bits = len(b), 8 if b_dtype == "i8" else 4
    shifts = torch.arange(0, 32, bits, dtype=torch.int32, device=b.device)
    codes = (b.view(torch.int32)[..., None] >> shifts & 2**bits - 1).to(scales.dtype)
    if bits == 4:  # strip, k / 64, row, k % 8 / 2, k / 16 % 4, k % 2, k / 8 % 2, half
        codes = codes.reshape(strips, -1, 8, 4, 4, 2, 2, 2).permute(0, 7, 2, 1, 4, 6, 3, 5)
    else:  # strip, k / 32, row, k % 8 / 2, k / 8 % 4, half, k % 2
        codes = codes.reshape(strips, -1, 8, 4, 4, 2, 2).permute(0, 5, 2, 1, 4, 3, 6)
    codes = codes.reshape(strips, 2, 8, -1, scale_group)

    def for_each_group(values: Tensor) -> Tensor:
        return values.reshape(strips, -1, 8, 2).permute(0, 3, 2, 1)[..., None]

    if b_dtype == "e2m1":
        size = codes % 8
        values = (size / 2 + (size - 4).clamp(min=0) / 2 + (size == 7)) * (1 - 2 * (codes >= 8))
    else:
        values = codes - (2 ** (bits - 1) if offsets is None else for_each_group(offsets))
    weights = (values * for_each_group(scales)).flatten(-2)[..., :k]
    if gate:
        return weights.transpose(0, 1).flatten(1, 2)[:, : columns // 2].flatten(0, 1)
    return weights.flatten(0, 2)[:columns]
