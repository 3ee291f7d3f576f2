#!/bin/sh
# Gets what the named groups (see get_group) need and this machine lacks. As root it
# installs Debian packages; otherwise it unpacks them under build/deps. Python packages always go
# there. With --check first, it only says what is missing; with --local, it unpacks even as root.
set -eu
cd "$(dirname "$0")/.."
[ "${TUNE_DEPS:-}" = "$PWD/build/deps" ] || exec scripts/with-deps.sh scripts/get-deps.sh "$@"
deps=$TUNE_DEPS
missing=
modules=
local_only=

say() {
    echo "$*" >&2
}

need_program() { # PROGRAM PACKAGE
    command -v "$1" >/dev/null || missing="$missing $2"
}

need_header() { # HEADER PACKAGE
    [ -e "/usr/include/$1" ] || [ -e "/usr/local/include/$1" ] || [ -e "$deps/usr/include/$1" ] ||
        missing="$missing $2"
}

need_toolkit() {
    for header in cuda.h nvrtc.h cublas_v2.h cufft.h; do
        [ ! -e "${CUDA_HOME:-/usr/local/cuda}/include/$header" ] || continue
        say "The CUDA toolkit was not found: there is no ${CUDA_HOME:-/usr/local/cuda}/include/$header."
        say "Install version 12 or 13 (NVIDIA's package cuda-toolkit, see"
        say "https://developer.nvidia.com/cuda-downloads), or set CUDA_HOME to its folder."
        exit 1
    done
}

# Without root, apt still resolves and downloads, given folders of its own.
unpack_packages() {
    mkdir -p "$deps/apt/lists/partial" "$deps/apt/archives/partial"
    set -- -qq -o "Dir::State::Lists=$deps/apt/lists" -o "Dir::Cache=$deps/apt" -o Debug::NoLocking=1
    apt-get "$@" update 2>/dev/null || true
    # shellcheck disable=SC2086 # a list of words
    apt-get "$@" install -y --download-only --no-install-recommends $missing
    for package in "$deps"/apt/archives/*.deb; do
        dpkg-deb -x "$package" "$deps"
        rm "$package"
    done
}

get_packages() {
    [ -n "$missing" ] || return 0
    if ! command -v apt-get >/dev/null; then
        say "Install your system's equivalents of these Debian packages:$missing"
        exit 1
    fi
    say "Getting$missing"
    if [ "$(id -u)" = 0 ] && [ -z "$local_only" ]; then
        apt-get -qq update || true
        # shellcheck disable=SC2086 # a list of words
        DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends $missing >/dev/null
    else
        unpack_packages
    fi
    missing=
}

# All at once, because pip takes seconds to start.
get_modules() {
    [ -n "$modules" ] || return 0
    set -f
    # shellcheck disable=SC2086 # a list of words
    set -- $modules
    set +f
    modules=
    need_program python3 python3
    python3 -m pip --version >/dev/null 2>&1 || missing="$missing python3-pip"
    get_packages
    say "Getting $*"
    # A package that needs PyTorch would otherwise bring the latest, and lay it over the one in use.
    mkdir -p "$deps"
    version=$(python3 -c 'from importlib.metadata import version; print(version("torch"))' 2>/dev/null) ||
        version='2.11.*'
    echo "torch==${version%+*}" >"$deps/constraints.txt"
    # pip would replace the folders that packages share, such as bin, so each is merged in.
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-compile \
        --constraint "$deps/constraints.txt" --target "$deps/incoming" "$@"
    mkdir -p "$deps/python"
    cp -Rlf "$deps/incoming/." "$deps/python"
    rm -r "$deps/incoming"
}

need_module() { # MODULE REQUIREMENT
    python3 -c "import $1" 2>/dev/null || modules="$modules $2"
}

# `tune export` also looks for it beside the command.
need_nvdisasm() {
    if command -v nvdisasm >/dev/null || [ -x "${CUDA_HOME:-/usr/local/cuda}/bin/nvdisasm" ] ||
        [ -x build/nvdisasm ]; then
        return
    fi
    modules="$modules nvidia-cuda-nvdisasm>=13,<14"
    get_modules
    cp "$(find "$deps/python/nvidia" -type f -name nvdisasm)" build/nvdisasm
    chmod +x build/nvdisasm
}

# These do not work from an unpacked copy, so without root their tests are skipped.
want_installed() { # PACKAGE...
    [ "$(id -u)" = 0 ] || return 0
    get_packages
    missing=" $*"
    (get_packages) || say "Going on without$missing"
    missing=
}

# An NVRTC from before e4m3's mma.sync. It has a folder of its own, beside the later one's.
need_old_nvrtc() {
    [ -d "$deps/old-nvrtc" ] || PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet \
        --disable-pip-version-check --target "$deps/old-nvrtc" 'nvidia-cuda-nvrtc-cu12==12.1.*'
}

get_group() {
    case $1 in
    build)
        need_toolkit
        need_program "${CC:-cc}" build-essential
        need_header lua5.4/lua.h liblua5.4-dev
        need_header sqlite3.h libsqlite3-dev
        need_header jansson.h libjansson-dev
        need_header xxhash.h libxxhash-dev
        need_header zlib.h zlib1g-dev
        ;;
    demo)
        need_nvdisasm
        ;;
    test)
        need_header cmocka.h libcmocka-dev
        need_program g++ g++
        need_module pytest 'pytest>=8,<10'
        need_module xdist 'pytest-xdist>=3,<4'
        need_module numpy 'numpy>=1.24,<3'
        need_module scipy 'scipy>=1.10,<2'
        [ -e /usr/share/i18n/locales/de_DE ] || [ -d "$deps/usr/share/i18n" ] || missing="$missing locales"
        [ -d "$deps/python/nvidia/cuda_nvrtc" ] || modules="$modules nvidia-cuda-nvrtc-cu12==12.4.*"
        need_nvdisasm
        need_old_nvrtc
        ls "$(clang --print-runtime-dir 2>/dev/null)"/libclang_rt.fuzzer* >/dev/null 2>&1 ||
            want_installed clang libclang-rt-dev
        ;;
    torch)
        python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' || modules="$modules torch==2.11.*"
        ;;
    full)
        need_module hatchling 'hatchling>=1.21,<2'
        need_module expecttest expecttest
        need_program pkg-config pkg-config
        need_program cmake cmake
        need_program git git
        echo | mpicc -include mpi.h -E - >/dev/null 2>&1 || want_installed libopenmpi-dev openmpi-bin
        command -v chromium >/dev/null || want_installed chromium
        ;;
    programs)
        need_module torchaudio torchaudio==2.11.0 # 2.11.1 does not load with PyTorch 2.11
        need_module transformers transformers
        ;;
    peers)
        need_module torch torch
        need_module triton triton
        need_module cupy cupy-cuda13x
        need_module humming 'humming-kernels>=0.1.20,<0.2'
        need_module tvm_ffi sgl-deep-gemm==0.1.4 # later ones do not load with PyTorch 2.11
        need_module kernel_tuner 'kernel-tuner>=1.3,<2'
        need_module cuda.bindings cuda-python
        ;;
    lint)
        need_program clang-format clang-format
        need_program clang-tidy clang-tidy
        need_program luacheck lua-check
        need_program shellcheck shellcheck
        need_module ruff 'ruff==0.14.*'
        need_module mypy 'mypy==1.18.*'
        need_module hatchling 'hatchling>=1.21,<2'
        ;;
    esac
}

if [ "$1" = --check ]; then
    get_group "$2"
    [ -z "$missing" ] && exit 0
    say "Missing:$missing. Install them, or run 'make demo', which gets them with or without root."
    exit 1
fi
if [ "$1" = --local ]; then
    local_only=1
    shift
fi
for group; do
    get_group "$group"
    get_packages
    get_modules
done
