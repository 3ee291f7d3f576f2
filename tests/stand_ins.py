"""On the emulator, device memory is host memory, so arrays on the host can stand in for CuPy's and
for PyTorch's CUDA tensors."""

import contextlib
import types

import numpy as np


class Device(contextlib.nullcontext):
    id = 0


class Array(np.ndarray):
    device = Device()

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self.ctypes.data)


def numpy_as_cupy():
    module = types.ModuleType("cupy")
    module.ndarray = Array
    module.asarray = lambda values, dtype=None: np.array(values, dtype, order="K").view(Array)
    module.asnumpy = np.asarray
    module.empty = lambda shape, dtype: np.empty(shape, dtype).view(Array)
    module.from_dlpack = lambda other: np.from_dlpack(other).view(Array)
    stream = types.SimpleNamespace(ptr=0)
    module.cuda = types.SimpleNamespace(get_current_stream=lambda device: stream)
    return module
