"""Turns arrays into problems, and launches those. Each function returns a new, contiguous array, or
raises DeclinedError or UnsupportedError with nothing launched. _plain.py has PyTorch's versions."""

import math
from collections.abc import Sequence

from ._arrays import Array, Arrays, UnsupportedError, View, is_packed
from ._call import Tensor, launch, tensors_of
from ._database import Outcome, settings
from ._native import Status, check


class DeclinedError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedError


def judge(status: int) -> None:
    if status in (Status.MISS, Status.VENDOR_FASTER):
        raise DeclinedError("miss" if status == Status.MISS else "vendor")
    require(status != Status.BAD_ARGUMENT)
    check(status)


def address_of(arrays: Arrays, array: Array, tensor: Tensor | None, device: int) -> int:
    """Of a contiguous array that must be the problem's `tensor`, or 0 for None."""
    if array is None:
        return 0
    view = arrays.view(array)
    require(tensor and view.shape == tensor.shape and view.dtype == tensor.dtype)
    require(view.device == device and is_packed(view.shape, view.strides))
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
    require(a.dtype == b.dtype and a.device == b.device)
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
    problem = (
        f"gemm m={m} n={n} k={k} layout={'nt'[turned_a]}{'nt'[turned_b]}"
        f" dtype={settings.f32_precision if a.dtype == 'float32' else a.dtype}"
        f" bias={int(bias is not None)} activation={activation or 'none'}"
    )
    tensors = tensors_of(problem)
    require(tensors and tensors["c"].dtype == a.dtype)
    out = arrays.empty(x, (*rows, n))
    buffers = {"a": a.address, "b": b.address, "c": arrays.view(out).address}
    buffers["bias"] = address_of(arrays, bias, tensors.get("bias"), a.device)
    strides = {"lda": lda, "ldb": ldb}
    if batch > 1:
        strides |= {"batch": batch, "stride_a": stride_a, "stride_b": stride_b}
    judge(launch(problem, strides, buffers, arrays, x, a.device))
    return out


def strides_of(signal: View) -> dict[str, int]:
    """Of signals whose rows each lie in one piece, as conv1d's fields."""
    if is_packed(signal.shape, signal.strides):
        return {}
    (batch, rows, columns), (apart, down, across) = signal.shape, signal.strides
    require((across == 1 or columns == 1) and (down >= columns or rows == 1))
    require(apart > 0 or batch == 1)
    return {"row_stride": down if rows > 1 else 0, "batch_stride": apart if batch > 1 else 0}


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
    fft: bool = True,
) -> Array:
    signal = arrays.view(x)
    require(len(signal.shape) == len(w.shape) == 3)
    batch, cin, length = signal.shape
    if channels_last:
        cin, length = length, cin
    is_tf32 = signal.dtype == "float32" and settings.f32_precision == "tf32"
    problem = (
        f"conv1d batch={batch} cin={cin} cout={w.shape[0]} length={length} taps={w.shape[2]}"
        f" stride={stride} dilation={dilation} groups={groups} pad_left={pad_left}"
        f" pad_right={pad_right} dtype={'tf32' if is_tf32 else signal.dtype}"
        f" layout={'nlc' if channels_last else 'ncl'} bias={int(bias is not None)}"
        f" activation={activation or 'none'} fft={int(fft)}"
    )
    tensors = tensors_of(problem)
    require(tensors)
    out = tensors["y"].allocate(arrays, x)
    buffers = {"x": signal.address, "y": arrays.view(out).address}
    for name, array in (("w", w), ("bias", bias)):
        buffers[name] = address_of(arrays, array, tensors.get(name), signal.device)
    judge(launch(problem, strides_of(signal), buffers, arrays, x, signal.device))
    return out.swapaxes(1, 2) if channels_last else out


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
    align_to_window: bool = False,
) -> Array:
    """Frame-major. `filters` and its packed forms are None for complex bins."""
    signal = arrays.view(x)
    require(signal.dtype == "float32" and len(signal.shape) in (1, 2) and power in (1, 2))
    require(is_packed(signal.shape, signal.strides) and pad_mode in ("reflect", "constant"))
    require(not align_to_window or (win == nfft and not center))
    problem = (
        f"stft batch={math.prod(signal.shape[:-1])} length={signal.shape[-1]} nfft={nfft} hop={hop}"
        f" win={win} center={int(center)} onesided={int(onesided)}"
        f" pad_mode={'zeros' if pad_mode == 'constant' else 'reflect'}"
        f" window={'rectangular' if window is None else 'custom'}"
    )
    if filters is not None:
        problem += (
            f" output={'mel' if log_base is None else 'log_mel'} mels={filters.shape[0]}"
            f" mel_of={'magnitude' if power == 1 else 'power'}"
        )
    tensors = tensors_of(problem)
    require(tensors)
    out = arrays.empty(x, (*signal.shape[:-1], *tensors["out"].shape[1:]), tensors["out"].dtype)
    buffers = {"signal": signal.address, "out": arrays.view(out).address}
    for name, array in (("window", window), ("mel_bands", bands), ("mel_weights", weights)):
        buffers[name] = address_of(arrays, array, tensors.get(name), signal.device)
    require(buffers["window"] % 8 == 0)
    reals = {"scale": nfft**-0.5 if normalized else 1.0, "clamp": float(clamp)}
    reals["log_base"] = 10.0 if log_base is None else float(log_base)
    judge(launch(problem, reals, buffers, arrays, x, signal.device))
    return out
