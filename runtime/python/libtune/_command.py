"""Runs the `tune` command."""

import glob
import json
import os
import subprocess
import sys
import warnings
from typing import Any

from ._database import settings
from ._native import Error, Status, bundled

EXIT_STATUSES = {1: Status.MISS, 2: Status.BAD_ARGUMENT, 3: Status.NO_DRIVER}


def environment() -> dict[str, str]:
    """What the toolkit lacks, such as cuDNN, comes from the wheels beside PyTorch. `tune run` gives
    its command the user's own path back."""
    names = dict(os.environ)
    toolkit = names.get("CUDA_HOME") or names.get("CUDA_PATH") or "/usr/local/cuda"
    found = (glob.glob(f"{glob.escape(folder)}/nvidia/*/lib") for folder in sys.path if folder)
    if wheels := [each for some in found for each in some]:
        folders = [names.get("LD_LIBRARY_PATH"), f"{toolkit}/lib64", f"{toolkit}/lib", *wheels]
        names["TUNE_USERS_LIBRARY_PATH"] = names.get("LD_LIBRARY_PATH", "")
        names["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return names


def words_for(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or (
        value is False and name in ("no_priors", "no_resume", "dry_run", "dynamic")
    ):
        return []
    if isinstance(value, bool):
        return [flag if value else f"{flag}=0"]
    if isinstance(value, tuple):
        return [f"{flag}={('..' if name != 'pad' else ':').join(map(str, value))}"]
    if isinstance(value, dict):
        pairs = [f"{key}={each}" for key, each in value.items()]
        return [f"{flag}={each}" for each in (pairs if name == "set" else [",".join(pairs)])]
    return [f"{flag}={value}"]


def words_for_all(flags: dict[str, Any]) -> list[str]:
    return [word for name, value in flags.items() for word in words_for(name, value)]


def check_status(exit_status: int, message: str) -> None:
    if exit_status != 0:
        raise Error(message, EXIT_STATUSES.get(exit_status, Status.SYSTEM_ERROR))


def output_of(*words: str) -> str:
    """What the command prints. Its warnings become Python's."""
    command = [bundled("tune"), *words]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment(), check=False
    )
    check_status(done.returncode, done.stderr.strip())
    for line in done.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
    return done.stdout


def import_t1(path: str | os.PathLike[str]) -> str:
    """The text of a Lua space for a T1 file. A warning names whatever is not carried over."""
    return output_of("import", os.path.abspath(path))


def tune(op: str | None = None, /, **flags: object) -> list[dict[str, Any]]:
    """Tunes into the database in use, and returns what `--json` prints.

    Flags are the command's, as in `tune("gemm", m=(1, 64), n=4096, k=4096, budget="5s")` or
    `tune(missed="missed.txt")`. A tuple is a range, and `config` and `set` may be dicts.
    """
    words = [*([op] if op else []), "--json", *words_for_all({"db": settings.path} | flags)]
    try:
        return [json.loads(line) for line in output_of(*words).splitlines()]
    finally:
        settings.handle = None
