#!/usr/bin/env python3
"""Times other people's kernels beside tune's winners, and Kernel Tuner's rate beside tune's. With
no arguments it rewrites their table in docs/performance.md; with names of rows or groups, it prints
only those. It tunes the rows that `make bench` has not."""

import csv
import importlib.metadata
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import kernel_tuner
import numpy
from bench import ROOT, Row, cells, microseconds, tune, with_table
from chart import DOCS
from peer_kernels import TYPES, cupy_resampling_us, deep_gemm_us, humming_us, inductor_us

STENCIL = ROOT / "spaces" / "examples" / "stencil.lua"
PEERS = {"torch": "Inductor", "sgl-deep-gemm": "DeepGEMM", "humming-kernels": "Humming"}
BUDGET = "15s"  # for a row that has no winner yet
SECONDS = 12  # of each tuner's search


def rows_of(op: str, only: Sequence[str]) -> list[dict[str, str]]:
    with (ROOT / "spaces" / "workloads" / f"{op}.csv").open() as table:
        return [
            row
            for row in csv.DictReader(table)
            if not only or {row["name"], row["group"]} & {*only}
        ]


def winner(op: str, row: dict[str, str]) -> Row:
    """Timed afresh."""
    db = ROOT / "build" / f"bench-{op}.db"
    fields = [
        f"--{name.replace('_', '-')}={x}"
        for name, x in row.items()
        if name not in ("name", "group")
    ]
    if subprocess.run(
        [ROOT / "build/tune", "db", "check", op, *fields, "--db", db], capture_output=True
    ).returncode:
        tune(db, op, *fields, "--budget", BUDGET)
    return tune(db, "compare", op, *fields)[0]


def races(only: Sequence[str]) -> Iterator[tuple[str, str, float, float]]:
    """The peer, the row, tune's time and the peer's. Beside Humming, weights have no offsets."""
    for row in rows_of("gemm", only):
        if row["b_dtype"] == "i4":
            peer, timer, row = "humming-kernels", humming_us, row | {"symmetric": "1"}
        elif row["scales"] == "block":
            peer, timer = "sgl-deep-gemm", deep_gemm_us
        elif row["dtype"] in TYPES and (row["b_dtype"], row["experts"], row["gate"]) == (
            "auto",
            "1",
            "0",
        ):
            peer, timer = "torch", inductor_us
        else:
            continue
        ours = winner("gemm", row)
        yield (
            f"{PEERS[peer]} {importlib.metadata.version(peer)}",
            row["name"],
            ours["time_us"],
            timer(ours["problem"]),
        )
    for row in rows_of("conv1d", only):
        if row["up"] != "1":
            sizes = (int(row[name]) for name in ("batch", "length", "up", "stride"))
            yield "CuPy", row["name"], winner("conv1d", row)["time_us"], cupy_resampling_us(*sizes)


def table(only: Sequence[str]) -> Iterator[str]:
    ratios: dict[str, list[float]] = {}
    yield cells("problem", "peer", "tune, µs", "peer, µs", "peer over tune")
    yield cells("---", "---", "--:", "--:", "--:")
    for peer, name, ours, theirs in races(only):
        ratios.setdefault(peer, []).append(theirs / ours)
        yield cells(name, peer, microseconds(ours), microseconds(theirs), f"{theirs / ours:.2f}")
    for peer, some in ratios.items():
        yield cells(
            "**geometric mean**", peer, "", "", f"**{statistics.geometric_mean(some):.2f}**"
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


def main() -> None:
    lines = []
    for line in table(sys.argv[1:]):
        lines.append(line)
        print(line, flush=True)
    if not sys.argv[1:]:
        page, text = DOCS / "performance.md", "\n".join([*lines, "", rates()])
        page.write_text(with_table(page.read_text(), "peers", text))


if __name__ == "__main__":
    main()
