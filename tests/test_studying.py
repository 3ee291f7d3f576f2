"""`tune explain`, the files of `tune export`, the ladders, and `tune compare`."""

import csv
import ctypes
import io
import json
import math
import re
import shutil
import subprocess

import pytest

from command import BUILD, CUDA, EXAMPLES, FIXTURES, ROOT, flags, real_gpu
from library import cuda
from spaces import FAMILIES, least_capability, planted

HOPPER = ("--arch", "sm_90a")
LADDERS = ROOT / "spaces" / "ladder"


@pytest.mark.parametrize(
    ("arch", "limits"),
    [
        ("sm_75", (7, 5, 1024, 64 << 10)),
        ("sm_80", (8, 0, 2048, 164 << 10)),
        ("sm_89", (8, 9, 1536, 100 << 10)),
        ("sm_90a", (9, 0, 2048, 228 << 10)),
        ("sm_110", (11, 0, 1536, 228 << 10)),
        ("sm_120", (12, 0, 1536, 100 << 10)),
    ],
)
def test_occupancy_agrees_with_the_toolkits_calculator(offline, arch, limits):
    launches = [
        (entry, threads, shared, carveout)
        for entry, threads in [("light", 32), ("light", 416), ("heavy", 96), ("waits", 32)]
        for shared, carveout in [(0, -1), (7000, -1), (50000, -1), (9000, 25)]
    ]
    steps = ", ".join(
        f'{{ "{entry}", {threads}, {shared}, {carveout if carveout >= 0 else "nil"} }}'
        for entry, threads, shared, carveout in launches
    )
    space = f'return include("needs.lua")({{ {steps} }})'
    for name in ("needs.lua", "needs.cu"):
        shutil.copy(FIXTURES / name, offline.folder)
    words = "kernel", "--space", offline.write("space.lua", space), "--arch", arch
    ours = offline.json("explain", *words)["launches"]
    offline.run(f"-I{CUDA}/include", ROOT / "tests" / "programs" / "occupancy.cpp", program="c++")
    lines = [
        (*limits, threads, told["registers"], shared, 7 * (entry == "waits"), carveout)
        for (entry, threads, shared, carveout), told in zip(launches, ours, strict=True)
    ]
    text = "\n".join(" ".join(map(str, line)) for line in lines)
    theirs = subprocess.check_output(offline.folder / "a.out", input=text, text=True).split()
    assert [launch["resident_blocks"] for launch in ours] == list(map(int, theirs))
    assert [ours[i]["limited_by"] for i in (2, 8)] == [["shared memory"], ["registers"]]


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize(("op", "family", "problem"), FAMILIES)
def test_explain_agrees_with_the_driver_and_with_ncu(tune, needs, op, family, problem):
    needs(least_capability(family))
    words = op, *flags(**problem, config=f"family={family}")
    launch = tune.json("explain", *words)["launches"][-1]
    tune.run("export", *words)
    module, function, number = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
    cuda(
        "cuModuleLoadData", ctypes.byref(module), (tune.folder / "kernel/kernel.cubin").read_bytes()
    )
    cuda("cuModuleGetFunction", ctypes.byref(function), module, launch["entry"].encode())
    static_shared, most_dynamic_shared = 1, 8
    cuda("cuFuncGetAttribute", ctypes.byref(number), static_shared, function)
    dynamic = launch["shared_bytes"] - number.value
    cuda("cuFuncSetAttribute", function, most_dynamic_shared, dynamic)
    block = function, launch["threads"], ctypes.c_size_t(dynamic)
    cuda("cuOccupancyMaxActiveBlocksPerMultiprocessor", ctypes.byref(number), *block)
    assert number.value == launch["resident_blocks"]

    if not shutil.which("ncu"):
        pytest.skip("needs ncu")
    how = "--csv", "--clock-control", "none", "--section", "LaunchStats", "--section", "Occupancy"
    out = tune.run(
        *how, "-k", launch["entry"], "-c", 1, tune.build_profiler(), program="ncu"
    ).stdout
    rows = csv.DictReader(io.StringIO(out[out.index('"ID"') :]))
    seen = {row["Metric Name"]: (row["Metric Value"] or "").replace(",", "") for row in rows}
    least_allotted = 16
    assert int(seen["Registers Per Thread"]) == max(launch["registers"], least_allotted)
    assert int(seen["Grid Size"]) == launch["blocks"]
    assert float(seen["Theoretical Occupancy"]) == pytest.approx(100 * launch["occupancy"], abs=0.1)
    assert float(seen["Waves Per SM"]) == pytest.approx(launch["waves"], abs=0.01)


def test_the_main_loop_is_the_one_with_the_products(offline):
    config = "family=thread_tiles,tile=128,tile_k=8,side=8"
    words = "explain", "gemm", "--space", "spaces/ladder/gemm.lua", *HOPPER, "--config", config
    first, second = offline.rows(*words, "--against", "family=shared_tiles,tile=32")
    (launch,) = first["launches"]
    assert (launch["blocks"], launch["threads"], launch["shared_bytes"]) == (256, 256, 8192)
    assert launch["waves"] == pytest.approx(256 / 132 / launch["resident_blocks"], rel=1e-5)
    assert launch["sass"]["main_loop"]["mix"]["FFMA"] == 8 * 8 * 8
    assert second["launches"][0]["sass"]["main_loop"]["accesses"]["LDG.32"] == 2
    assert first["time_us"] is None
    side_by_side = offline.run(*words, "--against", "family=shared_tiles,tile=32").stdout
    assert re.search(r"FFMA +512 \(\d+%\) +32 ", side_by_side)

    hopper = offline.json("explain", "gemm", *HOPPER, *flags(dtype="bf16", config="family=wgmma"))
    loop = hopper["launches"][0]["sass"]["main_loop"]
    assert (loop["mix"]["HGMMA"] % 4, loop["accesses"]) == (0, {})
    assert offline.json("explain", "stft", *HOPPER)["launches"][0]["sass"]["main_loop"] is None


@pytest.mark.parametrize("cache_state", ["cold", "warm"])
def test_explain_finds_the_parameter_that_matters(tune, cache_state):
    words = "kernel", "--space", EXAMPLES / "saxpy.lua", "--set", "n=1000"
    tune.run(*words, "--strategy", "exhaustive", "--cache", cache_state)
    rule = "(CASE WHEN config LIKE '%per_thread=2' THEN 10 ELSE 15 END)"
    tune.query(f"UPDATE trials SET time_us = {rule} * (1 + 0.02 * (config LIKE '%=512,%'))")
    tune.query("UPDATE winners SET peak_bytes = 2.4e9, peak_flops = 1e12")
    told = tune.json("explain", *words, "--config", "block=256,per_thread=2")
    assert (told["time_us"], told["bound_by"]) == (10, "memory")
    assert told["gb_per_s"] == {"achieved": 1.2, "ceiling": 2.4, "share": 0.5}
    first, second = told["parameters"]
    assert (first["name"], first["share"] > 0.99, second["share"]) == ("per_thread", True, 0)
    costs = [(each["value"], each["ratio"]) for each in first["neighbours"] + second["neighbours"]]
    assert costs == [(1, 1.5), (4, 1.5), (128, 1), (512, 1.02)]
    assert "as the winner" in tune.run("explain", *words).stdout


def test_annotated_sass_has_each_line_above_its_instructions(offline):
    offline.run("export", "kernel", "--space", EXAMPLES / "saxpy.lua", *HOPPER)
    sass = (offline.folder / "kernel/kernel.annotated.sass").read_text()
    number, line = re.search(r"// (\d+): (.*)\n(?: .*\n)*? .*FFMA", sass).groups()
    source = (offline.folder / "kernel/kernel.cu").read_text().splitlines()
    assert source[int(number) - 1].strip() == line
    assert "a * x[" in line


@pytest.mark.parametrize(
    "words",
    [
        ("gemm", *flags(m="1..9", n=8, k=256, beta=2, bias=1, residual=1, config="split_k=2")),
        ("conv1d", *flags(length=90, taps=3, bias=1)),
        ("stft", *flags(length=500, nfft=64, output="log_mel", mels=8)),
        ("kernel", *flags(space=EXAMPLES / "reduce.lua", set="n=1..999")),
    ],
)
def test_the_exported_profiler_runs(tune, words):
    tune.run("export", *words, status=0 if real_gpu() else 1)  # the emulator has no SASS
    assert tune.run(program=tune.build_profiler()).stderr == ""


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "words", "rungs"),
    [
        ("gemm", ("gemm", *flags(m="1..70", n=37, k=45, beta=2)), 6),
        ("gemm", ("gemm", *flags(m=130, n=136, k=20)), 6),
        ("conv1d", ("conv1d", *flags(batch=2, length=3001, taps=9, pad="3,1")), 5),
        ("transpose", ("kernel", "--set", "rows=45", "--set", "columns=70"), 3),
        ("stft", ("stft", *flags(batch=2, length=300, nfft=64, layout="frequency_major")), 4),
    ],
)
def test_every_rung_is_right_at_sizes_that_do_not_divide(tune, offline, name, words, rungs):
    tune.program = BUILD / "tune"
    words = *words, "--space", LADDERS / f"{name}.lua"
    assert "tune it first" in tune.run("compare", *words, "--by", "family", status=1).stderr
    names = re.findall(r'rung\("(\w+)', (LADDERS / f"{name}.lua").read_text())
    tune.env["EMULATED_NEIGHBOUR"] = "1"  # a rung that was timed on a shared GPU counts too
    for family in names:
        how = flags(config=f"family={family}", max_trials=1, strategy="random", seed=len(words))
        assert tune.json(*words, *how, "--timeout", "60s")["trials"]["ok"] == 1
        tune.env.pop("EMULATED_NEIGHBOUR", None)
    assert offline.json(*words, "--dry-run", *HOPPER, "--max-trials", 2)["trials"]["ok"] == 2
    ladder = tune.json("compare", *words, "--by", "family", "--timeout", "60s")
    assert [rung["name"] for rung in ladder["families"]] == names
    assert len(names) == rungs
    assert ("cpu" in ladder) == (130 in words)
    last = tune.run("compare", *words, "--by", "family", "--timeout", "60s").stdout.splitlines()[-1]
    assert last.endswith("100.0%")


def test_compare_prints_each_format_and_checks_for_regressions(tune):
    tune.write("shapes.csv", "name,group,m,n,k\n=1+1,g,4,4,4\na|b<i>,g,8,4,4")
    tune.run(*planted(tune, "none"), "--shapes", "shapes.csv")
    rows = list(csv.reader(io.StringIO(tune.run("compare", "--format", "csv").stdout)))
    assert [row[0] for row in rows] == ["problem", "'=1+1", "a|b<i>", "g: geometric mean of 2 of 2"]
    first, second, mean = (float(row[5]) for row in rows[1:])
    assert mean == pytest.approx(math.sqrt(first * second), rel=1e-4)
    assert r"| a\|b\<i\> |" in tune.run("compare", "--format", "markdown").stdout
    done = tune.run(
        "compare", *flags(shapes="shapes.csv", format="json", fail_below=1000), status=1
    )
    assert [json.loads(line)["name"] for line in done.stdout.splitlines()] == ["=1+1", "a|b<i>"]
    assert done.stderr.count("--fail-below asks for 1000") == 2
    tune.run("compare", "gemm", "--fail-below", "0.0001")


def test_a_ranges_mean_is_not_set_beside_the_ceilings(tune):
    words = flags(m="1..64", n=8, k=8)
    result = tune.json("gemm", *words, "--max-trials", 1)
    explained = tune.json("explain", "gemm", *words)
    assert (explained["gb_per_s"], explained["bound_by"]) == (None, None)
    assert (explained["ranged"], explained["floor_us"]) == (True, result["floor_us"])
    assert "the geometric mean over its range" in tune.run("explain", "gemm", *words).stdout


def test_before_sm_80_only_f16_has_the_floor_of_tensor_cores(emulated):
    for dtype in ("f32", "bf16", "tf32", "f16"):
        emulated.run("gemm", *flags(m=8, n=8, k=8, dtype=dtype, max_trials=1))
    f32, bf16, tf32, f16 = emulated.query("SELECT peak_flops FROM winners ORDER BY id")
    assert f32 == bf16 == tf32 < f16
