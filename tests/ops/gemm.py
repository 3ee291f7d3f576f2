"""GEMM in NumPy, and through tune_gemm."""

import random

import numpy as np

from arithmetic import ACTIVATIONS, COMPLEX, DTYPES, OUT_DTYPE, ROUNDOFF, assert_sums, uniform
from command import real_gpu
from library import LAYOUTS, OK
from packed import unpack

KINDS = [None, "layers", "weights", "complex"]  # of random problems


def one_product(p, a, b, c=0, bias=0, residual=0, scale_a=1, scale_b=1):
    if p.get("scales") == "block":
        k, columns = b.shape[-2:]
        a = a * scale_a.repeat(128, 1)[:, :k]
        sums = a @ (b * scale_b.repeat(128, 0).repeat(128, 1)[:columns, :k].T)
    else:
        a, b = (x.conj() if p.get("layout", "nn")[i] == "h" else x for i, x in enumerate((a, b)))
        sums = np.reshape(scale_a, (-1, 1)) * scale_b * (a @ b)
    linear = p["alpha"] * sums + p["beta"] * c + bias
    first, second = np.split(linear, 2, -1) if p.get("gate") else (linear, 1)
    return ACTIVATIONS[p["activation"]](first) * second + residual


def oracle(p, a, b, offsets=None, b_scales=None, b_offsets=None, **more):
    if b_scales is not None:
        b = unpack(p, b, b_scales, b_offsets)
    if offsets is None:
        return {"c": one_product(p, a, b, **more)}
    c, start = more.get("c", np.full((1, a.shape[1], p["n"]), np.nan)).copy(), 0
    for expert, offset in enumerate(offsets.astype(int)):
        own = more | {name: more[name][expert] for name in {"bias", "scale_b"} & set(more)}
        end = max(start, min(offset, a.shape[1]))
        c[:, start:end] = one_product(p, a, b[expert], **own)[:, start:end]
        start = end
    return {"c": c}


def choose_inputs(p, library, generator):
    """Some experts get no rows, and some rows no expert. Products are about as large as usual."""
    chosen = {"offsets": np.sort(generator.integers(0, p["m"] + 1, p["experts"]))}
    if p["b_dtype"] != "auto":
        codes, groups = 256 if p["b_dtype"] == "i8" else 16, -(-p["k"] // 128) * 128
        strips = -(-p["n"] * (1 + p["gate"]) // 16)
        shape = p["experts"], strips, -(-groups // p["scale_group"]) * 16
        chosen["b_scales"] = generator.uniform(-1, 1, shape) / codes
        chosen["b_offsets"] = generator.integers(0, codes, shape)
    return chosen


def assert_close(p, got, expected):
    dtype = COMPLEX.get(p["dtype"], p["dtype"])
    out_dtype = OUT_DTYPE.get(dtype, dtype) if p["out_dtype"] == "auto" else p["out_dtype"]
    if out_dtype == "i32":  # which has 0 in place of NaN
        np.testing.assert_array_equal(got, np.nan_to_num(expected))
    elif dtype == "i8":
        largest = np.abs(np.nan_to_num(expected)).max()
        np.testing.assert_allclose(got, expected, 1.01 * ROUNDOFF[out_dtype], 1e-6 * largest)
    else:  # a gate multiplies the error by the other half, which is as large as the terms' root
        assert_sums(got, expected, p["k"] ** (1 + p["gate"]), dtype, out_dtype)


def check_product(library, m, n, k, batch=1, dtype="f32", alpha=1, beta=0, **options):
    """Takes a problem's fields, and returns C."""
    generator = np.random.default_rng(m)
    out_dtype = options.get("out_dtype", OUT_DTYPE.get(dtype, dtype))
    a = uniform(generator, (batch, m, k), dtype)
    b = uniform(generator, (k, n) if options.pop("stride_b", -1) == 0 else (batch, k, n), dtype)
    c = uniform(generator, (batch, m, n), out_dtype)
    for name, shape in [("bias", n), ("residual", c.shape)]:
        if options.pop(name, 0):
            options[name] = uniform(generator, shape, out_dtype)
    if options.get("scales", "none") != "none":
        by_row = options["scales"] == "row"
        options["scale_a"] = 1 + uniform(generator, (m if by_row else 1, 1), "f16") / 2
        options["scale_b"] = 1 + uniform(generator, n if by_row else 1, "f16") / 2
    old = c if beta else np.full_like(c, np.nan)
    status, got = library.gemm(a, b, old, dtype, alpha=alpha, beta=beta, **options)
    assert status == OK, library.message
    p = dict(alpha=alpha, beta=beta, activation=options.get("activation", "none"))
    given = {name: x for name, x in options.items() if isinstance(x, np.ndarray)}
    assert_sums(got, one_product(p, a, b, c, **given), k, dtype, out_dtype)
    return got


def change_kind(problem, kind, seed, draw):
    """Makes a plain problem into one of that kind."""
    for name in ("out_dtype", "scales", "stride_b"):
        problem.pop(name, None)
    if kind == "complex":
        layout = "".join(draw.choices("nth", k=2))
        return problem | dict(dtype=list(COMPLEX)[seed % 3], layout=layout, activation="none")
    problem |= dict(batch=1, experts=draw.choice([1, 1, 2, 7, 40]), gate=draw.choice([0, 0, 1]))
    if kind == "weights":
        group = draw.choice([32, 64, 128, 256])
        problem |= dict(dtype=draw.choice(["f16", "bf16"]), b_dtype=["i4", "i8", "e2m1"][seed % 3])
        problem |= dict(layout="nt", scale_group=group, symmetric=draw.randint(0, 1))
        problem["k"] = -(-problem["k"] // group) * group
    else:
        problem["dtype"] = ["e4m3", "i8", "bf16", "f16", "e4m3", "f32", "tf32", "f64"][seed % 8]
    if problem["dtype"] == "e4m3":
        problem["scales"] = draw.choice(["block", "block", "row", "tensor"])
        problem["n"] += -problem["n"] % 128 * problem["gate"]
    if problem["dtype"] == "i8" and seed % 16 == 1:
        return {name: problem[name] for name in ("m", "n", "k", "dtype", "layout", "experts")}
    if problem["dtype"] == "i8":
        problem |= dict(
            scales=draw.choice(["row", "tensor"]), out_dtype=draw.choice(["bf16", "f32"])
        )
    return problem | {"beta": 0} if problem["gate"] else problem


def random_problem(seed, kind=None):
    draw = random.Random(seed)
    unit, scale = draw.choice([1, 16]), 600 if real_gpu() else 90
    m, n, k = (
        unit * draw.randint(1, -(-draw.choice([3, 40, most]) // unit))
        for most in (scale, scale, 4 * scale)
    )
    dtype = DTYPES[seed % len(DTYPES)]
    problem = dict(
        m=m, n=n, k=k, batch=draw.choice([1, 1, 3]), dtype=dtype, layout=draw.choice(LAYOUTS)
    )
    extras = dict(
        beta=-0.5,
        bias=1,
        residual=1,
        atomics=1,
        stride_b=0,
        activation=draw.choice(list(ACTIVATIONS)),
    )
    if dtype != "f64":
        extras["out_dtype"] = "f32"
    if dtype == "e4m3":
        extras["scales"] = draw.choice(["tensor", "row"])
    problem |= {name: value for name, value in extras.items() if draw.random() < 0.4}
    return change_kind(problem, kind, seed, draw) if kind else problem


def check_typed_call(library, **problem):
    check_product(library, **problem, alpha=1.5)
    check_product(library, **problem, pad=16)
