#!/usr/bin/env python3
"""Tunes each whole program from an empty database, times it with and without its winners, and
rewrites the tables of docs/performance.md and the README. With names, it only prints figures."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from bench import ROOT, Row, cells, with_table
from chart import DOCS

NAMES = ["hifigan", "hifigan_train", "wav2vec2_train", "tasnet_train", "griffin_lim", "features"]
NAMES += ["gpt2_train", "llama_prefill", "llama_decode"]
CACHE = ROOT / "build" / "bench-cache"


def last_line(*command: str | Path, db: Path) -> Row:
    environment = os.environ | {"TUNE_DB": str(db), "TUNE_CACHE": str(CACHE)}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def measure(name: str, form: str, budget: str) -> Row:
    db = ROOT / "build" / f"bench-{name}-{form}.db"
    db.unlink(missing_ok=True)
    shutil.rmtree(CACHE / "cubins", ignore_errors=True)  # the hooks, which no budget covers, stay
    program = sys.executable, ROOT / "scripts/measure_program.py", name, form
    ranges = ["--dynamic"] if form == "dynamic" else []
    words = "run", "--budget", budget, "--name", name, *ranges, "--json", "--"
    account = last_line(ROOT / "build/tune", *words, *program, db=db)
    figures = {"name": name, "form": form, "gpu": account["gpu"]} | last_line(*program, db=db)
    print(json.dumps(figures), flush=True)
    return figures


def timed(row: Row) -> list[str]:
    theirs, ours = row["pytorch_ms"], row["tune_ms"]
    return [f"{theirs:#.3g}".rstrip("."), f"{ours:#.3g}".rstrip("."), f"{theirs / ours:.2f}"]


def table(pairs: list[list[Row]]) -> str:
    gain = "with tune, ms", "speed-up"
    headings = "eager, ms", *gain, "`torch.compile`, ms", *gain
    lines = [cells("program", *headings), cells("---", *["--:"] * len(headings))]
    lines += [cells(eager["name"], *timed(eager), *timed(compiled)) for eager, compiled in pairs]
    return "\n".join(lines)


def errors(pairs: list[list[Row]]) -> str:
    ratios = [eager["tune_error"] / eager["pytorch_error"] for eager, _ in pairs]
    return (
        "With dropout off, a step's distance from an f64 run is"
        f" {min(ratios):.2f} to {max(ratios):.2f} times PyTorch's own."
    )


def dynamic_table(sizes: dict[str, Row]) -> str:
    headings = "eager, ms", "with tune, ms", "speed-up"
    lines = ["`hifigan` after `tune run --dynamic`, which saw only the first of these sizes:", ""]
    lines += [cells("batch", "frames", *headings), cells("--:", "--:", *["--:"] * len(headings))]
    lines += [cells(*size.split("x"), *timed(row)) for size, row in sizes.items()]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--budget", default="60s")
    forms = "of eager, compiled and graph, and for hifigan dynamic"
    parser.add_argument("--forms", default="eager,compiled", help=forms)
    chosen = parser.parse_args()
    page, readme = DOCS / "performance.md", ROOT / "README.md"
    for each in (page, readme):
        with_table(each.read_text(), "programs", "")
    rows = [
        [measure(name, form, chosen.budget) for form in chosen.forms.split(",")]
        for name in chosen.names or NAMES
    ]
    if not chosen.names and chosen.forms == parser.get_default("forms"):
        sizes = measure("hifigan", "dynamic", chosen.budget)["sizes"]
        method = f"`make bench-programs`: {chosen.budget} of `tune run` each."
        method += f" {rows[0][0]['gpu']}, PyTorch {version('torch')}."
        parts = method, table(rows), errors(rows), dynamic_table(sizes)
        page.write_text(with_table(page.read_text(), "programs", "\n\n".join(parts)))
        readme.write_text(with_table(readme.read_text(), "programs", table(rows)))


if __name__ == "__main__":
    main()
