#!/usr/bin/env python3
"""Tunes each whole program from an empty database, times it with and without its winners, and
rewrites the table in docs/performance.md. With names, it only prints those programs' figures."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from bench import ROOT, Row, cells, with_table
from chart import DOCS

NAMES = ["hifigan", "hifigan_train", "wav2vec2_train", "tasnet_train", "griffin_lim", "features"]
NAMES += ["gpt2_train", "llama_prefill", "llama_decode"]


def last_line(*command: str | Path, db: Path) -> Row:
    environment = os.environ | {"TUNE_DB": str(db)}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def measure(name: str, form: str, budget: str) -> Row:
    db = ROOT / "build" / f"bench-{name}-{form}.db"
    db.unlink(missing_ok=True)
    program = sys.executable, ROOT / "scripts/measure_program.py", name, form
    with tempfile.TemporaryDirectory() as os.environ["TUNE_CACHE"]:
        ranges = ["--dynamic"] if form == "dynamic" else []
        words = "run", "--budget", budget, "--name", name, *ranges, "--json", "--"
        account = last_line(ROOT / "build/tune", *words, *program, db=db)
        figures = {"name": name, "form": form, "gpu": account["gpu"]} | last_line(*program, db=db)
    print(json.dumps(figures), flush=True)
    return figures


def timed(row: Row) -> list[str]:
    theirs, ours = row["pytorch_ms"], row["tune_ms"]
    return [f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}"]


def table(pairs: list[list[Row]], budget: str) -> str:
    gain = "with tune, ms", "speed-up"
    headings = "eager, ms", *gain, "compiled, ms", *gain, "error, over PyTorch's"
    method = f"`make bench-programs`: {budget} of `tune run` each."
    method += f" {pairs[0][0]['gpu']}, PyTorch {version('torch')}."
    lines = [method, "", cells("program", *headings), cells("---", *["--:"] * len(headings))]
    for eager, compiled in pairs:
        error = f"{eager['tune_error'] / eager['pytorch_error']:.2f}"
        lines.append(cells(eager["name"], *timed(eager), *timed(compiled), error))
    return "\n".join(lines)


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
    page = DOCS / "performance.md"
    with_table(page.read_text(), "programs", "")
    rows = [
        [measure(name, form, chosen.budget) for form in chosen.forms.split(",")]
        for name in chosen.names or NAMES
    ]
    if not chosen.names and chosen.forms == parser.get_default("forms"):
        sizes = measure("hifigan", "dynamic", chosen.budget)["sizes"]
        tables = f"{table(rows, chosen.budget)}\n\n{dynamic_table(sizes)}"
        page.write_text(with_table(page.read_text(), "programs", tables))


if __name__ == "__main__":
    main()
