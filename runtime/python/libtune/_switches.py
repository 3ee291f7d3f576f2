"""PyTorch's global switches, as the flags of a route. torch/hooks.cpp reads the same ones."""

from typing import Any

import torch

from ._native import Flag

matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn

# For each flag: who has the switch, its name, and its values with the flag clear and set.
SWITCHES: dict[Flag, tuple[Any, str, object, object]] = {
    Flag.TF32_PRODUCTS: (matmul, "fp32_precision", "ieee", "tf32"),
    Flag.TF32_CONVOLUTIONS: (cudnn.conv, "fp32_precision", "ieee", "tf32"),
    Flag.CUDNN_OFF: (cudnn, "enabled", True, False),
    Flag.CUDNN_BENCHMARK: (cudnn, "benchmark", False, True),
    Flag.CUDNN_DETERMINISTIC: (cudnn, "deterministic", False, True),
    Flag.F16_ACCUMULATION: (matmul, "allow_fp16_accumulation", False, True),
    Flag.FULL_F16_REDUCTION: (matmul, "allow_fp16_reduced_precision_reduction", True, False),
    Flag.FULL_BF16_REDUCTION: (matmul, "allow_bf16_reduced_precision_reduction", True, False),
}


def read() -> int:
    flags = sum(
        flag for flag, (owner, name, _, on) in SWITCHES.items() if getattr(owner, name) == on
    )
    flags += Flag.DETERMINISTIC * torch.are_deterministic_algorithms_enabled()
    prefers_lt = torch._C._get_blas_preferred_backend() == torch._C._BlasBackend.Cublaslt
    return int(flags + Flag.CUBLASLT * prefers_lt)


def write(flags: int) -> None:
    for flag, (owner, name, off, on) in SWITCHES.items():
        setattr(owner, name, on if flags & flag else off)
    changed = flags ^ read()
    if changed & Flag.DETERMINISTIC:
        torch.use_deterministic_algorithms(bool(flags & Flag.DETERMINISTIC), warn_only=True)
    if changed & Flag.CUBLASLT:
        torch.backends.cuda.preferred_blas_library(
            "cublaslt" if flags & Flag.CUBLASLT else "default"
        )
