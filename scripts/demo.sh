#!/bin/sh
# Tunes a GEMM and launches the winner from C. With no GPU, compiles and exports one instead.
set -eu
cd "$(dirname "$0")/.."
export TUNE_DB="${TUNE_DB:-build/demo.db}"

show() {
    echo
    echo "\$ $*"
    "$@"
}

if build/tune doctor --json | grep -q '"check": "gpu", "ok": true'; then
    show build/tune gemm --space spaces/gemm.lua --m 1760 --n 128 --k 1760
    show build/examples/gemm 128 1760 1760
    show build/tune export gemm --m 1760 --n 128 --k 1760 --out build/demo
else
    arch=${ARCH:-sm_90a}
    echo
    echo "This machine has no usable NVIDIA GPU, so nothing can be verified or timed."
    echo "Compiling and exporting for $arch instead; 'build/tune doctor' says what is missing."
    show build/tune gemm --space spaces/gemm.lua --dry-run --arch "$arch"
    show build/tune export gemm --arch "$arch" --out build/demo
fi
