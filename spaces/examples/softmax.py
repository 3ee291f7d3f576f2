"""Tunes softmax.cu against torch.softmax, and uses the winner in a compiled module."""

from pathlib import Path

import libtune
import torch

scores = 4 * torch.randn(4096, 1000, device="cuda")
softmax = libtune.tune_kernel(
    Path(__file__).with_suffix(".lua"),
    {"rows": (1, 4096), "columns": 1000},
    reference=lambda x: torch.softmax(x, dim=-1),
    inputs={"x": scores},
    budget="5s",
)
print(softmax.result)


class Classifier(torch.nn.Linear):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return softmax(super().forward(x))


model = Classifier(256, 1000, device="cuda")
compiled = torch.compile(model, fullgraph=True)
with torch.no_grad():
    for rows in (4096, 17):
        x = torch.randn(rows, 256, device="cuda")
        torch.testing.assert_close(compiled(x), torch.softmax(x @ model.weight.T + model.bias, -1))
print("the compiled module agrees with PyTorch")
