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


def table(rows: Iterable[Row]) -> Iterator[str]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["group"] or "all", []).append(row)
    yield cells("problem", "family", "time, µs", "vendor, µs", "speed-up", "floor, µs")
    yield cells("---", "---", *["--:"] * 4)
    for group, members in groups.items():
        measured = [row for row in members if row["speedup"]]
        for row in members:
            if not row["speedup"]:
                yield cells(row["name"], "no result", "", "", "", "")
                continue
            yield cells(
                row["name"],
                row["config"]["family"],
                microseconds(row["time_us"]),
                microseconds(row["vendor"]["time_us"]),
                f"{row['speedup']:.2f}",
                microseconds(row["floor_us"]),
            )
        if measured:
            mean = statistics.geometric_mean(row["speedup"] for row in measured)
            yield cells(f"**{group}**, geometric mean", "", "", "", f"**{mean:.2f}**", "")


if __name__ == "__main__":
    print("\n".join(table(map(json.loads, sys.stdin))))
