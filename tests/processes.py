"""Watching the processes that a command starts."""

import contextlib
import time
from pathlib import Path


def processes_in(folder, role=""):
    """Those that are running in the folder, with `role` among their arguments."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text().split("\0")
            if (process / "cwd").readlink() == folder and role in words:
                found.append(int(process.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
