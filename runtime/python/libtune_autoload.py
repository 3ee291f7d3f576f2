"""PyTorch calls `start` at the end of its import, through the entry point `torch.backends`. This
module stands outside the package so that it costs nothing while TUNE_TORCH is not set."""

import os
import sys


def start() -> None:
    if os.environ.get("TUNE_TORCH", "") in ("", "0"):
        return
    try:
        import libtune

        libtune.enable()
    except Exception as error:  # one that escaped would break `import torch`
        print(f"tune: the hooks are off, and PyTorch's own kernels run: {error}", file=sys.stderr)
