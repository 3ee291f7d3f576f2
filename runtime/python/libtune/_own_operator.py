"""The custom operator through which compiled code calls a user's own kernel."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ._own_kernel import Kernel, kernels
from ._torch import arrays


def launch(
    key: str, inputs: list[Tensor], written: list[Tensor], reals: list[float], sizes: list[int]
) -> None:
    space = kernels[key].space
    buffers = [*(each for each in space.buffers if each.role == "in"), *space.written]
    given = {each.name: x for each, x in zip(buffers, [*inputs, *written], strict=True)}
    named_reals, named_sizes = (
        zip(space.reals, reals, strict=True),
        zip(space.ranges, sizes, strict=True),
    )
    kernels[key].launch(arrays, given, dict(named_reals), dict(named_sizes))


torch.library.custom_op("libtune::own_kernel", launch, mutates_args=["written"])


def trace(
    kernel: Kernel, given: dict[str, Tensor], reals: Mapping[str, float], known: Mapping[str, int]
) -> None:
    """As `Kernel.launch`, on tensors that have no memory yet."""
    space = kernel.space
    sizes = space.sizes_of(given, known)
    kernel.allocate(arrays, given, kernel.missing_shapes(given, sizes))
    inputs = [given[each.name] for each in space.buffers if each.role == "in"]
    written = [given[each.name] for each in space.written]
    ranged = [sizes[name] for name in space.ranges]
    torch.ops.libtune.own_kernel(kernel.key, inputs, written, list(reals.values()), ranged)
