#!/usr/bin/env python3
"""Puts Triton's autotuned matmul beside the GEMM winners of `make bench`, and Kernel Tuner's rate
beside tune's on one space. It rewrites their table in docs/performance.md."""

import itertools
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import kernel_tuner
import numpy
import torch
import triton
import triton.language as tl
from bench import ROOT, Row, cells, microseconds, tune, with_table
from chart import DOCS

TYPES = {
    "f32": torch.float32,
    "tf32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
}
CONFIGS = [
    triton.Config({"rows": rows, "columns": columns, "depth": depth}, num_warps=warps, num_stages=4)
    for rows, columns, depth, warps in itertools.product(
        (16, 64, 128), (64, 128, 256), (32, 64), (4, 8)
    )
]


@triton.autotune(CONFIGS, key=["m", "n", "k", "a_down", "b_down", "precision"])  # type: ignore[misc]
@triton.jit  # type: ignore[misc]
def product(  # type: ignore[no-untyped-def]
    a, b, c, m, n, k, a_down, a_across, b_down, b_across,
    precision: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr,
):  # fmt: skip
    """Tiles go down bands of eight tile rows, so that neighbours share operands in the L2."""
    band, place = (
        tl.program_id(0) // (8 * tl.cdiv(n, columns)),
        tl.program_id(0) % (8 * tl.cdiv(n, columns)),
    )
    height = tl.minimum(tl.cdiv(m, rows) - 8 * band, 8)
    row = ((8 * band + place % height) * rows + tl.arange(0, rows))[:, None]
    column = (place // height * columns + tl.arange(0, columns))[None, :]
    a += tl.program_id(1) * m * k + row * a_down
    b += tl.program_id(1) * k * n + column * b_across
    sums = tl.zeros((rows, columns), tl.float32)
    for first in range(0, k, depth):
        i = first + tl.arange(0, depth)
        left = tl.load(a + i[None, :] * a_across, (row < m) & (i[None, :] < k), 0)
        right = tl.load(b + i[:, None] * b_down, (i[:, None] < k) & (column < n), 0)
        sums = tl.dot(left, right, sums, input_precision=precision)
    out = c + tl.program_id(1) * m * n + row * n + column
    tl.store(out, sums.to(c.dtype.element_ty), (row < m) & (column < n))


def time_us(launches: list[Callable[[], torch.Tensor]]) -> float:
    """As tune does it: a graph that cycles through the sets, with a rest after each run."""
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for launch in launches:
            launch()
    for _ in range(15):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * float(start.elapsed_time(end)) / len(launches))
        time.sleep(0.02)
    return statistics.median(times)


def triton_us(problem: Row) -> float:
    batch, m, n, k = (problem[name] for name in ("batch", "m", "n", "k"))
    kind, precision = TYPES[problem["dtype"]], "ieee" if problem["dtype"] == "f32" else "tf32"

    def operand(rows: int, columns: int, letter: str) -> torch.Tensor:
        shape = (batch, columns, rows) if letter == "t" else (batch, rows, columns)
        stored = torch.empty(shape, dtype=kind, device="cuda").uniform_(-1, 1)
        return stored.mT if letter == "t" else stored

    def make_set() -> Callable[[], torch.Tensor]:
        a, b = operand(m, k, problem["layout"][0]), operand(k, n, problem["layout"][1])
        c = a.new_empty(batch, m, n)

        def grid(tile: Row) -> tuple[int, int]:
            return triton.cdiv(m, tile["rows"]) * triton.cdiv(n, tile["columns"]), batch

        def launch() -> torch.Tensor:
            product[grid](a, b, c, m, n, k, *a.stride()[1:], *b.stride()[1:], precision)
            return c

        expected = a[0, :64].double() @ b[0].double()
        if not (launch()[0, :64] - expected).norm() < 1e-2 * expected.norm():
            sys.exit(f"Triton's result is wrong for {problem}")
        return launch

    read = batch * (m + n) * k * kind.itemsize
    sets = math.ceil(4 * torch.cuda.get_device_properties(0).L2_cache_size / read)
    return time_us([make_set() for _ in range(min(sets, 512))])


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


def rates() -> str:
    """Each verifies and times random points of the stencil example, for 20 s, with no cache."""
    space, width, height = ROOT / "spaces" / "examples" / "stencil.lua", 8192, 4096
    with tempfile.TemporaryDirectory() as os.environ["TUNE_CACHE"]:
        db = Path(os.environ["TUNE_CACHE"]) / "tune.db"
        (ours,) = tune(db, "kernel", "--space", space, "--strategy", "random", "--budget", "20s")
    rough = numpy.random.default_rng(0).random((height, width), numpy.float32)
    smooth = numpy.zeros_like(rough)
    around = rough[1:-1, :-2] + rough[1:-1, 2:] + rough[:-2, 1:-1] + rough[2:, 1:-1]
    smooth[1:-1, 1:-1] = 0.2 * (rough[1:-1, 1:-1] + around)
    source = space.with_suffix(".cu").read_text().replace("#include <stdint.h>", "")
    started = time.monotonic()
    theirs, _ = kernel_tuner.tune_kernel(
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
        answer=[smooth, None, None, None],
        lang="NVCUDA",
        strategy="random_sample",
        strategy_options={"fraction": 1, "time_limit": 20},
        quiet=True,
    )
    return (
        "On `spaces/examples/stencil.lua`, tune verifies and times"
        f" {sum(ours['trials'].values()) / ours['elapsed_s']:.1f} candidates a second,"
        " and Kernel Tuner"
        f" {kernel_tuner.__version__} {len(theirs) / (time.monotonic() - started):.1f}."
    )


if __name__ == "__main__":
    page, text = DOCS / "performance.md", "\n".join([*gemm_table(), "", rates()])
    page.write_text(with_table(page.read_text(), "peers", text))
    print(text)
