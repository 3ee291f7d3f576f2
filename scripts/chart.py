#!/usr/bin/env python3
"""Draws docs/speedups.svg from the tables of docs/performance.md: a dot for each problem."""

import math
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LEFT, RIGHT, TOP, STEP = 760, 190, 690, 50, 24
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #3d444d } line { stroke: #d1d9e0 }
.even { stroke: #3d444d } circle { fill: #1f6fc5; fill-opacity: 0.6 } .loss { fill: #c2500f }
rect { fill: #fff }
@media (prefers-color-scheme: dark) {
text { fill: #d1d7e0 } line { stroke: #3d444d } .even { stroke: #d1d7e0 }
circle { fill: #62a8f0 } .loss { fill: #f09a5c } rect { fill: #0d1117 } }
"""


class Group(NamedTuple):
    title: str
    mean: float
    speedups: list[float]


def groups(page: str) -> Iterator[Group]:
    section = ""
    speedups: list[float] = []
    for line in page.splitlines():
        cells = [cell.strip(" *") for cell in line.split("|")[1:-1]]
        if line.startswith("## "):
            section, speedups = line[3:], []
        elif mean := re.match(r"\| \*\*(.+)\*\*, geometric mean", line):
            yield Group(f"{section}, {mean[1]}", float(cells[5]), speedups)
            speedups = []
        elif len(cells) >= 6 and re.fullmatch(r"\d+\.\d+", cells[5]):
            speedups.append(float(cells[5]))


def drawing(rows: list[Group], gpu: str) -> Iterator[str]:
    every = [speedup for row in rows for speedup in row.speedups]
    low, high = math.log2(min(*every, 1)) - 0.2, math.ceil(math.log2(max(*every, 2)))
    bottom = TOP + STEP * len(rows)

    def x(speedup: float) -> int:
        return round(LEFT + (math.log2(speedup) - low) / (high - low) * (RIGHT - LEFT))

    def text(at: int, y: int, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}">'
    yield f'<style>{STYLE}</style><rect width="100%" height="100%"/>'
    yield text(LEFT, 24, "start", f"Speed-up over NVIDIA's library on an {gpu}, for each problem")
    yield text(WIDTH - 12, TOP - 4, "end", "mean")
    for tick in (2**power for power in range(math.ceil(low), high + 1)):
        kind = ' class="even"' if tick == 1 else ""
        yield f'<line x1="{x(tick)}" x2="{x(tick)}" y1="{TOP}" y2="{bottom}"{kind}/>'
        yield text(x(tick), bottom + 18, "middle", f"{tick}\u00d7")
    for number, row in enumerate(rows):
        y = TOP + STEP * number + STEP // 2
        yield text(LEFT - 12, y + 4, "end", row.title)
        yield text(WIDTH - 12, y + 4, "end", f"{row.mean:.2f}\u00d7")
        for i, speedup in enumerate(row.speedups):
            kind = ' class="loss"' if speedup < 1 else ""
            yield f'<circle cx="{x(speedup)}" cy="{y + 5 * (i % 3 - 1)}" r="5"{kind}/>'
    yield "</svg>"


def chart(page: str) -> str:
    gpu = re.findall(r"^NVIDIA (\w+)", page, re.MULTILINE)[0]  # of the first table's method
    return "\n".join(drawing(list(groups(page)), gpu)) + "\n"


if __name__ == "__main__":
    (DOCS / "speedups.svg").write_text(chart((DOCS / "performance.md").read_text()))
