"""GEMM in NumPy, and through tune_gemm."""

import random

import numpy as np

from arithmetic import ACTIVATIONS, DTYPES, OUT_DTYPE, assert_sums, uniform
from command import real_gpu
from library import LAYOUTS, OK


def oracle(p, a, b, c=0, bias=0, residual=0, scale_a=1, scale_b=1):
    scaled = p["alpha"] * np.reshape(scale_a, (-1, 1)) * scale_b * (a @ b)
    return {"c": ACTIVATIONS[p["activation"]](scaled + p["beta"] * c + bias) + residual}


def assert_close(p, got, expected):
    usual = OUT_DTYPE.get(p["dtype"], p["dtype"])
    out_dtype = usual if p["out_dtype"] == "auto" else p["out_dtype"]
    assert_sums(got, expected, p["k"], p["dtype"], out_dtype)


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
    assert_sums(got, oracle(p, a, b, c, **given)["c"], k, dtype, out_dtype)
    return got


def random_problem(seed):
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
    return problem | {name: value for name, value in extras.items() if draw.random() < 0.4}


def check_typed_call(library, **problem):
    check_product(library, **problem, alpha=1.5)
    check_product(library, **problem, pad=16)
