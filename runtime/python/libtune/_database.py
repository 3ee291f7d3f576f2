"""The process's database and settings, and the count of what its calls did."""

import collections
import ctypes
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from . import _native
from ._native import Info, Status, check, library

Outcome = Literal["tuned", "miss", "vendor", "gradient", "unsupported"]

counts: collections.Counter[Outcome] = collections.Counter()
"""How many calls ran a stored kernel, and how many ran PyTorch's operator for each reason."""


@dataclass
class Settings:
    path: str | None = None
    options: int = _native.YIELD_TO_VENDOR
    f32_precision: str = "f32"
    handle: ctypes.c_void_p | None = None
    router: ctypes.c_void_p | None = None  # of that handle


settings = Settings()
opening = threading.Lock()
after_opening: list[Callable[[], None]] = []


def handle() -> ctypes.c_void_p:
    return settings.handle or reopen(settings.path, settings.options)


def router() -> ctypes.c_void_p:
    handle()
    assert settings.router
    return settings.router


def open_with_router(
    path: str | None, options: int, pytorch: str = ""
) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
    """Neither is ever closed, since CUDA graphs may hold the database's kernels."""
    opened, routing = ctypes.c_void_p(), ctypes.c_void_p()
    check(library().tune_open_with(path and os.fsencode(path), options, ctypes.byref(opened)))
    check(library().tune_router_open(opened, pytorch.encode(), ctypes.byref(routing)))
    return opened, routing


def reopen(path: str | None, options: int) -> ctypes.c_void_p:
    with opening:
        opened, settings.router = open_with_router(path, options)
        settings.path, settings.options, settings.handle = path, options, opened
    return opened


def use_database(
    path: str | os.PathLike[str] | None = None,
    *,
    strict: bool = False,
    yield_to_vendor: bool = True,
) -> None:
    """Opens a database in place of the usual one; or the same again, to see new winners.

    With `strict`, or TUNE_STRICT=1, a missing database and a miss raise `Error`. Without
    `yield_to_vendor`, a winner runs even where NVIDIA's library was faster.
    """
    options = _native.STRICT * strict | _native.YIELD_TO_VENDOR * yield_to_vendor
    reopen(None if path is None else os.path.abspath(path), options)
    for follower in after_opening:
        follower()


def set_f32_precision(precision: Literal["f32", "tf32", "f32x3"]) -> None:
    """Chooses the `dtype` that float32 products ask for. conv1d has no f32x3, and uses f32."""
    if precision not in ("f32", "tf32", "f32x3"):
        raise ValueError(f"the precision must be f32, tf32 or f32x3, not {precision!r}")
    settings.f32_precision = precision


def lookup(problem: str, gpu: str | None = None) -> Info | None:
    """The best known configuration for, say, "gemm m=8 n=4096 k=4096". With the name of a GPU
    model it needs no driver."""
    info = _native.CInfo(ctypes.sizeof(_native.CInfo))
    status = library().tune_lookup(
        handle(), gpu and gpu.encode(), problem.encode(), ctypes.byref(info)
    )
    if status == Status.MISS:
        return None
    check(status)
    return Info(
        _native.MATCHES[info.match],
        bool(info.launchable),
        bool(info.vendor_faster),
        info.time_us,
        info.vendor_time_us,
        *(text.decode(errors="replace") for text in (info.gpu, info.problem, info.config)),
    )
