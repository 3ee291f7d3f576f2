"""Switches the hooks on PyTorch's operators on and off."""

import collections
import ctypes
import functools
import importlib
import json
import os
import shlex
import shutil
import sys
import threading
from dataclasses import dataclass, field
from typing import Protocol

from . import _database
from ._native import Error, Flag, library
from ._route import OUTCOMES

KEY = "CUDA"  # of the kernels that the hooks replace


class Hooks(Protocol):
    language: str

    def configure(self, router: ctypes.c_void_p, flags: int) -> None: ...

    def install(self, key: str) -> None: ...

    def remove(self) -> None: ...


@dataclass
class State:
    hooks: Hooks | None = None  # while they are on
    flags: int = 0
    routers: list[ctypes.c_void_p] = field(default_factory=list)  # the last is in use


state, switching = State(), threading.RLock()


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def say(line: str) -> None:
    print(f"tune: {line}", file=sys.stderr)


class InductorWatch:
    """Importing torch.compile's parts takes seconds. So our pass for it waits, on `sys.meta_path`,
    until the program imports them itself."""

    MODULE = "torch._inductor.fx_passes.pre_grad"

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == self.MODULE:
            importlib.import_module("libtune._inductor")


@functools.cache
def watch_for_inductor() -> None:
    if InductorWatch.MODULE in sys.modules:
        InductorWatch().find_spec(InductorWatch.MODULE)
    else:
        sys.meta_path.insert(0, InductorWatch())


def keep_traceable() -> None:
    """Tracers take a composite operator apart by a definition in Python, unless the operator has a
    kernel for the device. With a hook there, they would meet the C++ one, which reads its data."""
    import torch

    for operator in (torch.ops.aten.stft.default, torch.ops.aten.istft.default):
        for key in (getattr(torch._C.DispatchKey, name) for name in (KEY, f"Autograd{KEY}")):
            if key not in operator.py_kernels:
                operator.py_impl(key)(operator.decompose)


def choose_hooks() -> Hooks | None:
    import torch

    if not hasattr(torch.library, "get_kernel"):
        say(f"the hooks need PyTorch 2.9 or later, not {torch.__version__}; its own kernels run")
        return None
    if KEY == "CUDA" and not torch.version.cuda:
        say("this PyTorch was built without CUDA; its own kernels run")
        return None
    importlib.import_module("libtune._hooks_gradients")
    compiler = os.environ.get("CXX") or "c++"
    if shutil.which(shlex.split(compiler)[0]):
        from ._hooks_native import NativeHooks

        try:
            return NativeHooks(compiler)
        except (Error, OSError) as error:
            say(f"the hooks run from Python, which is slower: {error}")
    from ._hooks_python import PythonHooks

    return PythonHooks()


def announce(version: str) -> None:
    """Tells `tune run` how to start a Python like this one, in which to time the calls."""
    names = "LD_LIBRARY_PATH", "CXX", "TUNE_CACHE"
    variables = {name: os.environ.get(name, "") for name in names}
    variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    python = {"pytorch": version, "python": sys.executable, "environment": variables}
    if os.path.exists(path := os.environ.get("TUNE_RUN", "")):
        with open(path, "ab", buffering=0) as record:
            record.write(f"0\t\t{json.dumps(python)}\n".encode())


def open_database(hooks: Hooks | None = None) -> None:
    """Points the hooks at the package's database as it is now, if they are on. Verdicts decide for
    them, whatever NVIDIA's library did."""
    if hooks := hooks or state.hooks:
        version = f"{sys.modules['torch'].__version__} {hooks.language}"
        state.routers.append(_database.open_with_router(_database.settings.path, 0, version)[1])
        hooks.configure(state.routers[-1], state.flags)
        announce(version)


_database.after_opening.append(open_database)


def enable(*, allow_fft: bool | None = None) -> bool:
    """Has PyTorch's own operators run the stored winners, wherever `tune run` or `tune_for` found
    those faster. Returns whether the hooks are on; if they cannot be, a line on stderr says why.

    `allow_fft`, or else TUNE_ALLOW_FFT=1, lets a convolution go through an FFT.
    """
    import torch  # noqa: F401  With TUNE_TORCH set, this first import calls `enable` too.

    with switching:
        state.flags = Flag.ALLOW_FFT * (
            is_set("TUNE_ALLOW_FFT") if allow_fft is None else allow_fft
        )
        hooks = state.hooks or choose_hooks()
        open_database(hooks)
        if hooks and not state.hooks:
            keep_traceable()
            hooks.install(KEY)
            watch_for_inductor()
        state.hooks = hooks
        return bool(hooks)


def disable() -> None:
    """Gives PyTorch its own kernels back. No other thread may be inside an operator meanwhile."""
    with switching:
        if state.hooks:
            state.hooks.remove()
        state.hooks = None


def tally(router: ctypes.c_void_p) -> dict[str, int]:
    """Also brings the router's record up to date."""
    counted = (ctypes.c_uint64 * len(OUTCOMES))()
    library().tune_router_tally(router, counted)
    return dict(zip(OUTCOMES, counted, strict=True))


def hook_counts() -> collections.Counter[str]:
    """How many of PyTorch's calls the hooks have served, and passed on for each reason."""
    return sum((collections.Counter(tally(each)) for each in state.routers), collections.Counter())
