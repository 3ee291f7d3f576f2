#!/usr/bin/env python3
"""Host time of libtune.matmul beside torch.mm's, on a product so small that the GPU keeps up."""

import time
from collections.abc import Callable

import libtune
import torch


def microseconds(call: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> float:
    """The fastest round. Rounds are short, so that the queue never fills."""
    x, rounds = torch.ones(64, 64, dtype=torch.half, device="cuda"), []
    for _ in range(100):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(200):
            call(x, x)
        rounds.append(1e6 * (time.perf_counter() - started) / 200)
    return min(rounds)


if __name__ == "__main__":
    libtune.use_database(yield_to_vendor=False)
    libtune.tune("gemm", m=64, n=64, k=64, dtype="f16", budget="2s")
    print(f"torch.mm {microseconds(torch.mm):.1f} us")
    print(f"libtune.matmul {microseconds(libtune.matmul):.1f} us, with {dict(libtune.counts)}")
