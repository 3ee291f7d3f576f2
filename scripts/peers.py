#!/usr/bin/env python3
"""Puts Triton's autotuned matmul beside the GEMM winners of `make bench`, and Kernel Tuner's rate
beside tune's on one space. It rewrites their table in docs/performance.md."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import kernel_tuner
import numpy
import triton
from bench import ROOT, cells, microseconds, tune, with_table
from chart import DOCS
from triton_gemm import TYPES, triton_us

STENCIL = ROOT / "spaces" / "examples" / "stencil.lua"
SECONDS = 12  # of each tuner's search


def gemm_table() -> Iterator[str]:
    shapes = ROOT / "spaces" / "workloads" / "gemm.csv"
    yield cells("problem", "tune, µs", f"Triton {triton.__version__}, µs", "Triton over tune")
    yield cells("---", "--:", "--:", "--:")
    for row in tune(ROOT / "build" / "bench-gemm.db", "compare", "gemm", "--shapes", shapes):
        if not row["time_us"]:
            sys.exit("run `make bench OP=gemm` first")
        if row["problem"]["dtype"] in TYPES:
            ours, theirs = row["time_us"], triton_us(row["problem"])
            yield cells(
                row["name"], microseconds(ours), microseconds(theirs), f"{theirs / ours:.2f}"
            )


def kernel_tuner_rate(verifying: bool) -> float:
    width, height = 8192, 4096
    rough = numpy.random.default_rng(0).random((height, width), numpy.float32)
    smooth = numpy.zeros_like(rough)
    around = rough[1:-1, :-2] + rough[1:-1, 2:] + rough[:-2, 1:-1] + rough[2:, 1:-1]
    smooth[1:-1, 1:-1] = 0.2 * (rough[1:-1, 1:-1] + around)
    source = STENCIL.with_suffix(".cu").read_text().replace("#include <stdint.h>", "")
    started = time.monotonic()
    results, _ = kernel_tuner.tune_kernel(
        "stencil",
        source.replace("int32_t", "int").replace("int64_t", "long long"),
        (width, height),
        [numpy.zeros_like(rough), rough, numpy.int32(width), numpy.int32(height)],
        {
            "block_size_x": list(range(16, 257, 16)),
            "block_size_y": [1, 2, 4, 8, 16, 32],
            "rows_per_thread": list(range(1, 9)),
        },
        grid_div_y=["block_size_y", "rows_per_thread"],
        restrictions=["block_size_x * block_size_y <= 1024"],
        answer=[smooth, None, None, None] if verifying else None,
        lang="NVCUDA",
        strategy="random_sample",
        strategy_options={"fraction": 1, "time_limit": SECONDS},
        quiet=True,
    )
    return len(results) / (time.monotonic() - started)


def rates() -> str:
    with tempfile.TemporaryDirectory() as os.environ["TUNE_CACHE"]:
        db = Path(os.environ["TUNE_CACHE"]) / "tune.db"
        how = "--strategy", "random", "--budget", f"{SECONDS}s"
        (ours,) = tune(db, "kernel", "--space", STENCIL, *how)
    return (
        f"On random points of `spaces/examples/stencil.lua`, for up to {SECONDS} s, tune compiles,"
        f" verifies and times\n{sum(ours['trials'].values()) / ours['elapsed_s']:.0f} candidates a"
        f" second. Kernel Tuner {kernel_tuner.__version__}, which compiles on one core and verifies"
        f" on the host,\ndoes {kernel_tuner_rate(True):.1f}, or {kernel_tuner_rate(False):.1f}"
        " without verifying."
    )


if __name__ == "__main__":
    page, text = DOCS / "performance.md", "\n".join([*gemm_table(), "", rates()])
    page.write_text(with_table(page.read_text(), "peers", text))
    print(text)
