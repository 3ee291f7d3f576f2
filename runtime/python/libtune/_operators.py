"""The operators, with PyTorch's argument names. Each returns an array of its input's kind."""

import ctypes
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

import libtune

from . import _cupy
from ._arrays import Array, UnsupportedError, is_tensor
from ._call import call_with
from ._native import INVERSE, check, library
from ._weights import PackedWeights

A = TypeVar("A")
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"] | None
LayerActivation = Activation | Literal["leaky_relu"]


def backend_of(array: object) -> Any:
    if not is_tensor(array):
        if _cupy.is_array(array):
            return _cupy
        raise TypeError(f"expected a PyTorch tensor or a CuPy array, not {type(array)}")
    # An import statement takes a microsecond. The package gets the attribute only when the import
    # has ended, whereas sys.modules shows other threads a module that is half made.
    if backend := getattr(libtune, "_torch", None):
        return backend
    from . import _torch

    return _torch


def run(name: str, *arguments: Any) -> Any:
    return backend_of(arguments[0]).run(name, arguments)


def upload(like: Array, values: Iterable[complex], dtype: str) -> Array:
    """A new vector of the same kind as `like`, on its device."""
    if _cupy.is_array(like):
        with like.device:
            return sys.modules["cupy"].asarray(list(values), dtype)
    import torch

    return torch.tensor(list(values), dtype=getattr(torch, dtype), device=like.device)


def call(problem: str, /, **arguments: Any) -> Any:
    """Launches the stored kernel of any operation, as in `call("stft nfft=512", signal=x, ...)`.

    An argument is an array, or a field that `problem` leaves out. Outputs that are not given are
    allocated, and all are returned. A miss raises `Error`, and there is no gradient.
    """
    reals = {name: value for name, value in arguments.items() if isinstance(value, float)}
    given = {}
    for name, value in arguments.items():
        if isinstance(value, int | str):
            problem += f" {name}={int(value) if isinstance(value, int) else value}"
        elif value is not None and name not in reals:
            given[name] = value
    try:
        return call_with(backend_of(next(iter(given.values()), None)).arrays, problem, given, reals)
    except UnsupportedError:
        raise TypeError("the arrays must be plain, dense and on a GPU") from None


def checked(activation: LayerActivation, *more: str) -> LayerActivation:
    *names, last = "relu", "gelu", "gelu_tanh", "silu", *more
    if activation not in (None, *names, last):
        raise ValueError(f"activation must be {', '.join(names)} or {last}, not {activation!r}")
    return activation


def matmul(input: A, other: A, *, activation: Activation = None) -> A:
    """`torch.matmul`, and then the activation."""
    return cast(A, run("product", input, other, None, False, checked(activation)))


def linear(
    input: A,
    weight: A | PackedWeights,
    bias: A | None = None,
    *,
    activation: Activation = None,
    gate: bool = False,
    offsets: A | None = None,
) -> A:
    """`torch.nn.functional.linear`, and then the activation. With `gate`, the activation of the
    first half of the outputs is multiplied by the second half; packed weights know their own gate.

    With int32 `offsets`, the weight and the bias are there for each expert, and expert i takes the
    input's rows up to offsets[i]. The result's rows beyond the last offset are undefined.
    """
    if isinstance(weight, PackedWeights):
        if gate and not weight.gate:
            raise ValueError("these weights were packed without gate=True")
        if cast(Array, input).shape[-1] != weight.k:
            raise ValueError(
                f"the weights take {weight.k} inputs, not {cast(Array, input).shape[-1]}"
            )
        return cast(
            A,
            run(
                "layer",
                input,
                weight.b,
                bias,
                offsets,
                checked(activation),
                weight.gate,
                *weight[1:6],
            ),
        )
    if gate or offsets is not None:
        return cast(A, run("layer", input, weight, bias, offsets, checked(activation), bool(gate)))
    return cast(A, run("product", input, weight, bias, True, checked(activation)))


def single(value: int | Sequence[int], name: str) -> int:
    if not isinstance(value, Sequence):
        return value
    if isinstance(value, str) or len(value) != 1:
        raise ValueError(f"{name} cannot be {value!r}")
    return value[0]


def conv1d(
    input: A,
    weight: A,
    bias: A | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["valid", "same", "causal"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    activation: LayerActivation = None,
    negative_slope: float = 0.01,
    residual: A | None = None,
    fft: bool = True,
) -> A:
    """`torch.nn.functional.conv1d`, then the activation, plus the residual. An input whose channels
    are last in memory gives such an output. Without `fft`, no kernel that goes through an FFT is
    launched."""
    stride, dilation = single(stride, "stride"), single(dilation, "dilation")
    span = dilation * (cast(Array, weight).shape[-1] - 1)
    if padding == "same" and stride != 1:
        raise ValueError("padding='same' needs a stride of 1")
    if padding == "same":
        left, right = span // 2, span - span // 2
    elif padding == "causal":
        left, right = span, 0
    else:
        left = right = 0 if padding == "valid" else single(padding, "padding")
    layer = stride, left, right, dilation, groups, checked(activation, "leaky_relu"), bool(fft)
    return cast(A, convolve(input, weight, bias, residual, *layer, False, 0, float(negative_slope)))


def conv_transpose1d(
    input: A,
    weight: A,
    bias: A | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
    *,
    activation: LayerActivation = None,
    negative_slope: float = 0.01,
    residual: A | None = None,
    fft: bool = True,
) -> A:
    """`torch.nn.functional.conv_transpose1d`, and otherwise like `conv1d`."""
    pad, out_pad = single(padding, "padding"), single(output_padding, "output_padding")
    sizes = single(stride, "stride"), pad, pad, single(dilation, "dilation"), groups
    rest = checked(activation, "leaky_relu"), bool(fft), True, out_pad, float(negative_slope)
    return cast(A, convolve(input, weight, bias, residual, *sizes, *rest))


def convolve(x: Array, w: Array, bias: Array, residual: Array, *settings: Any) -> Array:
    """The operator takes batches, with the dimensions in the order that x has in memory."""
    lone = x.ndim == 2
    x = x[None] if lone else x
    last = x.ndim == 3 and has_channels_last(x)

    def turned(signal: Array) -> Array:
        return signal.swapaxes(1, 2) if last else signal

    if residual is not None:
        residual = turned(residual[(None,) * (3 - residual.ndim)])
    y = turned(run("convolution", turned(x), w, bias, last, *settings, residual))
    return y[0] if lone else y


def has_channels_last(x: Array) -> bool:
    """Whether a channel's samples lie apart, and the channels at one position together."""
    steps = x.stride() if hasattr(x, "stride") else [each // x.itemsize for each in x.strides]
    _, channels, length = x.shape
    return bool(length > 1 and steps[2] != 1 and (steps[1] == 1 or channels == 1))


def framing(n_fft: int, hop_length: int | None, win_length: int | None) -> tuple[int, int, int]:
    hop = n_fft // 4 if hop_length is None else hop_length
    return n_fft, hop, n_fft if win_length is None else win_length


def stft(
    input: A,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: A | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> A:
    """`torch.stft`. The result is complex unless `return_complex` is False."""
    if onesided is None:
        onesided = not any("complex" in str(getattr(x, "dtype", "")) for x in (input, window))
    sizes = framing(n_fft, hop_length, win_length)
    settings = (center, pad_mode, normalized, onesided, 2.0, None, 0.0, bool(align_to_window))
    bins = run("spectrogram", input, window, None, None, None, *sizes, *settings)
    if return_complex is not False:
        return cast(A, bins.swapaxes(-1, -2))
    if _cupy.is_array(bins):
        return cast(A, bins[..., None].view(bins.real.dtype).swapaxes(-2, -3))
    import torch

    return cast(A, torch.view_as_real(bins.swapaxes(-1, -2)))


def istft(
    input: A,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: A | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
    *,
    mask: A | None = None,
) -> A:
    """`torch.istft` of `input * mask`. A winner applies a real or complex mask as it reads the
    spectrum, if the two have the same shape and the same order in memory."""
    spectrum: Array = input
    if spectrum.ndim not in (2, 3):
        raise ValueError(f"a spectrum has 2 or 3 dimensions, not {spectrum.ndim}")
    bins, frames = spectrum.shape[-2:]
    nfft, hop, win = framing(n_fft, hop_length, win_length)
    if length is None:
        length = nfft + hop * (frames - 1) - (nfft // 2 * 2 if center else 0)
    onesided = bins != nfft if onesided is None else onesided
    factors: Array = mask
    if factors is not None:
        factors = factors[(None,) * (2 - factors.ndim)].swapaxes(-1, -2)
    settings = center, "constant", normalized, onesided, length, frames, return_complex
    turned = spectrum.swapaxes(-1, -2)
    return cast(A, run("transform", turned, window, factors, INVERSE, nfft, hop, win, *settings))


class MelBank(NamedTuple):
    """Filters, with the packed form that kernels read. `mel_bank` makes one."""

    filters: Array
    bands: Array
    weights: Array


def mel_bank(filters: Array) -> MelBank:
    """Packs float32 filters, mels by bins. It waits for the GPU, so do it once."""
    if filters.ndim != 2 or not str(filters.dtype).endswith("float32"):
        raise ValueError("the filters must be a float32 matrix, of mels by bins")
    mels, bins = filters.shape
    dense = (ctypes.c_float * (mels * bins))(*filters.flatten().tolist())
    bands, weights = (ctypes.c_int32 * (2 * mels))(), type(dense)()
    check(library().tune_pack_mel_bank(dense, mels, bins, bands, weights))
    packed = upload(filters, bands, "int32"), upload(filters, weights, "float32")
    return MelBank(filters, packed[0].reshape(mels, 2), packed[1].reshape(bins, mels))


def mel_spectrogram(
    input: A,
    bank: MelBank,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: A | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    *,
    power: float = 2.0,
    log_base: float | None = None,
    clamp: float = 1e-10,
) -> A:
    """`bank.filters @ stft(input).abs() ** power`, in one kernel. With a `log_base`, the logarithm
    of the larger of that and `clamp`."""
    if not isinstance(bank, MelBank):
        raise TypeError("the bank must come from libtune.mel_bank(filters)")
    sizes = framing(n_fft, hop_length, win_length)
    settings = (center, pad_mode, normalized, True, power, log_base, clamp)
    return cast(A, run("spectrogram", input, window, *bank, *sizes, *settings).swapaxes(-1, -2))
