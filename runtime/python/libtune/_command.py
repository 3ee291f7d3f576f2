"""Runs the `tune` command."""

import glob
import json
import os
import subprocess
import sys
from typing import Any

from ._database import settings
from ._native import Error, Status, bundled

EXIT_STATUSES = {1: Status.MISS, 2: Status.BAD_ARGUMENT, 3: Status.NO_DRIVER}


def environment() -> dict[str, str]:
    """What the toolkit lacks, such as cuDNN, comes from the wheels beside PyTorch."""
    names = dict(os.environ)
    toolkit = names.get("CUDA_HOME") or names.get("CUDA_PATH") or "/usr/local/cuda"
    found = (glob.glob(f"{glob.escape(folder)}/nvidia/*/lib") for folder in sys.path if folder)
    if wheels := [each for some in found for each in some]:
        folders = [names.get("LD_LIBRARY_PATH"), f"{toolkit}/lib64", f"{toolkit}/lib", *wheels]
        names["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return names


def words_for(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or (value is False and name in ("no_priors", "no_resume", "dry_run")):
        return []
    if isinstance(value, bool):
        return [flag if value else f"{flag}=0"]
    if isinstance(value, tuple):
        return [f"{flag}={('..' if name != 'pad' else ':').join(map(str, value))}"]
    if isinstance(value, dict):
        pairs = [f"{key}={each}" for key, each in value.items()]
        return [f"{flag}={each}" for each in (pairs if name == "set" else [",".join(pairs)])]
    return [f"{flag}={value}"]


def tune(op: str | None = None, /, **flags: object) -> list[dict[str, Any]]:
    """Tunes into the database in use, and returns what `--json` prints.

    Flags are the command's, as in `tune("gemm", m=(1, 64), n=4096, k=4096, budget="5s")` or
    `tune(missed="missed.txt")`. A tuple is a range, and `config` and `set` may be dicts.
    """
    words = [bundled("tune"), *([op] if op else []), "--json"]
    for name, value in ({"db": settings.path} | flags).items():
        words += words_for(name, value)
    done = subprocess.run(
        words, capture_output=True, text=True, errors="replace", env=environment(), check=False
    )
    settings.handle = None
    if done.returncode != 0:
        raise Error(done.stderr.strip(), EXIT_STATUSES.get(done.returncode, Status.SYSTEM_ERROR))
    return [json.loads(line) for line in done.stdout.splitlines()]
