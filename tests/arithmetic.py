"""The number formats and activations, in NumPy and apart from the code that they check."""

import math

import numpy as np

DTYPES = ["f32", "f16", "bf16", "tf32", "f64", "e4m3", "f32x3"]
CODES = {name: code for code, name in enumerate(DTYPES)} | {"c64": 15}
ROUNDOFF = {"f32": 2**-24, "f16": 2**-11, "bf16": 2**-8, "f64": 2**-53}
OUT_DTYPE = {"tf32": "f32", "f32x3": "f32", "e4m3": "bf16", "i8": "i32"}
INTEGERS = {"i8": np.int8, "u8": np.uint8, "i32": np.int32, "u32": np.uint32}
COMPLEX = {"c64": "f32", "c128": "f64", "c64x3": "f32x3"}  # with the type of their parts

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
}

# The sizes of e4m3, by their bits.
E4M3 = np.array(
    [(i % 8 + 8 * (i >= 8)) * 2.0 ** (max(i // 8, 1) - 10) for i in range(127)] + [np.nan]
)


def encode(values, dtype):
    """Rounds to the type, and returns its bits."""
    if dtype == "e4m3":
        nearest = np.searchsorted((E4M3[1:127] + E4M3[:126]) / 2, np.abs(values))
        return np.where(np.isnan(values), 127, nearest + 128 * (values < 0)).astype(np.uint8)
    if dtype in INTEGERS:
        return np.nan_to_num(values).astype(INTEGERS[dtype])
    if dtype != "bf16":
        wide = {"f16": np.float16, "f64": np.float64, "c64": np.complex64, "c128": np.complex128}
        return values.astype(wide.get(dtype, np.float32))
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def decode(stored, dtype="e4m3"):
    """Only bytes need to be told their type."""
    if stored.dtype == np.uint8 and dtype == "e4m3":
        return E4M3[stored % 128] * np.where(stored < 128, 1, -1)
    if stored.dtype == np.uint16:
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.complex128 if np.iscomplexobj(stored) else np.float64)


def uniform(generator, shape, dtype):
    """Values from [-1, 1), or any integers."""
    if dtype in INTEGERS:
        limits = np.iinfo(INTEGERS[dtype])
        return generator.integers(limits.min, limits.max, shape, endpoint=True).astype(np.float64)
    values = generator.uniform(-1, 1, shape)
    values = values + 1j * generator.uniform(-1, 1, shape) if dtype in COMPLEX else values
    return decode(encode(values, dtype))


def assert_sums(got, expected, terms, dtype, out_dtype):
    """For sums of products of values from [-1, 1), times a factor of a few."""
    per_root = {"tf32": 2e-3, "e4m3": 4e-3, "f64": 1e-13}.get(dtype, 2e-5)
    np.testing.assert_allclose(
        got, expected, rtol=1.01 * ROUNDOFF[out_dtype], atol=per_root * terms**0.5
    )
