"""Launches the kernels that `tune` has stored, on PyTorch tensors and CuPy arrays.

Each operator runs PyTorch's own where no stored kernel serves, and `counts` says which ran.
"""

from ._command import tune
from ._database import counts, lookup, set_f32_precision, use_database
from ._native import Error, Info, Status, library
from ._operators import MelBank, conv1d, linear, matmul, mel_bank, mel_spectrogram, stft

__version__: str = library().tune_version().decode()

__all__ = [
    "Error",
    "Info",
    "MelBank",
    "Status",
    "conv1d",
    "counts",
    "linear",
    "lookup",
    "matmul",
    "mel_bank",
    "mel_spectrogram",
    "set_f32_precision",
    "stft",
    "tune",
    "use_database",
]
