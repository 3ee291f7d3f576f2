"""Launches the kernels that `tune` has stored, on PyTorch tensors and CuPy arrays.

`enable` puts them behind PyTorch's own operators. Or call this package's: each runs PyTorch's own
where no stored kernel serves, and `counts` says which ran.
"""

from typing import TYPE_CHECKING, Any

from . import _native
from ._command import import_t1, tune
from ._database import counts, lookup, set_f32_precision, use_database
from ._hooks import disable, enable, hook_counts
from ._native import Error, Info, Status
from ._operators import (
    MelBank,
    call,
    conv1d,
    conv_transpose1d,
    istft,
    linear,
    matmul,
    mel_bank,
    mel_spectrogram,
    stft,
)
from ._own_kernel import Kernel
from ._own_reference import tune_kernel
from ._resampling import resample_poly, upfirdn
from ._tune_for import tune_for
from ._weights import PackedWeights, pack_checkpoint, pack_weights

if TYPE_CHECKING:
    from ._packed_linear import PackedLinear as PackedLinear

__all__ = [
    "Error",
    "Info",
    "Kernel",
    "MelBank",
    "PackedWeights",
    "Status",
    "call",
    "conv1d",
    "conv_transpose1d",
    "counts",
    "disable",
    "enable",
    "hook_counts",
    "import_t1",
    "istft",
    "linear",
    "lookup",
    "matmul",
    "mel_bank",
    "mel_spectrogram",
    "pack_checkpoint",
    "pack_weights",
    "resample_poly",
    "set_f32_precision",
    "stft",
    "tune",
    "tune_for",
    "tune_kernel",
    "upfirdn",
    "use_database",
]


def __getattr__(name: str) -> Any:
    """Neither the library, which has the version, nor PyTorch is loaded before it is needed."""
    if name == "PackedLinear":
        from ._packed_linear import PackedLinear

        return PackedLinear
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return str(_native.library().tune_version().decode())
