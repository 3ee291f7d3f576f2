"""A PyTorch module for packed weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._operators import Activation, checked, linear
from ._weights import PackedWeights

FORMAT, B_DTYPES = 1, ("i4", "i8", "e2m1")
DESCRIPTION = "format", "b_dtype", "scale_group", "columns", "k", "gate"


class PackedLinear(torch.nn.Module):  # type: ignore[misc]
    """Takes the place of a `torch.nn.Linear`. Its state dict holds the packed weights, and a
    buffer `packing` that says how they are packed."""

    def __init__(
        self, weights: PackedWeights, bias: Tensor | None = None, activation: Activation = None
    ) -> None:
        super().__init__()
        checked(activation)
        self.settings, self.activation = weights[3:], activation
        self.in_features, self.out_features = weights.k, weights.columns // (1 + weights.gate)
        for name, array in zip(weights._fields[:3], weights, strict=False):
            self.register_buffer(name, array)
        packing = [FORMAT, 1 + B_DTYPES.index(weights.b_dtype), *weights[4:]]
        self.register_buffer("packing", torch.tensor(packing, device=weights.b.device))
        self.bias = None if bias is None else torch.nn.Parameter(bias.detach(), bias.requires_grad)

    @property
    def weights(self) -> PackedWeights:
        return PackedWeights(self.b, self.b_scales, self.b_offsets, *self.settings)

    def forward(self, input: Tensor, offsets: Tensor | None = None) -> Tensor:
        return linear(input, self.weights, self.bias, activation=self.activation, offsets=offsets)

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={x}" for name, x in zip(DESCRIPTION[1:], self.settings, strict=True)
        )

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        """Weights that are packed in another way may have the same shapes."""
        given: Tensor = state.get(f"{prefix}packing", self.packing)
        ours, theirs = self.packing.tolist(), given.tolist()
        for name, own, other in zip(DESCRIPTION, ours, theirs, strict=False):
            if own != other:
                raise ValueError(f"{prefix}packing has {name}={other}, and this layer has {own}")
        load: Callable[..., None] = super()._load_from_state_dict
        load(state, prefix, *more)
