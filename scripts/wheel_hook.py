"""Builds the command and the library into the wheel. pyproject.toml names this file."""

import os
import platform
import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        files = ["build/tune", "build/libtune.so.0"]
        subprocess.run(["scripts/get-deps.sh", "--local", "build"], cwd=self.root, check=True)
        make = ["make", "-s", f"-j{os.cpu_count()}", f"PYTHON={sys.executable}"]
        subprocess.run([*make, *files], cwd=self.root, check=True)
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"
        sources = ["runtime/tune.h", "runtime/torch/route.h", "runtime/torch/hooks.cpp"]
        for path in [*files, *sources] if version != "editable" else []:
            build_data["force_include"][path] = f"libtune/native/{path.partition('/')[2]}"
