"""`tune run` for a function, from inside the program."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from . import _command, _database, _hooks
from ._native import bundled


def reopen() -> None:
    _database.reopen(_database.settings.path, _database.settings.options)
    _hooks.open_database()


@contextlib.contextmanager
def recording(path: str) -> Iterator[None]:
    """A database takes its record from the environment when it is opened."""
    before, os.environ["TUNE_RUN"] = os.environ.get("TUNE_RUN"), path
    try:
        reopen()
        yield
        for router in (_database.router(), *_hooks.state.routers[-1:]):
            _hooks.tally(router)
    finally:
        del os.environ["TUNE_RUN"]
        if before is not None:
            os.environ["TUNE_RUN"] = before
        reopen()


def tune_for(step: Callable[[], object], budget: str = "60s", **flags: object) -> dict[str, Any]:
    """Calls `step` once, tunes what it spent its time in, and leaves the hooks on.

    Further flags are those of `tune run`, as in `dynamic=True`. Its table goes to stderr, and what
    `--json` prints is returned. Problems that do not fit beside the program's memory are skipped.
    """
    import torch

    if not _hooks.state.hooks:
        _hooks.enable()
    with tempfile.NamedTemporaryFile(prefix="tune-run-") as record:
        with recording(record.name):
            step()
        usual = {"db": _database.settings.path, "name": getattr(step, "__qualname__", "step")}
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            usual["device"] = torch.cuda.current_device()
        words = _command.words_for_all(usual | flags | {"budget": budget, "record": record.name})
        done = subprocess.run(
            [bundled("tune"), "run", "--json", *words],
            stdout=subprocess.PIPE,
            env=_command.environment(),
            check=False,
        )
    reopen()
    _command.check_status(done.returncode, "`tune run` failed, and has said why")
    return dict(json.loads(done.stdout))
