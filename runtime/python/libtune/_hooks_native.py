"""The C++ hooks: compiles torch/hooks.cpp once for the PyTorch in use, and loads it."""

import ctypes
import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

import torch

from ._native import Error, Status, bundled, library

PYTORCH = Path(torch.__file__).parent


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tune")
    return Path(os.environ.get("TUNE_CACHE") or usual, "hooks")


def compile_to(built: Path, command: list[str]) -> None:
    """A failure leaves its log, so that later processes do not wait for the same one."""
    draft = built.with_suffix(".draft")
    print("tune: compiling the hooks for this PyTorch, once", file=sys.stderr)
    done = subprocess.run(
        [*command, "-o", draft], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode == 0:
        draft.rename(built)
    elif done.returncode > 0:
        built.with_suffix(".log").write_bytes(done.stderr)


def build(compiler: str) -> Path:
    """The result leaves libtune's functions for the loader to find."""
    source = Path(bundled("torch/hooks.cpp"))
    standard = "c++17" if torch.__version__ < (2, 12) else "c++20"
    options = [f"-std={standard}", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"]
    options += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    digest = hashlib.sha256(f"{compiler} {options} {torch.version.git_version}".encode())
    for each in (source, source.with_name("route.h"), source.parent.parent / "tune.h"):
        digest.update(each.read_bytes())
    built = cache_folder() / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}.so"
    log = built.with_suffix(".log")
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        with built.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            paths = [
                f"-I{PYTORCH}/include",
                f"-I{PYTORCH}/include/torch/csrc/api/include",
                f"-L{PYTORCH}/lib",
            ]
            if not built.exists() and not log.exists():
                compile_to(
                    built,
                    [*shlex.split(compiler), *options, str(source), *paths, "-lc10", "-ltorch_cpu"],
                )
    if not built.exists():
        raise Error(
            f"{compiler} could not compile them; see {log}, and delete it to try again",
            Status.SYSTEM_ERROR,
        )
    return built


class NativeHooks:
    language = "C++"

    def __init__(self, compiler: str) -> None:
        ctypes.CDLL(library()._name, ctypes.RTLD_GLOBAL)
        # This kind of library keeps the interpreter's lock, which PyTorch's registry relies on.
        self.loaded = ctypes.PyDLL(str(build(compiler)))
        self.loaded.tune_hooks_install.restype = ctypes.c_char_p

    def configure(self, router: ctypes.c_void_p, flags: int) -> None:
        self.loaded.tune_hooks_configure(router, flags)

    def install(self, key: str) -> None:
        cuda = ctypes.CDLL(str(PYTORCH / "lib/libtorch_cuda.so")) if key == "CUDA" else None
        getter = cuda and cuda.aoti_torch_get_current_cuda_stream
        if failure := self.loaded.tune_hooks_install(key.encode(), getter):
            raise Error(failure.decode(errors="replace").splitlines()[0], Status.SYSTEM_ERROR)

    def remove(self) -> None:
        self.loaded.tune_hooks_remove()
