"""Turns arrays into the library's typed calls. Each function returns a new, contiguous array, or
raises DeclinedError or UnsupportedError with nothing launched. _plain.py has PyTorch's versions."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import Array, Arrays, UnsupportedError, View, is_packed
from ._database import Outcome, handle, settings
from ._native import ACTIVATIONS, DTYPES, SIZE, WORKSPACE, Status, check, library

# The library keeps a workspace for each stream until the process ends. A larger one is better
# borrowed from the array library's pool.
LARGEST_KEPT_WORKSPACE = 4 << 20
NO_WORKSPACE = WORKSPACE.pack(0, 0, 0)


class DeclinedError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedError


def launch(call: Any, fields: bytes, arrays: Arrays, like: Array, device: int) -> None:
    if not _native.is_current(device):
        with _native.context_of(device):
            return launch(call, fields, arrays, like, device)
    db, needed = handle(), ctypes.c_size_t()
    head = SIZE.pack(SIZE.size + len(fields) + WORKSPACE.size) + fields
    status = call(db, head + WORKSPACE.pack(0, 0, ctypes.addressof(needed)), None)
    if status:
        if status in (Status.MISS, Status.VENDOR_FASTER):
            raise DeclinedError("miss" if status == Status.MISS else "vendor")
        require(status != Status.BAD_ARGUMENT)
        check(status)
    workspace = NO_WORKSPACE
    if needed.value > LARGEST_KEPT_WORKSPACE:
        scratch = arrays.empty(like, (needed.value,), "uint8")
        workspace = WORKSPACE.pack(arrays.view(scratch).address, needed.value, 0)
    return check(call(db, head + workspace, arrays.stream(device)))


def address_of(arrays: Arrays, array: Array, shape: Sequence[int], dtype: str, device: int) -> int:
    """Of a contiguous array that must be just so, or 0 for None."""
    if array is None:
        return 0
    view = arrays.view(array)
    require(view.shape == shape and view.dtype == dtype and view.device == device)
    require(is_packed(view.shape, view.strides))
    return view.address


def folded(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """The stride of one dimension that walks all of these, if there is one."""
    step, count = 0, 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if count == 1:
            step = stride
        elif size != 1 and stride != step * count:
            return None
        count *= size
    return step


def stored(rows: int, columns: int, down: int, across: int, prefer_turned: bool) -> tuple[int, int]:
    """Whether a matrix is stored transposed, and its leading dimension."""
    upright = (across == 1 or columns == 1) and (down >= columns or rows == 1)
    turned = (down == 1 or rows == 1) and (across >= rows or columns == 1)
    require(upright or turned)
    if turned and (prefer_turned or not upright):
        return 1, across if columns > 1 else rows
    return 0, down if rows > 1 else columns


def batch_stride(view: View) -> int:
    stride = folded(view.shape[:-2], view.strides[:-2])
    if stride is None or stride < 0:
        raise UnsupportedError
    return stride


def product(
    arrays: Arrays, x: Array, w: Array, bias: Array, is_linear: bool, activation: str | None
) -> Array:
    a, b = arrays.view(x), arrays.view(w)
    require(a.dtype == b.dtype and a.dtype in DTYPES and a.device == b.device)
    require(a.shape and (len(b.shape) == 2 or (len(b.shape) > 2 and not is_linear)))
    inner, outer = (-1, -2) if is_linear else (-2, -1)
    k, n, rows = b.shape[inner], b.shape[outer], a.shape[:-1]
    m, batch, stride_a, stride_b = math.prod(rows), 1, 0, 0
    require(a.shape[-1] == k and m * n * k > 0)
    down = folded(rows, a.strides[:-1])
    if len(b.shape) > 2 or down is None:
        require(len(a.shape) > 2 and b.shape[:-2] in ((), a.shape[:-2]))
        batch, m, down = m // rows[-1], rows[-1], a.strides[-2]
        stride_a, stride_b = batch_stride(a), batch_stride(b)
    turned_a, lda = stored(m, k, down, a.strides[-1], False)
    turned_b, ldb = stored(k, n, b.strides[inner], b.strides[outer], is_linear)
    bias_address = address_of(arrays, bias, (n,), a.dtype, a.device)
    out = arrays.empty(x, (*rows, n))
    dtype = DTYPES[settings.f32_precision if a.dtype == "f32" else a.dtype]
    fields = _native.GEMM.pack(
        *(1.0, 0.0, batch, stride_a, stride_b, m * n),
        *(-1, dtype, 2 * turned_a + turned_b, ACTIVATIONS[activation], 0, 0),
        *(m, n, k, lda, ldb, n),
        *(a.address, b.address, arrays.view(out).address, bias_address, 0, 0, 0),
    )
    launch(library().tune_gemm, fields, arrays, x, a.device)
    return out


def convolution(
    arrays: Arrays,
    x: Array,
    w: Array,
    bias: Array,
    channels_last: bool,
    stride: int,
    pad_left: int,
    pad_right: int,
    dilation: int,
    groups: int,
    activation: str | None,
) -> Array:
    signal = arrays.view(x)
    require(len(signal.shape) == len(w.shape) == 3 and is_packed(signal.shape, signal.strides))
    require(signal.dtype in ("f32", "f16", "bf16") and min(stride, dilation, groups) > 0)
    batch, cin, length = signal.shape
    if channels_last:
        cin, length = length, cin
    cout, _, taps = w.shape
    outputs = (length + pad_left + pad_right - dilation * (taps - 1) - 1) // stride + 1
    require(outputs > 0 and min(pad_left, pad_right) >= 0 and cin % groups == 0)
    weights = address_of(arrays, w, (cout, cin // groups, taps), signal.dtype, signal.device)
    bias_address = address_of(arrays, bias, (cout,), signal.dtype, signal.device)
    out = arrays.empty(x, (batch, outputs, cout) if channels_last else (batch, cout, outputs))
    is_tf32 = signal.dtype == "f32" and settings.f32_precision == "tf32"
    fields = _native.CONV1D.pack(
        *(batch, cin, cout, stride, dilation, groups, length, taps, pad_left, pad_right),
        *(DTYPES["tf32" if is_tf32 else signal.dtype], channels_last, ACTIVATIONS[activation], 0),
        *(signal.address, weights, bias_address, arrays.view(out).address),
    )
    launch(library().tune_conv1d, fields, arrays, x, signal.device)
    return out


def spectrogram(
    arrays: Arrays,
    x: Array,
    window: Array,
    filters: Array,
    bands: Array,
    weights: Array,
    nfft: int,
    hop: int,
    win: int,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool,
    power: float,
    log_base: float | None,
    clamp: float,
) -> Array:
    """Frame-major. `filters` and its packed forms are None for complex bins."""
    complex_bins, magnitudes, powers, mel, log_mel = range(5)
    rectangular, custom = 3, 4
    signal = arrays.view(x)
    require(signal.dtype == "f32" and len(signal.shape) in (1, 2))
    require(is_packed(signal.shape, signal.strides) and pad_mode in ("reflect", "constant"))
    require(min(nfft, hop, win) > 0 and power in (1, 2))
    length, device = signal.shape[-1], signal.device
    frames = 1 + (length + (nfft // 2 * 2 if center else 0) - nfft) // hop
    bins = nfft // 2 + 1 if onesided else nfft
    mels = 0 if filters is None else filters.shape[0]
    window_address = address_of(arrays, window, (win,), "f32", device)
    bands_address = address_of(arrays, bands, (mels, 2), "i32", device)
    weights_address = address_of(arrays, weights, (bins, mels), "f32", device)
    require(frames > 0 and window_address % 8 == 0)
    out = arrays.empty(x, (*signal.shape[:-1], frames, mels or bins), None if mels else "complex64")
    output = complex_bins if not mels else mel if log_base is None else log_mel
    fields = _native.STFT.pack(
        *(math.prod(signal.shape[:-1]), center, onesided),
        *(nfft**-0.5 if normalized else 1.0, 10.0 if log_base is None else log_base, clamp),
        *(magnitudes if power == 1 else powers, output, DTYPES["f32"], 0),
        *(center and pad_mode == "constant", custom if window_address else rectangular),
        *(length, nfft, hop, win, mels),
        *(signal.address, window_address, bands_address, weights_address),
        arrays.view(out).address,
    )
    launch(library().tune_stft, fields, arrays, x, device)
    return out
