#!/bin/sh
# Checks formatting, lints and types. The arguments are the C compiler's flags.
set -eu
cd "$(dirname "$0")/.."

sources() {
    find db runtime tuner tests -type f -name "$1" | sort
}

{ sources '*.[ch]' && sources '*.cpp'; } | xargs clang-format --dry-run --Werror
luacheck --quiet spaces tuner tests
shellcheck scripts/*.sh runtime/package/*.bash .ci/run
python3 -m ruff format --check --quiet
python3 -m ruff check --quiet
python3 -m mypy --no-error-summary

# One file at a time: given several, clang-tidy 14 misreads va_list in all but the first.
mpi=$(mpicc --showme:incdirs 2>/dev/null | cut -d' ' -f1)
sources '*.c' | if [ -e "$mpi/mpi.h" ]; then cat; else grep -v main_mpi; fi |
    xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$@" -Iruntime -isystem "${mpi:-.}" -fno-caret-diagnostics
sources '*.cpp' | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- -std=c++17 -fno-caret-diagnostics \
    -mavx512fp16 -isystem "${CUDA_HOME:-/usr/local/cuda}/include"
