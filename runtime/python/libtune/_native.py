"""tune.h and torch/route.h, and the few calls of the driver that go with them."""

import contextlib
import ctypes
import enum
import functools
from collections.abc import Iterator
from ctypes import byref, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_void_p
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


INPUT_GRAD, INVERSE, INVERSE_GRAD = 1, 3, 4  # as in tune_direction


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


class CArgument(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("buffer", c_void_p),
        ("integer", c_int64),
        ("real", c_double),
    )


class CWorkspace(ctypes.Structure):
    _fields_ = (("memory", c_void_p), ("bytes", c_size_t), ("query", ctypes.POINTER(c_size_t)))


class CPackArgs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int) for name in ("checkpoint", "float_dtype")),
        *((name, c_void_p) for name in ("weights", "scales", "zeros", "group_index")),
        *((name, c_void_p) for name in ("b", "b_scales", "b_offsets")),
    )


class CRoute(ctypes.Structure):
    _fields_ = (
        ("outcome", c_int),
        ("notice", c_char_p),
        ("workspace_bytes", c_size_t),
        ("copies", c_uint),
        *((name, c_int) for name in ("out", "dtype", "rank")),
        *((name, c_int64 * 8) for name in ("shape", "strides")),
        ("second_length", c_int64),
        *((name, c_int) for name in ("addend", "stamped")),
        ("stamp", ctypes.c_uint64),
        ("internal", c_int64 * 128),
    )


class Flag(enum.IntEnum):
    """As in `tune_route_flag`."""

    TF32_PRODUCTS = 1 << 0
    TF32_CONVOLUTIONS = 1 << 1
    F32X3_PRODUCTS = 1 << 2
    ALLOW_FFT = 1 << 3
    DETERMINISTIC = 1 << 4
    CUDNN_OFF = 1 << 5
    CUDNN_BENCHMARK = 1 << 6
    CUDNN_DETERMINISTIC = 1 << 7
    CUBLASLT = 1 << 8
    F16_ACCUMULATION = 1 << 9
    FULL_F16_REDUCTION = 1 << 10
    FULL_BF16_REDUCTION = 1 << 11
    BACKWARD = 1 << 12
    ALWAYS = 1 << 13
    NEVER = 1 << 14


STRICT, YIELD_TO_VENDOR = 1, 2
MATCHES = ("", "exact", "range", "sibling", "nearest")

BUFFER, INTEGER, REAL = 1, 2, 3
INPUT, OUTPUT, IN_PLACE = 0, 1, 2


def bundled(name: str) -> str:
    """A file that the wheel holds, or that a source tree has or builds."""
    package = Path(__file__).resolve().parent
    for path in (
        package / "native" / name,
        package / "../../../build" / name,
        package / "../.." / name,
    ):
        if path.exists():
            return str(path)
    raise Error(f"{package} lacks {name}; install the wheel, or run make", Status.SYSTEM_ERROR)


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(bundled("libtune.so.0"))
    loaded.tune_message.restype = loaded.tune_version.restype = c_char_p
    loaded.tune_tensor_name.restype = c_char_p
    loaded.tune_tensor_name.argtypes = (c_char_p, c_size_t)
    loaded.tune_call.argtypes = (c_void_p, c_char_p, c_void_p, c_size_t, c_void_p, c_void_p)
    loaded.tune_launch.argtypes = (c_void_p, c_char_p, c_size_t, c_void_p, c_void_p)
    loaded.tune_route_operator.restype = loaded.tune_route_describe.restype = c_char_p
    loaded.tune_route_operator.argtypes = (c_size_t,)
    loaded.tune_route_describe.argtypes = (c_void_p, c_void_p, c_size_t)
    loaded.tune_route_serves.argtypes = (c_void_p, c_void_p, c_size_t)
    loaded.tune_route_find.argtypes = (c_void_p, c_void_p, c_size_t, c_void_p, c_void_p)
    loaded.tune_route_launch.argtypes = (c_void_p,) * 6
    return loaded


def check(status: int) -> None:
    if status:
        raise Error(library().tune_message().decode(errors="replace"), Status(status))


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def check_driver(result: int) -> None:
    if result != 0:
        raise Error(f"the CUDA driver gave error {result}", Status.CUDA_ERROR)


@functools.cache
def primary_context(device: int) -> c_void_p:
    context = c_void_p()
    check_driver(driver().cuDevicePrimaryCtxRetain(byref(context), device))
    return context


def is_current(device: int) -> bool:
    context = c_void_p()
    check_driver(driver().cuCtxGetCurrent(byref(context)))
    return context.value == primary_context(device).value


@contextlib.contextmanager
def context_of(device: int) -> Iterator[None]:
    check_driver(driver().cuCtxPushCurrent_v2(primary_context(device)))
    try:
        yield
    finally:
        check_driver(driver().cuCtxPopCurrent_v2(byref(c_void_p())))
