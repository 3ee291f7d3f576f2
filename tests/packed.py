"""Packed weights, read as docs/weights.md describes them."""

import numpy as np

from arithmetic import decode, encode

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def unpack(p, b, b_scales, b_offsets=None):
    """Takes a problem's fields, and buffers of experts x strips x their length. Returns the
    weights as experts x k x columns."""
    k, column = np.ix_(np.arange(p["k"]), np.arange(p["n"] * (1 + p["gate"])))
    if p["gate"]:
        strip, half, row = column % p["n"] // 8, column // p["n"], column % p["n"] % 8
    else:
        strip, half, row = column // 16, column // 8 % 2, column % 8
    lane, bits = 4 * row + k % 8 // 2, 8 if p["b_dtype"] == "i8" else 4
    if bits == 4:
        word, shift = k // 64 * 128 + 4 * lane + k // 16 % 4, k % 2 * 16 + k // 8 % 2 * 8 + half * 4
    else:
        word, shift = k // 32 * 128 + 4 * lane + k // 8 % 4, half * 16 + k % 2 * 8
    codes = b.astype(np.int64)[:, strip, word] >> shift & 2**bits - 1
    place = np.s_[:, strip, k // p["scale_group"] * 16 + 2 * row + half]
    offsets = 2 ** (bits - 1) if b_offsets is None else b_offsets[place]
    values = E2M1[codes] if p["b_dtype"] == "e2m1" else codes - offsets
    return decode(encode(values * b_scales[place], p["dtype"]))
