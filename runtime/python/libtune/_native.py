"""tune.h, and the few calls of the driver that go with it."""

import contextlib
import ctypes
import enum
import functools
import struct
from collections.abc import Iterator
from ctypes import byref, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple


class Status(enum.IntEnum):
    OK = 0
    MISS = 1
    BAD_ARGUMENT = 2
    BAD_DATABASE = 3
    BAD_PLAN = 4
    NO_DRIVER = 5
    NO_CONTEXT = 6
    CUDA_ERROR = 7
    OUT_OF_MEMORY = 8
    SYSTEM_ERROR = 9
    DRIVER_TOO_OLD = 10
    STRICT_MISS = 11
    VENDOR_FASTER = 12


class Error(RuntimeError):
    def __init__(self, message: str, status: Status = Status.BAD_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class Info(NamedTuple):
    """The best known configuration for a problem, as in `tune_info`."""

    match: str
    launchable: bool
    vendor_faster: bool
    time_us: float
    vendor_time_us: float
    gpu: str
    problem: str
    config: str


class CInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int) for name in ("match", "launchable", "vendor_faster")),
        *((name, c_double) for name in ("time_us", "vendor_time_us")),
        ("gpu", c_char * 128),
        *((name, c_char * 1024) for name in ("problem", "config")),
    )


class CTensor(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int) for name in ("role", "dtype")),
        ("dtype_name", c_char_p),
        ("rank", c_int),
        *((name, c_int64 * 8) for name in ("shape", "strides")),
    )


STRICT, YIELD_TO_VENDOR = 1, 2
MATCHES = ("", "exact", "range", "sibling", "nearest")

BUFFER, INTEGER, REAL = 1, 2, 3
INPUT, OUTPUT, IN_PLACE = 0, 1, 2

# tune_argument and tune_workspace. Packing takes a tenth of the time of filling a ctypes.Structure.
ARGUMENT = struct.Struct("PiPqd")
WORKSPACE = struct.Struct("PNP")


def bundled(name: str) -> str:
    """A file that the wheel holds, or that `make` has built in a source tree."""
    package = Path(__file__).resolve().parent
    for path in (package / "native" / name, package / "../../../build" / name):
        if path.exists():
            return str(path)
    raise Error(f"{package} lacks {name}; install the wheel, or run make", Status.SYSTEM_ERROR)


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(bundled("libtune.so.0"))
    loaded.tune_message.restype = loaded.tune_version.restype = c_char_p
    loaded.tune_tensor_name.restype = c_char_p
    loaded.tune_tensor_name.argtypes = (c_char_p, c_size_t)
    loaded.tune_call.argtypes = (c_void_p, c_char_p, c_char_p, c_size_t, c_char_p, c_void_p)
    return loaded


def check(status: int) -> None:
    if status != Status.OK:
        raise Error(library().tune_message().decode(errors="replace"), Status(status))


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def check_driver(result: int) -> None:
    if result != 0:
        raise Error(f"the CUDA driver gave error {result}", Status.CUDA_ERROR)


def is_current(device: int) -> bool:
    current = c_int()
    return driver().cuCtxGetDevice(byref(current)) == 0 and current.value == device


@functools.cache
def primary_context(device: int) -> c_void_p:
    context = c_void_p()
    check_driver(driver().cuDevicePrimaryCtxRetain(byref(context), device))
    return context


@contextlib.contextmanager
def context_of(device: int) -> Iterator[None]:
    check_driver(driver().cuCtxPushCurrent_v2(primary_context(device)))
    try:
        yield
    finally:
        check_driver(driver().cuCtxPopCurrent_v2(byref(c_void_p())))
