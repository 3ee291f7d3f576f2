"""conv1d in f64 with channels first: PyTorch's where it is installed, and
otherwise by its definition."""

import importlib.util

import numpy as np


def by_definition(x, w, stride, dilation, groups):
    cout, group_cin, taps = w.shape
    outputs = (x.shape[-1] - (taps - 1) * dilation - 1) // stride + 1
    places = np.arange(outputs)[:, None] * stride + np.arange(taps) * dilation
    windows = x.reshape(len(x), groups, group_cin, -1)[..., places]
    filters = w.reshape(groups, cout // groups, group_cin, taps)
    return np.einsum("bgcot,gfct->bgfo", windows, filters, optimize=True).reshape(
        len(x), cout, outputs
    )


def conv1d(x, w, stride, dilation, groups, pad_left, pad_right):
    padded = np.pad(x, [(0, 0), (0, 0), (pad_left, pad_right)])
    if not importlib.util.find_spec("torch"):
        return by_definition(padded, w, stride, dilation, groups)
    torch = importlib.import_module("torch")
    tensors = torch.from_numpy(padded), torch.from_numpy(w.copy())
    return torch.nn.functional.conv1d(*tensors, None, stride, 0, dilation, groups).numpy()
