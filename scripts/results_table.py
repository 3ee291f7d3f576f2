#!/usr/bin/env python3
"""Turns the output of `tune OP --shapes FILE --json` into the tables of docs/performance.md."""

import json
import statistics
import sys
from collections.abc import Iterable, Iterator
from typing import Any

Row = dict[str, Any]


def cells(*values: str) -> str:
    return "| " + " | ".join(values) + " |"


def microseconds(value: float) -> str:
    return f"{value:,.2f}" if value < 100 else f"{value:,.1f}"


def line(row: Row, with_part: bool) -> str:
    if not row["speedup"]:
        return cells(row["name"], "no result")
    part = [microseconds(row["fft_only_us"]), f"{part_speedup(row):.2f}"] if with_part else []
    return cells(
        row["name"],
        row["config"]["family"],
        microseconds(row["time_us"]),
        microseconds(row["floor_us"]),
        microseconds(row["vendor"]["time_us"]),
        f"{row['speedup']:.2f}",
        *part,
    )


def part_speedup(row: Row) -> float:
    return float(row["fft_only_us"] / row["time_us"])


def mean(ratios: Iterable[float]) -> str:
    return f"**{statistics.geometric_mean(ratios):.2f}**"


def table(rows: Iterable[Row]) -> Iterator[str]:
    groups: dict[str, list[Row]] = {}
    with_part = False
    for row in rows:
        groups.setdefault(row["group"] or "all", []).append(row)
        with_part = "fft_only_us" in row
    headings = ["time, µs", "floor, µs", "vendor, µs", "speed-up"]
    headings += ["cuFFT alone, µs", "speed-up"] if with_part else []
    yield cells("problem", "family", *headings)
    yield cells("---", "---", *["--:"] * len(headings))
    for group, members in groups.items():
        yield from (line(row, with_part) for row in members)
        if measured := [row for row in members if row["speedup"]]:
            part = ["", mean(map(part_speedup, measured))] if with_part else []
            whole = mean(row["speedup"] for row in measured)
            yield cells(f"**{group}**, geometric mean", "", "", "", "", whole, *part)


if __name__ == "__main__":
    print("\n".join(table(map(json.loads, sys.stdin))))
