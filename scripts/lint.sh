#!/bin/sh
# Checks formatting, lints and types. The arguments are the C compiler's flags.
set -eu
cd "$(dirname "$0")/.."

sources() {
    find db runtime tuner tests -type f -name "$1" | sort
}

{ sources '*.[ch]' && sources '*.cpp'; } | xargs clang-format --dry-run --Werror
luacheck --quiet spaces templates tuner tests
shellcheck scripts/*.sh runtime/package/*.bash .ci/run
python3 -m ruff format --check --quiet
python3 -m ruff check --quiet
python3 -m mypy --no-error-summary

# One file at a time: given several, clang-tidy 14 misreads va_list in all but the first. At its
# usual limit of 225,000 states to a function, the analyzer takes twice as long.
tidy() {
    xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$@" -fno-caret-diagnostics \
        -Xclang -analyzer-config -Xclang max-nodes=50000
}

mpi=$(mpicc --showme:incdirs 2>/dev/null | cut -d' ' -f1)
sources '*.c' | if [ -e "$mpi/mpi.h" ]; then cat; else grep -v main_mpi; fi |
    tidy "$@" -Iruntime -isystem "${mpi:-.}"
pytorch=$(python3 -c 'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')
sources '*.cpp' | tidy -std=c++17 -mavx512fp16 -isystem "${CUDA_HOME:-/usr/local/cuda}/include" \
    -isystem "$pytorch/include" -isystem "$pytorch/include/torch/csrc/api/include"
