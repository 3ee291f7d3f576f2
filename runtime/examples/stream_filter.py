"""Filters a stream a block at a time, and gets what filtering the whole signal would give.

python runtime/examples/stream_filter.py
"""

from collections.abc import Iterable, Iterator

import libtune
import torch
from torch import Tensor

TAPS, BLOCK = 1023, 1 << 16


def filtered(blocks: Iterable[Tensor], taps: Tensor) -> Iterator[Tensor]:
    """A causal filter's output needs the samples before it, so the end of each block is kept for
    the next. Blocks may have any lengths."""
    weights, history = taps.flip(0)[None, None], taps.new_zeros(len(taps) - 1)
    for block in blocks:
        joined = torch.cat([history, block])
        history = joined[len(block) :]
        yield libtune.conv1d(joined[None], weights)[0]


def main() -> None:
    signal, taps = torch.randn(1_000_000, device="cuda"), torch.randn(TAPS, device="cuda") / TAPS
    libtune.tune("conv1d", length=f"{TAPS}..{TAPS - 1 + BLOCK}", taps=TAPS, budget="5s")
    pieces = torch.cat(list(filtered(signal.split(BLOCK), taps)))
    print("blocks that ran on a winner:", libtune.counts["tuned"])
    whole = libtune.upfirdn(taps, signal)[: len(signal)]
    print(f"largest difference from the whole signal: {(pieces - whole).abs().max():.1e}")


if __name__ == "__main__":
    main()
