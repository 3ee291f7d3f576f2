#!/usr/bin/env python3
"""Tunes the workload tables into empty databases, times the winners afresh, and rewrites their
tables in docs/performance.md and the chart."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from chart import DOCS, chart

ROOT = DOCS.parent
Row = dict[str, Any]


def cells(*values: str) -> str:
    return "| " + " | ".join(values) + " |"


def microseconds(value: float) -> str:
    return f"{value:,.2f}" if value < 100 else f"{value:,.1f}"


def share(row: Row) -> float:
    return float(row["floor_us"] / row["time_us"])


def part_speedup(row: Row) -> float:
    return float(row["fft_only_us"] / row["time_us"])


def line(row: Row, with_part: bool) -> str:
    if not row["time_us"]:
        return cells(row["name"], "no result")
    family = row["config"]["family"] + (", GPU was shared" if row["disturbed"] else "")
    own = row["name"], family, microseconds(row["time_us"]), f"{share(row):.2f}"
    if not row["speedup"]:
        return cells(*own, "no baseline")
    part = [microseconds(row["fft_only_us"]), f"{part_speedup(row):.2f}"] if with_part else []
    return cells(*own, microseconds(row["vendor"]["time_us"]), f"{row['speedup']:.2f}", *part)


def table(rows: Iterable[Row]) -> Iterator[str]:
    def mean(ratio: Callable[[Row], float]) -> str:
        return f"**{statistics.geometric_mean(map(ratio, measured)):.2f}**"

    groups: dict[str, list[Row]] = {}
    with_part = False
    for row in rows:
        groups.setdefault(row["group"] or "all", []).append(row)
        with_part = "fft_only_us" in row
    headings = ["time, µs", "share of the floor", "vendor, µs", "speed-up"]
    headings += ["cuFFT alone, µs", "speed-up"] if with_part else []
    yield cells("problem", "family", *headings)
    yield cells("---", "---", *["--:"] * len(headings))
    for group, members in groups.items():
        yield from (line(row, with_part) for row in members)
        if measured := [row for row in members if row["speedup"]]:
            means = [mean(share), "", mean(lambda row: row["speedup"])]
            means += ["", mean(part_speedup)] if with_part else []
            yield cells(f"**{group}**, geometric mean", "", "", *means)


def tune(db: Path, *words: str | Path) -> list[Row]:
    """A row without a result is published as such; any other failure ends the run."""
    command = [ROOT / "build" / "tune", *words, "--db", db, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode > 1 or not done.stdout:
        sys.exit(done.returncode or 1)
    return [json.loads(line) for line in done.stdout.splitlines()]


def tally(rows: Iterable[Row]) -> str:
    """A candidate that failed never wins, but shows a fault in a template."""
    counts: Counter[str] = Counter()
    for row in rows:
        counts.update(row["trials"])
    failed = [f"{n} `{kind}`" for kind, n in counts.items() if n and kind not in ("ok", "pruned")]
    return f"{counts['ok']:,} candidates passed. Failures: {', '.join(failed) or 'none'}."


def measure(op: str, shapes: Path, db: Path, budget: str, priors: bool = True) -> str:
    tuned = tune(db, op, "--shapes", shapes, *["--no-priors"] * (not priors), "--budget", budget)
    start = "the shipped priors" if priors else "`--no-priors`"
    rows = tune(db, "compare", op, "--shapes", shapes)
    versions = tune(db, "list", op)[0]["versions"]
    driver = f"{versions['driver'] // 1000}.{versions['driver'] % 1000 // 10}"
    method = (
        f"`make bench OP={op}`: from an empty database with {start}, at {budget[:-1]} s a"
        f" problem, then timed afresh by `tune compare`.\n{tuned[0]['gpu']},"
        f" {len(os.sched_getaffinity(0))} cores, driver for CUDA {driver},"
        f" NVRTC {versions['nvrtc'].split()[0]}, {versions['vendor']}.\n{tally(tuned)}"
    )
    return "\n".join([method, "", *table(rows)])


def with_table(page: str, op: str, text: str) -> str:
    start, end = f"<!-- {op} -->", f"<!-- /{op} -->"
    changed, count = re.subn(f"(?s){start}.*{end}", lambda _: f"{start}\n{text}\n{end}", page)
    if count != 1:
        sys.exit(f"the page has no place for the table of {op}")
    return changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="*", default=["gemm", "conv1d", "stft"])
    parser.add_argument("--budget", default="3s", help="for each problem, in seconds")
    parser.add_argument("--no-priors", dest="priors", action="store_false", help="as for `tune`")
    chosen, page = parser.parse_args(), DOCS / "performance.md"
    for op in chosen.operations:
        with_table(page.read_text(), op, "")
        db = ROOT / "build" / f"bench-{op}.db"
        db.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as os.environ["TUNE_CACHE"]:
            text = measure(
                op, ROOT / "spaces" / "workloads" / f"{op}.csv", db, chosen.budget, chosen.priors
            )
        page.write_text(with_table(page.read_text(), op, text))
        (DOCS / "speedups.svg").write_text(chart(page.read_text()))
        print(text)


if __name__ == "__main__":
    main()
