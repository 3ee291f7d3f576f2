"""`python -m libtune` is the `tune` command."""

import os
import sys

from ._command import environment
from ._native import bundled


def main() -> None:
    program = bundled("tune")
    os.execve(program, [program, *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
