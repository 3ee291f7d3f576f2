"""conv1d in f64, by PyTorch or else by its definition, and through tune_conv1d."""

import ctypes
import importlib.util
import random
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from arithmetic import ACTIVATIONS, DTYPES, OUT_DTYPE, assert_sums, decode, encode, uniform
from command import real_gpu
from library import OK

SIZES = dict(
    batch=1,
    cin=1,
    cout=1,
    stride=1,
    dilation=1,
    groups=1,
    length=0,
    taps=0,
    pad_left=0,
    pad_right=0,
)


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


def oracle(p, x, w, bias=0):
    steps = (p[name] for name in ("stride", "dilation", "groups", "pad_left", "pad_right"))
    sums = conv1d(x, w[..., ::-1] if p["flip"] else w, *steps)
    return {"y": ACTIVATIONS[p["activation"]](sums + np.reshape(bias, (-1, 1)))}


def assert_close(p, got, expected):
    terms = p["cin"] // p["groups"] * p["taps"]
    assert_sums(got, expected, terms, p["dtype"], OUT_DTYPE.get(p["dtype"], p["dtype"]))


class Conv1dArgs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int64) for name in SIZES),
        *((name, c_int) for name in ("dtype", "layout", "activation", "flip")),
        *((name, c_void_p) for name in ("x", "w", "bias", "y")),
        ("workspace", c_size_t * 3),
        *((name, c_int64) for name in ("row_stride", "batch_stride")),
        ("no_fft", c_int),
    )


def convolve(
    library,
    x,
    w,
    bias=None,
    dtype="f32",
    layout="ncl",
    activation="none",
    flip=0,
    align=16,
    fft=1,
    strided=0,
    row_stride=0,
    batch_stride=0,
    **sizes,
):
    """Takes and returns signals with channels first. Returns the status too."""
    shapes = dict(batch=len(x), cin=x.shape[1], length=x.shape[2], cout=len(w), taps=w.shape[2])
    kinds = DTYPES.index(dtype), layout == "nlc", list(ACTIVATIONS).index(activation), flip
    args = Conv1dArgs(ctypes.sizeof(Conv1dArgs), *(SIZES | sizes | shapes).values(), *kinds)
    outputs = c_int64()
    if (status := library.c.tune_conv1d_shape(byref(args), byref(outputs))) != OK:
        return status, None

    def turned(signal):
        return signal.swapaxes(1, 2) if layout == "nlc" else signal

    y = library.upload(
        encode(turned(np.full((len(x), len(w), outputs.value), np.nan)), dtype), align % 16
    )
    _, rows, columns = turned(x).shape
    args.row_stride = row_stride or (columns + 8) * strided
    args.batch_stride, args.no_fft = batch_stride, not fft
    down = args.row_stride or columns
    places = sum(
        np.ix_(
            np.arange(len(x)) * (batch_stride or rows * down),
            np.arange(rows) * down,
            range(columns),
        )
    )
    stored = np.full(places.max() + 1, np.nan)
    stored[places] = turned(x)
    args.x, args.y = library.upload(encode(stored, dtype), align % 16).address, y.address
    args.w = library.upload(encode(w, dtype)).address
    args.bias = None if bias is None else library.upload(encode(bias, dtype)).address
    return library.c.tune_conv1d(library.db, byref(args), None), turned(decode(y.read()))


def check_convolution(library, bias=0, **problem):
    p = SIZES | dict(dtype="f32", flip=0, activation="none") | problem
    generator = np.random.default_rng(p["length"])
    x = uniform(generator, (p["batch"], p["cin"], p["length"]), p["dtype"])
    w = uniform(generator, (p["cout"], p["cin"] // p["groups"], p["taps"]), p["dtype"])
    biases = uniform(generator, (p["cout"], 1), p["dtype"])
    status, got = convolve(library, x, w, biases if bias else None, **problem)
    assert status == OK, library.message
    assert_close(p, got, oracle(p, x, w, bias * biases)["y"])


def random_problem(seed):
    draw = random.Random(seed)
    groups, cin, cout = [
        (1, 1, 1),
        (draw.choice([3, 8, 40]), 1, 1),
        (1, draw.choice([1, 5, 32, 72]), draw.choice([7, 16, 40])),
        (draw.choice([2, 3]), draw.choice([1, 6, 16]), draw.choice([1, 2, 24])),
    ][seed % 4]
    taps = draw.choice([1, 2, 3, 5, 7] if cin * cout > 1 else [1, 3, 4, 19, 37, 130])
    stride, dilation = draw.choice([1, 1, 1, 2, 3, 40]), draw.choice([1, 1, 2, 9])
    span = (taps - 1) * dilation + 1
    pad_left, pad_right = draw.choice(
        [(0, 0), (span // 2, span // 2), (span - 1, 0), (2, span + 3)]
    )
    longest = (40000 if real_gpu() else 1500) // (1 if groups * cin * cout == 1 else 10)
    length = max(1, span - pad_left - pad_right) + draw.choice(
        [0, draw.randrange(longest), longest]
    )
    problem = dict(
        batch=draw.choice([1, 2, 3]),
        cin=groups * cin,
        cout=groups * cout,
        groups=groups,
        length=length,
        taps=taps,
        stride=stride,
        dilation=dilation,
        pad_left=pad_left,
        pad_right=pad_right,
        dtype=draw.choice(["f32", "tf32", "f16", "bf16"]),
        layout=draw.choice(["ncl", "nlc"]),
    )
    extras = dict(flip=1, bias=1, align=4, activation=draw.choice(list(ACTIVATIONS)))
    problem |= {name: value for name, value in extras.items() if draw.random() < 0.35}
    if seed % 3 == 1 and "align" not in problem:
        last = problem["layout"] == "nlc"
        rows, columns = (length, groups * cin) if last else (groups * cin, length)
        problem["row_stride"] = columns + draw.choice([1, 8, columns])
        problem["batch_stride"] = rows * problem["row_stride"] + draw.choice([0, 3, 16])
    return problem | ({"fft": 0} if seed % 5 == 2 else {})


check_typed_call = check_convolution
