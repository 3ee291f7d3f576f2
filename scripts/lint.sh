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
sources '*.c' | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$@" -Iruntime -fno-caret-diagnostics
sources '*.cpp' | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- -std=c++17 -fno-caret-diagnostics \
    -mavx512fp16 -isystem "${CUDA_HOME:-/usr/local/cuda}/include"
