"""conv1d and its gradients in f64 by PyTorch, and through tune_conv1d."""

import ctypes
import importlib
import random
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from arithmetic import ACTIVATIONS, CODES, OUT_DTYPE, assert_sums, decode, encode, uniform
from command import real_gpu
from library import OK

SIZES = dict(batch=1, cin=1, cout=1, stride=1, dilation=1, groups=1)
SIZES |= dict(length=0, taps=0, pad_left=0, pad_right=0)
DEFAULTS = SIZES | dict(dtype="f32", layout="ncl", activation="none", flip=0, align=16, fft=1)
DEFAULTS |= dict(strided=0, row_stride=0, batch_stride=0, bias=0, residual=0)
DEFAULTS |= dict(direction="forward", transposed=0, out_pad=0, slope=0.01, up=1, w_dtype="auto")
DIRECTIONS = {"forward": 0, "input_grad": 1, "weight_grad": 2, "bias_grad": 5}
KINDS = [*DIRECTIONS, "filters"]  # of random problems
SIGNALS = ("x", "y", "residual", "dy", "dx")


def sums(p, x, w):
    functional = importlib.import_module("torch.nn.functional")
    w = w.flip(-1) if p["flip"] else w
    x = functional.pad(x[..., None], (0, p["up"] - 1)).flatten(2)[
        ..., : (x.shape[2] - 1) * p["up"] + 1
    ]
    w = w.to(x.dtype)
    steps = {name: p[name] for name in ("stride", "dilation", "groups")}
    if not p["transposed"]:
        return functional.conv1d(functional.pad(x, (p["pad_left"], p["pad_right"])), w, **steps)
    whole = functional.pad(functional.conv_transpose1d(x, w, **steps), (0, p["out_pad"]))
    return whole[..., p["pad_left"] : whole.shape[-1] - p["pad_right"]]


def weight_shape(p):
    first, second = (p["cin"], p["cout"]) if p["transposed"] else (p["cout"], p["cin"])
    return first, second // p["groups"], p["taps"]


def oracle(p, x=None, w=None, bias=0, residual=0, dy=None):
    if p["direction"] == "bias_grad":
        return {"dbias": dy.sum(axis=(0, 2))}
    torch = importlib.import_module("torch")
    x = torch.tensor(np.zeros((p["batch"], p["cin"], p["length"])) if x is None else x)
    w = torch.tensor(np.zeros(weight_shape(p)) if w is None else w)
    if p["direction"] == "forward":
        y = sums(p, x, w).numpy() + np.reshape(bias, (-1, 1))
        is_leaky = p["activation"] == "leaky_relu"
        y = np.where(y > 0, y, p["slope"] * y) if is_leaky else ACTIVATIONS[p["activation"]](y)
        return {"y": y + residual}
    varied = (x if p["direction"] == "input_grad" else w).requires_grad_()
    gradient = torch.autograd.grad(sums(p, x, w), varied, torch.tensor(dy))[0].numpy()
    if varied is x:
        return {"dx": gradient}
    return {"dw": gradient} | ({"dbias": dy.sum(axis=(0, 2))} if p["bias"] else {})


def assert_close(p, got, expected):
    terms = p["cin" if p["direction"] == "forward" else "cout"] // p["groups"] * p["taps"]
    if p["direction"] in ("weight_grad", "bias_grad"):
        places = p["length"] + p["pad_left"] + p["pad_right"]
        terms = p["batch"] * places * (p["stride"] if p["transposed"] else 1)
    dtype = "f32" if p["dtype"] == "c64" else p["dtype"]
    assert_sums(got, expected, terms, dtype, OUT_DTYPE.get(dtype, dtype))


class Conv1dArgs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int64) for name in SIZES),
        *((name, c_int) for name in ("dtype", "layout", "activation", "flip")),
        *((name, c_void_p) for name in ("x", "w", "bias", "y")),
        ("workspace", c_size_t * 3),
        *((name, c_int64) for name in ("row_stride", "batch_stride")),
        *((name, c_int) for name in ("no_fft", "transposed")),
        ("out_pad", c_int64),
        ("slope", c_double),
        *((name, c_void_p) for name in ("residual", "dy", "dx", "dw", "dbias")),
        *((name, c_int) for name in ("direction", "real_taps")),
        ("up", c_int64),
    )


def args_of(p):
    plain = (*SIZES, "flip", "batch_stride", "transposed", "out_pad", "slope", "up")
    columns = p["cin" if p["layout"] == "nlc" else "length"]
    return Conv1dArgs(
        size=ctypes.sizeof(Conv1dArgs),
        dtype=CODES[p["dtype"]],
        real_taps=p["w_dtype"] == "f32",
        layout=p["layout"] == "nlc",
        activation=[*ACTIVATIONS, "leaky_relu"].index(p["activation"]),
        row_stride=p["row_stride"] or (columns + 8) * p["strided"],
        no_fft=not p["fft"],
        direction=DIRECTIONS[p["direction"]],
        **{name: p[name] for name in plain},
    )


def spread_out(x, args):
    """x with its strides, and NaN in the gaps."""
    signals, rows, columns = x.shape
    down = args.row_stride or columns
    starts = np.arange(signals) * (args.batch_stride or rows * down)
    places = sum(np.ix_(starts, np.arange(rows) * down, range(columns)))
    stored = np.full(places.max() + 1, np.nan, x.dtype)
    stored[places] = x
    return stored


def type_of(p, name):
    return "f32" if name == "w" and p["w_dtype"] == "f32" else p["dtype"]


def call(library, p, tensors):
    """Takes signals with channels first. Returns the status, and every tensor but x afterwards."""
    args, memory = args_of(p), {}

    def turned(name, values):
        return values.swapaxes(1, 2) if name in SIGNALS and p["layout"] == "nlc" else values

    for name, values in tensors.items():
        stored = spread_out(turned(name, values), args) if name == "x" else turned(name, values)
        offset = p["align"] % 16 * (name in SIGNALS)
        memory[name] = library.upload(encode(stored, type_of(p, name)), offset)
        setattr(args, name, memory[name].address)
    status = library.c.tune_conv1d(library.db, byref(args), None)
    return status, {name: turned(name, decode(memory[name].read())) for name in set(memory) - {"x"}}


def output_shape(library, p):
    outputs = c_int64()
    status = library.c.tune_conv1d_shape(byref(args_of(p)), byref(outputs))
    return status, (p["batch"], p["cout"], outputs.value)


def convolve(library, x, w, **fields):
    """A forward pass. Returns the status and y."""
    shapes = dict(batch=len(x), cin=x.shape[1], length=x.shape[2], cout=len(w), taps=w.shape[2])
    p = DEFAULTS | shapes | fields
    status, shape = output_shape(library, p)
    if status != OK:
        return status, None
    status, after = call(library, p, dict(x=x, w=w, y=np.full(shape, np.nan)))
    return status, after["y"]


def check_convolution(library, **problem):
    """The struct has every direction's tensors, and only this one's outputs may change."""
    p = DEFAULTS | problem
    status, like_y = output_shape(library, p)
    assert status == OK, library.message
    like_x, like_bias = (p["batch"], p["cin"], p["length"]), (p["cout"],)
    shapes = dict(x=like_x, w=weight_shape(p), dy=like_y)
    results = dict(y=like_y, dx=like_x, dw=weight_shape(p))
    if p["bias"] or p["direction"] == "bias_grad":
        shapes["bias"] = results["dbias"] = like_bias
    if p["residual"]:
        shapes["residual"] = like_y
    generator = np.random.default_rng(p["length"])
    inputs = {name: uniform(generator, shape, type_of(p, name)) for name, shape in shapes.items()}
    blanks = {name: np.full(shape, np.nan) for name, shape in results.items()}
    status, after = call(library, p, inputs | blanks)
    assert status == OK, library.message
    expected = blanks | oracle(p, **inputs)
    for name in results:
        assert_close(p, after[name], expected[name])


def random_layer(seed, transposed):
    draw = random.Random(seed)
    groups, cin, cout = [
        (1, 1, 1),
        (draw.choice([3, 8, 40]), 1, 1),
        (1, draw.choice([1, 5, 32, 72]), draw.choice([7, 16, 40])),
        (draw.choice([2, 3]), draw.choice([1, 6, 16]), draw.choice([1, 2, 24])),
    ][seed % 4]
    taps = draw.choice([1, 2, 3, 4, 5, 6, 7] if cin * cout > 1 else [1, 3, 4, 19, 37, 130])
    stride, dilation = draw.choice([1, 1, 1, 2, 2, 3, 4, 40]), draw.choice([1, 1, 1, 2, 9])
    span = (taps - 1) * dilation + 1
    pad_left, pad_right = draw.choice(
        [(0, 0), (span // 2, span // 2), (span - 1, 0), (2, span + 3)]
    )
    longest = (40000 if real_gpu() else 1500) // (1 if groups * cin * cout == 1 else 10)
    shortest = max(1, span - pad_left - pad_right)
    if transposed:
        longest, shortest = longest // stride, max(0, pad_left + pad_right - span + 1) + 1
    layer = dict(batch=draw.choice([1, 2, 3]), cin=groups * cin, cout=groups * cout, groups=groups)
    layer |= dict(length=shortest + draw.choice([0, draw.randrange(longest), longest]), taps=taps)
    layer |= dict(stride=stride, dilation=dilation, pad_left=pad_left, pad_right=pad_right)
    layer |= dict(transposed=1, out_pad=draw.randrange(max(stride, dilation))) if transposed else {}
    return layer


def random_filter(seed):
    """A complex signal, or one with zeros between its samples, or both."""
    draw, is_complex = random.Random(f"filter {seed}"), seed % 3 > 0
    problem = random_layer(draw.randrange(10**6) * 4 + seed % (2 if is_complex else 4), False)
    problem |= dict(dtype="c64" if is_complex else draw.choice(["f32", "f32", "f16", "bf16"]))
    problem |= dict(layout=draw.choice(["ncl"] * 3 + ["nlc"]), flip=draw.randint(0, 1))
    problem |= (
        dict(w_dtype=draw.choice(["auto", "f32"]), align=draw.choice([8, 16])) if is_complex else {}
    )
    return problem | ({"up": draw.choice([2, 3, 4, 7, 16])} if seed % 3 < 2 else {})


def random_problem(seed, direction="forward"):
    if direction == "filters":
        return random_filter(seed)
    draw = random.Random(f"{direction} {seed}")
    problem = random_layer(draw.randrange(10**6) * 4 + seed % 4, transposed=draw.random() < 0.4)
    problem |= dict(
        direction=direction,
        dtype=draw.choice(["f32", "tf32", "f16", "bf16"]),
        layout=draw.choice(["ncl", "ncl", "nlc"]),
    )
    extras = dict(flip=1, bias=1, align=4)
    if direction == "forward":
        extras |= dict(activation=draw.choice([*ACTIVATIONS, "leaky_relu"]), residual=1)
    problem |= {name: value for name, value in extras.items() if draw.random() < 0.35}
    if direction == "bias_grad":
        problem["bias"] = 1
    if problem.get("activation") == "leaky_relu":
        problem["slope"] = draw.choice([0.01, 0.2, -0.5])
    if seed % 3 == 1 and "align" not in problem and direction in ("forward", "weight_grad"):
        sizes = problem["cin"], problem["length"]
        rows, columns = sizes[::-1] if problem["layout"] == "nlc" else sizes
        problem["row_stride"] = columns + draw.choice([1, 8, columns])
        problem["batch_stride"] = rows * problem["row_stride"] + draw.choice([0, 3, 16])
    return problem | ({"fft": 0} if seed % 5 == 2 else {})


check_typed_call = check_convolution
