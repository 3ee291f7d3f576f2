"""libtune and the driver through ctypes, with NumPy arrays on the host."""

import ctypes
import functools
from ctypes import Structure, byref, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from command import EMULATOR, real_gpu

OK, MISS, BAD_ARGUMENT, BAD_DATABASE, BAD_PLAN, NO_DRIVER, NO_CONTEXT = range(7)
EXACT, RANGE, SIBLING, NEAREST = range(1, 5)
DTYPES = ["f32", "f16", "bf16"]
LAYOUTS = ["nn", "nt", "tn", "tt"]


class Argument(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("buffer", c_void_p),
        ("integer", c_int64),
        ("real", c_double),
    )


class Info(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("match", c_int),
        ("launchable", c_int),
        ("time_us", c_double),
        ("vendor_time_us", c_double),
        ("gpu", c_char * 128),
        ("problem", c_char * 1024),
        ("config", c_char * 1024),
    )


class GemmArgs(Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_double) for name in ("alpha", "beta")),
        *((name, c_int64) for name in ("batch", "m", "n", "k")),
        *((name, c_int) for name in ("dtype", "layout")),
        *((name, c_void_p) for name in "abc"),
        *((name, c_int64) for name in ("lda", "ldb", "ldc")),
    )


@functools.cache
def load_driver():
    driver = ctypes.CDLL("libcuda.so.1" if real_gpu() else str(EMULATOR / "libcuda.so.1"))
    context = c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver, context


def cuda(name, *arguments):
    assert getattr(load_driver()[0], name)(*arguments) == 0, name


def encode(values, dtype):
    """Rounds to the type, and returns its bits."""
    if dtype != "bf16":
        return values.astype({"f32": np.float32, "f16": np.float16}[dtype])
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def decode(stored):
    if stored.dtype == np.uint16:
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float64)


class DeviceArray:
    def __init__(self, host, offset=0):
        self.host = np.ascontiguousarray(host)
        self.base = c_void_p()
        cuda("cuMemAlloc_v2", byref(self.base), c_size_t(self.host.nbytes + offset + 1))
        self.address = self.base.value + offset
        cuda("cuMemcpyHtoD_v2", c_void_p(self.address), *self.span(self.host))
        cuda("cuCtxSynchronize")

    @staticmethod
    def span(array):
        return c_void_p(array.ctypes.data), c_size_t(array.nbytes)

    def read(self):
        result = np.empty_like(self.host)
        to, size = self.span(result)
        cuda("cuCtxSynchronize")
        cuda("cuMemcpyDtoH_v2", to, c_void_p(self.address), size)
        return result


class Library:
    def __init__(self, path, db_path):
        load_driver()
        self.c = ctypes.CDLL(str(path))
        self.c.tune_message.restype = c_char_p
        self.c.tune_workspace_size.restype = c_size_t
        self.db_path = db_path
        self.handle = c_void_p()
        self.arrays = []

    def open(self):
        return self.c.tune_open(str(self.db_path).encode(), byref(self.handle))

    @property
    def db(self):
        assert self.handle or self.open() == OK, self.message
        return self.handle

    @property
    def message(self):
        return self.c.tune_message().decode()

    def close(self):
        cuda("cuCtxSynchronize")
        self.c.tune_close(self.handle)
        self.handle = c_void_p()
        while self.arrays:
            cuda("cuMemFree_v2", self.arrays.pop().base)

    def upload(self, host, offset=0):
        self.arrays.append(DeviceArray(host, offset))
        return self.arrays[-1]

    def find(self, problem):
        kernel = c_void_p()
        return self.c.tune_find(self.db, problem.encode(), byref(kernel)), kernel

    def lookup(self, problem, gpu=None):
        info = Info(ctypes.sizeof(Info))
        status = self.c.tune_lookup(self.db, gpu and gpu.encode(), problem.encode(), byref(info))
        return status, info

    def launch(self, kernel, workspace=None, stream=None, **values):
        def argument(name, value):
            if isinstance(value, DeviceArray):
                return Argument(name.encode(), 1, buffer=value.address)
            if isinstance(value, int):
                return Argument(name.encode(), 2, integer=value)
            return Argument(name.encode(), 3, real=value)

        arguments = (Argument * len(values))(*(argument(*pair) for pair in values.items()))
        scratch = c_void_p(workspace and workspace.address)
        return self.c.tune_launch(kernel, arguments, c_size_t(len(values)), scratch, stream)

    def gemm(self, a, b, c, dtype="f32", layout="nn", alpha=1, beta=0, pad=0, offset_a=0):
        """Takes matrices, or stacks of them, as mathematics has them. Returns the status and C."""

        def store(matrix, transposed, offset=0):
            rows = matrix.swapaxes(-1, -2) if transposed else matrix
            padding = [(0, 0)] * (rows.ndim - 1) + [(0, pad)]
            return self.upload(encode(np.pad(rows, padding, constant_values=np.nan), dtype), offset)

        stored = store(a, layout[0] == "t", offset_a), store(b, layout[1] == "t"), store(c, False)
        args = GemmArgs(
            ctypes.sizeof(GemmArgs),
            alpha,
            beta,
            len(c) if c.ndim == 3 else 1,
            *c.shape[-2:],
            a.shape[-1],
            DTYPES.index(dtype),
            LAYOUTS.index(layout),
            *(each.address for each in stored),
            *(each.host.shape[-1] for each in stored),
        )
        status = self.c.tune_gemm(self.db, byref(args), None)
        result = decode(stored[2].read())
        assert np.isnan(result[..., c.shape[-1] :]).all(), "the padding of C was written"
        return status, result[..., : c.shape[-1]]
