"""What a program in production relies on: recording, strictness, exported C, and overhead."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from command import BUILD, CUDA, EXAMPLES, flags, real_gpu
from library import (
    BAD_DATABASE,
    DRIVER_TOO_OLD,
    MISS,
    OK,
    STRICT_MISS,
    SYSTEM_ERROR,
    VENDOR_FASTER,
)
from spaces import planted

GEMM = BUILD / "examples" / "gemm"


def product(library, m, n=4, k=8):
    return library.gemm(np.ones((m, k)), np.ones((k, n)), np.zeros((m, n)))[0]


def test_recorded_misses_fold_into_ranges_that_serve_new_sizes(tune, library, monkeypatch):
    monkeypatch.setenv("TUNE_RECORD", str(tune.folder / "missed"))
    for m, n in [(5, 12)] * 3 + [(m, 4) for m in (20, 30, 41, 200, 333)]:
        assert product(library, m, n) == MISS
    library.close()
    rows = tune.rows(*planted(tune, "none")[1:], "--missed", "missed")
    assert [(row["problem"]["m"], row["problem"]["n"]) for row in rows] == [
        (5, 12),
        ("16..64", 4),
        ("65..512", 4),
    ]
    assert [product(library, m) for m in (17, 64, 65, 400)] == [OK] * 4
    assert "nothing left to tune" in tune.run("--missed", "missed").stderr


def test_one_record_may_hold_several_operations(offline):
    lines = [f"{n}\tstft length={1000 * n} batch={n} nfft=64" for n in (2, 3, 5)]
    offline.write("missed", "\n".join([*lines, "99\tconv1d length=64 taps=3", "7\tmine n=4"]))
    done = offline.run(*flags(missed="missed", arch="sm_80", max_trials=1), "--dry-run", "--json")
    first, second = map(json.loads, done.stdout.splitlines())
    assert first["op"] == "conv1d"
    assert (second["problem"]["batch"], second["problem"]["length"]) == ("2..8", "1024..8192")
    assert "1 recorded problems need another --space" in done.stderr
    offline.write("missed", "1\tgemm m=1 n=1 k=1\n1\tgemm m=x")
    assert "missed:2:" in offline.refusal("--missed", "missed", "--dry-run", "--arch", "sm_80")


def test_a_record_that_cannot_be_written_is_an_error(tune, library, monkeypatch):
    monkeypatch.setenv("TUNE_RECORD", str(tune.folder / "no" / "folder"))
    assert library.open() == SYSTEM_ERROR
    assert "TUNE_RECORD" in library.message


def test_strictness_makes_a_miss_an_error(tune, library, monkeypatch):
    monkeypatch.setenv("TUNE_STRICT", "1")
    assert library.open() == BAD_DATABASE
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=8))
    assert [product(library, m) for m in (4, 5, 5)] == [OK, STRICT_MISS, STRICT_MISS]


def test_the_vendors_win_and_a_later_compiler_have_their_own_statuses(tune, library):
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=8))
    tune.query("UPDATE winners SET vendor_us = time_us / 2")
    assert library.lookup("gemm m=4 n=4 k=8")[1].vendor_faster
    assert product(library, 4) == OK
    library.close()
    assert library.open(options=2) == OK
    assert product(library, 4) == VENDOR_FASTER
    library.close()
    tune.query("UPDATE runs SET versions = json_set(versions, '$.nvrtc', '99.0')")
    assert product(library, 4) == DRIVER_TOO_OLD
    assert "compiled by CUDA 99" in library.message


def test_coverage_is_checked_for_a_named_gpu(tune):
    gpu = tune.json(*planted(tune, "none"), *flags(m="1..8", n=4, k=8))["gpu"]
    tune.write("shapes.csv", "name,m,n,k\nsmall,3,4,8\nlarge,9,4,8")
    rows = tune.rows("db", "check", "--shapes", "shapes.csv", "--gpu", gpu, status=1)
    assert [(row["covered"], row["match"]) for row in rows] == [(True, "range"), (False, "nearest")]
    words = "db", "check", "--shapes", "shapes.csv", "--only", "small", "--gpu"
    assert "1 of 1 are covered" in tune.run(*words, gpu).stdout
    assert "0 of 1 are covered" in tune.run(*words, "L4", status=1).stdout


def test_a_database_opens_where_nothing_can_be_written(tune):
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=4))
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    tune.db.chmod(0o444)
    tune.folder.chmod(0o555)
    try:
        tune.run(*as_a_user, "touch", "new", program="env", status=1)
        tune.run(*as_a_user, GEMM, 4, 4, 4, program="env")
    finally:
        tune.folder.chmod(0o755)


EXPORTED_USER = """
    #include "mine.h"
    #include <stdio.h>
    #define TRY(call) if ((call) != CUDA_SUCCESS) return puts(#call), 1

    int main(void) {
        static float host[4096];
        CUcontext context;
        CUdeviceptr ones, out, scratch;
        mine *all;
        TRY(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
        TRY(cuMemAlloc(&ones, sizeof host) || cuMemAlloc(&out, sizeof host));
        TRY(cuMemAlloc(&scratch, 1 + MINE_SPLIT_WORKSPACE));
        TRY(cuMemsetD8Async(scratch, 0xAB, MINE_SPLIT_WORKSPACE, 0));
        for (int i = 0; i < 4096; i++) host[i] = 1;
        TRY(cuMemcpyHtoD(ones, host, sizeof host) || mine_load(&all));

        mine_split_args args = MINE_SPLIT_DEFAULTS;
        args.a = args.b = (void *)ones, args.c = (void *)out, args.m = 7, args.alpha = 2;
        TRY(mine_split(all, &args, (void *)scratch, 0) || cuMemcpyDtoH(host, out, sizeof host));
        printf("%g", host[7 * 8 - 1]);
        args.m = 9;
        printf(" %d", mine_split(all, &args, (void *)scratch, 0));

        mine_bins_args bins = MINE_BINS_DEFAULTS;
        bins.signal = bins.window = (void *)ones, bins.out = (void *)out;
        TRY(mine_bins(all, &bins, 0, 0) || cuMemcpyDtoH(host, out, sizeof host));
        printf(" %g", host[0]);
        mine_unload(all);
        return 0;
    }
"""


@pytest.mark.parametrize("dtype", ["f32", "tf32"])
def test_exported_c_runs_with_the_driver_alone(tune, needs, dtype):
    needs(90 if dtype == "tf32" else 75)
    tune.write("gemm.csv", f"name,m,n,k,dtype,layout\nsplit,1..8,8,512,{dtype},nt")
    tune.write("stft.csv", "name,length,nfft\nbins,256,64")
    config = "family=wgmma" if dtype == "tf32" else "split_k=2"
    tune.run("gemm", *flags(shapes="gemm.csv", config=config, max_trials=1))
    tune.run("stft", *flags(shapes="stft.csv", max_trials=1))
    tune.run("kernel", *flags(space=EXAMPLES / "reduce.lua", set="n=1..999", max_trials=1))
    if not real_gpu():
        other = tune.env | {"EMULATED_MULTIPROCESSORS": "7"}
        tune.env, usual = other, tune.env
        tune.run("stft", *flags(shapes="stft.csv", max_trials=1))
        tune.env = usual
    written = tune.json("export", "--format", "c", "--out", "mine")
    assert (written["problems"], written["kernels"]) == (3, 3 if real_gpu() else 4)
    tune.db.unlink()
    tune.write("user.c", EXPORTED_USER)
    strict = "-Wall", "-Wextra", "-Werror", "-isystem", f"{CUDA}/include"
    tune.run(*strict, "-x", "c++", "-fsyntax-only", "mine.h", program="c++")
    linking = f"-L{CUDA}/lib64/stubs", "-lcuda", "-Wl,-z,lazy"
    tune.run(*strict, "-std=c11", "user.c", "mine.c", *linking, program="cc")
    assert tune.run(program=tune.folder / "a.out").stdout == "1024 1 64"


def test_exported_names_never_clash(tune):
    def compiles(*words):
        tune.run("export", "--format", "c", *words)
        for language in ("c", "c++"):
            tune.run(
                "-fsyntax-only", f"-I{CUDA}/include", "-x", language, "kernels.h", program="cc"
            )
        tune.run("-fsyntax-only", f"-I{CUDA}/include", "kernels.c", program="cc")
        return (tune.folder / "kernels.h").read_text()

    tune.write("shapes.csv", "name,m,n,k\nq,8,8,8\nq args,9,8,8\no,8,8,8\nload,9,8,8")
    tune.run(*planted(tune, "none"), "--shapes", "shapes.csv")
    header = compiles("--shapes", "shapes.csv")
    assert all(f" kernels_{name}(" in header for name in ("q", "q_args_2", "o", "load_2"))

    tune.write("k.cu", "__global__ void k(float *y) { *y = 1; }")
    tune.write(
        "k.lua",
        """
        return {
          name = "words", problem = { default = "1..4", class = 0.5 }, reference = "none",
          buffers = function()
            return { { name = "auto", type = "f32", count = 1, role = "out" } }
          end,
          families = { { name = "k", template = "k.cu", launch = function()
            return { { entry = "k", grid = 1, block = 1, args = { "auto" } } }
          end } },
        }
        """,
    )
    tune.run("kernel", "--space", "k.lua", "--cache", "warm")
    assert all(f"{name}_;" in compiles() for name in ("auto", "default", "class"))


def test_exporting_c_refuses_what_has_no_winner(tune):
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=4))
    assert "m=5" in tune.run("export", "gemm", *flags(m=5, n=4, k=4, format="c"), status=1).stderr
    assert "L4" in tune.run("export", *flags(format="c", gpu="L4"), status=1).stderr
    assert not list(tune.folder.glob("kernels.*"))


@pytest.mark.full
@pytest.mark.alone
def test_a_server_has_no_races_and_no_leaks(tune, emulated):
    problem = flags(m="1..9000", n=8, k=256, config="split_k=2", max_trials=1, timeout="60s")
    tune.run("gemm", *problem)
    tune.env |= {"EMULATED_SKIPS_LAUNCHES": "1", "TUNE_RECORD": "missed"}
    grown = json.loads(tune.run(100_000, program=BUILD / "programs/server").stdout)
    assert grown["host"] < 65536
    assert grown["gpu"] == 0
    # The sanitizer does not know the real driver's own threads, nor every kernel's memory layout.
    if real_gpu():
        emulated.run("gemm", *problem)
    emulated.env["EMULATED_SKIPS_LAUNCHES"] = "1"
    emulated.run("-R", BUILD / "programs/server-tsan", 2000, program="setarch")


@pytest.mark.gpu
def test_the_runtime_apis_pointers_and_streams_work_from_cpp(tune):
    tune.write(
        "user.cu",
        """
        #include <tune.h>
        #include <cstdio>
        #include <vector>
        int main() {
            std::vector<float> host(16, 3);
            float *a, *c;
            cudaStream_t stream;
            tune_db *db;
            if (cudaMalloc(&a, 64) || cudaMalloc(&c, 64) || cudaStreamCreate(&stream)) return 1;
            cudaMemcpy(a, host.data(), 64, cudaMemcpyDefault);
            tune_gemm_args args = TUNE_GEMM_DEFAULTS;
            args.m = args.n = args.k = 4, args.a = args.b = a, args.c = c;
            if (tune_open(nullptr, &db) || tune_gemm(db, &args, stream)) return 2;
            cudaMemcpy(host.data(), c, 64, cudaMemcpyDefault);
            std::printf("%g", host[15]);
        }
        """,
    )
    nvcc = shutil.which("nvcc") or f"{CUDA}/bin/nvcc"
    linking = f"-L{BUILD}", "-ltune", f"-Xlinker=-rpath={BUILD}"
    words = [nvcc, "-Xcompiler=-Wall,-Wextra,-Werror", f"-I{BUILD}/../runtime", "user.cu", *linking]
    subprocess.run(words, cwd=tune.folder, check=True)
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=4))
    assert tune.run(program=tune.folder / "a.out").stdout == "36"


def test_the_defaults_mean_the_same_in_cpp(offline):
    offline.write(
        "user.cpp",
        """
        #include <tune.h>
        #include <cstdio>
        int main() {
            tune_gemm_args gemm = TUNE_GEMM_DEFAULTS;
            tune_stft_args stft = TUNE_STFT_DEFAULTS;
            tune_conv1d_args conv1d = TUNE_CONV1D_DEFAULTS;
            int64_t frames, outputs;
            tune_db *db;
            stft.length = conv1d.length = 100, stft.nfft = 16, stft.hop = conv1d.taps = 4;
            if (tune_open(nullptr, &db) || tune_gemm(db, &gemm, nullptr)) return 1;
            if (tune_stft_shape(&stft, &frames, nullptr)) return 2;
            if (tune_conv1d_shape(&conv1d, &outputs)) return 3;
            std::printf("%ld %ld", frames, outputs);
        }
        """,
    )
    linking = f"-L{BUILD}", "-ltune", f"-Wl,-rpath,{BUILD}"
    strict = "-Wall", "-Wextra", "-Werror", f"-I{BUILD}/../runtime"
    offline.run(*strict, "user.cpp", *linking, program="c++")
    assert offline.run(program=offline.folder / "a.out").stdout == "26 97"
