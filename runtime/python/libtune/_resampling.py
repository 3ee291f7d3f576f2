"""Polyphase resampling, with the arguments of scipy.signal's functions."""

import functools
import importlib
import math
from collections.abc import Sequence
from typing import Any, cast

from ._arrays import Array, dtype_name
from ._operators import A, backend_of, run, upload

ZERO_CROSSINGS = 10  # on each side of the low-pass filter's peak
MOST_KEPT_FILTERS = 64

kept_filters: dict[tuple[Any, ...], Array] = {}


def check_rates(up: int, down: int) -> None:
    if up != int(up) or down != int(down) or min(up, down) < 1:
        raise ValueError(f"up and down must be whole numbers from 1 on, not {up} and {down}")


def as_taps(h: Array | Sequence[complex], x: Array) -> Array:
    """On x's device and in its precision. They stay real unless they are complex."""
    backend, own = backend_of(x), dtype_name(x.real.dtype)
    if not isinstance(h, type(x.real)):
        values = list(h.tolist() if hasattr(h, "tolist") else h)
        is_complex = any(isinstance(each, complex) for each in values)
        h = upload(x, values, "complex128" if is_complex else "float64")
    if h.ndim != 1 or len(h) == 0:
        raise ValueError("the filter must be a vector with at least one tap")
    if "complex" in str(h.dtype):
        own = "complex128" if own == "float64" else "complex64"
    return backend.converted(h, own)


def resample(x: Array, h: Array, up: int, down: int, pads: tuple[int, int], axis: int) -> Array:
    backend = backend_of(x)
    if "complex" in str(h.dtype):
        x = backend.converted(x, dtype_name(h.dtype))
    rows = x.swapaxes(axis, -1)
    signals = backend.converted(rows, dtype_name(x.dtype)).reshape(-1, 1, rows.shape[-1])
    y = run("resampling", signals, h[None, None], int(up), int(down), *pads)
    return y.reshape(*rows.shape[:-1], y.shape[-1]).swapaxes(axis, -1)


def as_floats(x: Array) -> Array:
    name = dtype_name(x.dtype)
    return x if "float" in name or "complex" in name else backend_of(x).converted(x, "float64")


def upfirdn(h: A | Sequence[complex], x: A, up: int = 1, down: int = 1, axis: int = -1) -> A:
    """`scipy.signal.upfirdn`, with zeros beyond the signal's ends. The result has x's precision."""
    check_rates(up, down)
    signal = as_floats(x)
    taps = as_taps(h, signal)
    return cast(A, resample(signal, taps, up, down, (len(taps) - 1, len(taps) - 1), axis))


def bessel_i0(x: float) -> float:
    steps = range(1, 30 + int(2 * x))
    return functools.reduce(lambda total, k: 1 + total * (x / (2 * k)) ** 2, reversed(steps), 1.0)


def low_pass(rate: int, window: Any) -> list[float]:
    """A windowed sinc that keeps 1 / rate of the band, and whose taps sum to 1."""
    half = ZERO_CROSSINGS * rate
    if not (isinstance(window, tuple) and window[0] == "kaiser"):
        firwin = importlib.import_module("scipy.signal").firwin
        return list(firwin(2 * half + 1, 1 / rate, window=window))
    taps = [
        (math.sin(math.pi * i / rate) / i if i else math.pi / rate)
        * bessel_i0(abs(window[1]) * math.sqrt(1 - (i / half) ** 2))
        for i in range(-half, half + 1)
    ]
    total = math.fsum(taps)
    return [each / total for each in taps]


def designed_taps(x: Array, up: int, down: int, window: Any) -> Array:
    key = type(x), str(x.device), str(x.dtype), up, down, window
    if key not in kept_filters:
        if len(kept_filters) == MOST_KEPT_FILTERS:
            del kept_filters[next(iter(kept_filters))]
        kept_filters[key] = as_taps([up * each for each in low_pass(max(up, down), window)], x)
    return kept_filters[key]


def resample_poly(x: A, up: int, down: int, axis: int = 0, window: Any = ("kaiser", 5.0)) -> A:
    """`scipy.signal.resample_poly`, with zeros beyond the signal's ends. `window` is the filter's
    taps, or a window as SciPy names it; only Kaiser's works without SciPy."""
    check_rates(up, down)
    signal, common = as_floats(x), math.gcd(int(up), int(down))
    up, down = int(up) // common, int(down) // common
    if up == down:
        return cast(A, signal * 1)
    is_named = isinstance(window, str | tuple | float)
    taps = designed_taps(signal, up, down, window) if is_named else as_taps(window, signal) * up
    half = (len(taps) - 1) // 2
    return cast(A, resample(signal, taps, up, down, (len(taps) - 1 - half, half + up - 1), axis))
