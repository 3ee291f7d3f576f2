"""libtune and the driver through ctypes, with NumPy arrays on the host."""

import ctypes
import functools
from ctypes import Structure, byref, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from arithmetic import ACTIVATIONS, DTYPES, OUT_DTYPE, decode, encode
from command import EMULATOR, real_gpu

OK, MISS, BAD_ARGUMENT, BAD_DATABASE, BAD_PLAN, NO_DRIVER, NO_CONTEXT = range(7)
SYSTEM_ERROR, DRIVER_TOO_OLD, STRICT_MISS, VENDOR_FASTER = range(9, 13)
EXACT, RANGE, SIBLING, NEAREST = range(1, 5)
INPUT, OUTPUT, IN_PLACE = range(3)
SCALES = ["none", "tensor", "row"]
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
        ("vendor_faster", c_int),
        ("time_us", c_double),
        ("vendor_time_us", c_double),
        ("gpu", c_char * 128),
        ("problem", c_char * 1024),
        ("config", c_char * 1024),
    )


class Tensor(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("role", c_int),
        ("dtype", c_int),
        ("dtype_name", c_char_p),
        ("rank", c_int),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
    )


class GemmArgs(Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_double) for name in ("alpha", "beta")),
        *((name, c_int64) for name in ("batch", "stride_a", "stride_b", "stride_c")),
        *(
            (name, c_int)
            for name in ("out_dtype", "dtype", "layout", "activation", "scales", "atomics")
        ),
        *((name, c_int64) for name in ("m", "n", "k", "lda", "ldb", "ldc")),
        *((name, c_void_p) for name in ("a", "b", "c", "bias", "residual", "scale_a", "scale_b")),
        ("workspace", c_size_t * 3),
        ("experts", c_int64),
        ("offsets", c_void_p),
        *((name, c_int) for name in ("gate", "b_dtype")),
        ("scale_group", c_int64),
        *((name, c_void_p) for name in ("b_scales", "b_offsets")),
        ("symmetric", c_int),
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


def arguments_of(values):
    def argument(name, value):
        if isinstance(value, DeviceArray):
            return Argument(name.encode(), 1, buffer=value.address)
        if isinstance(value, int):
            return Argument(name.encode(), 2, integer=value)
        return Argument(name.encode(), 3, real=value)

    made = (argument(*pair) for pair in values.items())
    return (Argument * len(values))(*made), c_size_t(len(values))


class Library:
    def __init__(self, path, db_path):
        load_driver()
        self.c = ctypes.CDLL(str(path))
        self.c.tune_message.restype = self.c.tune_tensor_name.restype = c_char_p
        self.c.tune_workspace_size.restype = c_size_t
        self.db_path = db_path
        self.handle = c_void_p()
        self.arrays = []

    def open(self, options=0):
        return self.c.tune_open_with(str(self.db_path).encode(), options, byref(self.handle))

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

    def tensors(self, problem):
        found = {}
        while name := self.c.tune_tensor_name(problem.encode(), c_size_t(len(found))):
            tensor = found[name.decode()] = Tensor(ctypes.sizeof(Tensor))
            assert self.c.tune_shape(problem.encode(), name, byref(tensor)) == OK
        return found

    def launch(self, kernel, workspace=None, stream=None, **values):
        scratch = c_void_p(workspace and workspace.address)
        return self.c.tune_launch(kernel, *arguments_of(values), scratch, stream)

    def call(self, problem, **values):
        return self.c.tune_call(self.db, problem.encode(), *arguments_of(values), None, None)

    def gemm(self, a, b, c, dtype="f32", layout="nn", alpha=1, beta=0, pad=0, offset_a=0, **more):
        """Takes matrices, or stacks of them, as mathematics has them; a lone A or B is shared by a
        stack. `more` has the other fields, with arrays for pointers. Returns the status and C."""
        out_dtype = more.pop("out_dtype", OUT_DTYPE.get(dtype, dtype))
        args = GemmArgs(ctypes.sizeof(GemmArgs), alpha, beta, len(c) if c.ndim == 3 else 1)
        args.m, args.n, args.k = *c.shape[-2:], a.shape[-1]
        args.dtype, args.out_dtype = DTYPES.index(dtype), DTYPES.index(out_dtype)
        args.layout, args.atomics = LAYOUTS.index(layout), more.pop("atomics", 0)
        args.activation = list(ACTIVATIONS).index(more.pop("activation", "none"))
        args.scales = SCALES.index(more.pop("scales", "none"))

        def store(matrix, kind, transposed=False, offset=0):
            rows = matrix.swapaxes(-1, -2) if transposed else matrix
            padding = [(0, 0)] * (rows.ndim - 2) + [(0, pad)] * 2
            return self.upload(encode(np.pad(rows, padding, constant_values=np.nan), kind), offset)

        stored = {
            "a": store(a, dtype, layout[0] == "t", offset_a),
            "b": store(b, dtype, layout[1] == "t"),
            "c": store(c, out_dtype),
        }
        for name, each in stored.items():
            setattr(args, name, each.address)
            setattr(args, f"ld{name}", each.host.shape[-1])
            setattr(args, f"stride_{name}", each.host[0].size if each.host.ndim == 3 else 0)
        for name, values in more.items():
            kind = "f32" if name.startswith("scale") else out_dtype
            each = store(values, kind) if name == "residual" else self.upload(encode(values, kind))
            setattr(args, name, each.address)
        status = self.c.tune_gemm(self.db, byref(args), None)
        result = decode(stored["c"].read())
        inside = result[..., : args.m, : args.n].copy()
        result[..., : args.m, : args.n] = np.nan
        assert np.isnan(result).all(), "the padding of C was written"
        return status, inside
