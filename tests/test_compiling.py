"""The real NVRTC: every family on every architecture, exports, and the cache."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from command import BUILD, CUDA, EMULATOR, EXAMPLES, ROOT, flags
from library import LAYOUTS
from sass_flow import accesses_before_waiting, touches_of_products_in_flight
from spaces import FAMILIES, least_capability

ARCHITECTURES = ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100", "sm_110", "sm_120"]
TARGETS = [
    *(("simt", "f32", arch) for arch in ARCHITECTURES),
    *(("mma", "f16", arch) for arch in ARCHITECTURES),
    *(("wgmma", dtype, "sm_90a") for dtype in ("f16", "bf16", "tf32", "f32x3", "e4m3")),
    ("simt", "f64", "sm_75"),
    ("mma", "f64", "sm_80"),
    ("mma", "f64", "sm_90a"),
    ("mma", "tf32", "sm_100"),
    ("mma", "f32x3", "sm_80"),
    ("mma", "e4m3", "sm_89"),
    ("mma_repacked", "bf16", "sm_120"),
    *(("mma", dtype, arch) for dtype, arch in [("c128", "sm_90a"), ("c64x3", "sm_80")]),
    *(("mma_f64", "f32", arch) for arch in ("sm_80", "sm_90a", "sm_100")),
]
HOPPER = ("--arch", "sm_90a")


@pytest.mark.full
@pytest.mark.parametrize(("family", "dtype", "arch"), TARGETS)
def test_random_candidates_compile(offline, family, dtype, arch):
    rows = [
        f"{layout},1..500,1000,{1021 if i < 2 or 'repacked' in family else 1024},"
        f"{i % 2},{i % 2},{'none' if dtype[0] == 'c' else name}"
        for i, (layout, name) in enumerate(
            zip(LAYOUTS, ["none", "gelu", "none", "silu"], strict=True)
        )
    ]
    if arch != "sm_90a":  # the others take turns, each with a ragged row and an aligned one
        rows = rows[TARGETS.index((family, dtype, arch)) % 2 :: 2]
    shapes = offline.write("shapes.csv", "\n".join(["layout,m,n,k,beta,bias,activation", *rows]))
    search = flags(
        shapes=shapes, dtype=dtype, arch=arch, config=f"family={family}", strategy="random"
    )
    done = offline.run("gemm", "--dry-run", *search, "--max-trials", 1, "--json", status=None)
    if "cannot compile for" in done.stderr:
        pytest.skip(f"this NVRTC does not know {arch}")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["trials"]["ok"] for result in results] == [1] * len(rows)
    assert {(result["status"], result["time_us"]) for result in results} == {("compiled", None)}
    assert not offline.db.exists()


@pytest.mark.parametrize(("op", "files"), [("gemm", 5), ("conv1d", 4), ("stft", 3)])
def test_the_workers_kernels_compile_as_separate_files(emulated, op, files):
    """With the real NVRTC. The run ends when the emulated driver is given their cubins."""
    for library in set(EMULATOR.glob("lib*")) - set(EMULATOR.glob("libnvrtc*")):
        (emulated.folder / library.name).symlink_to(library)
    libraries = emulated.env["LD_LIBRARY_PATH"].replace(str(EMULATOR), str(emulated.folder))
    emulated.env |= {"LD_LIBRARY_PATH": libraries, "TUNE_CACHE": str(emulated.folder / "cache")}
    emulated.program = BUILD / "tune"
    done = emulated.run(op, *flags(jobs=1, max_trials=1), status=None)
    assert "cuModuleLoadData" in done.stderr
    assert len(list(emulated.folder.glob("cache/cubins/*/*"))) >= files


@pytest.fixture
def cuda_12(offline):
    found = [path for each in sys.path for path in Path(each).glob("nvidia/cuda_nvrtc/lib/*.so.12")]
    if not found:
        pytest.skip("needs the package nvidia-cuda-nvrtc-cu12")
    offline.env["CUDA_HOME"] = str(found[0].parent.parent)
    return offline


@pytest.mark.full
@pytest.mark.parametrize(("op", "family", "problem"), FAMILIES)
def test_nvrtc_12_compiles_each_family(cuda_12, op, family, problem):
    needs_hopper = least_capability(family) == 90
    for arch in ["sm_80"] * (not needs_hopper) + ["sm_90a"] * ("repacked" not in family):
        how = flags(**problem, arch=arch, config=f"family={family}", max_trials=1)
        assert cuda_12.json(op, "--dry-run", *how)["trials"]["ok"] == 1


def test_another_compiler_does_not_get_the_first_ones_cubin(cuda_12):
    cuda_12.env["TUNE_CACHE"] = str(cuda_12.folder / "cache")
    words = *small_space(cuda_12, "s", "__global__ void k(float *y) { *y = 1; }"), "--dry-run"
    cuda_12.run(*words)
    cuda_12.env["CUDA_HOME"] = CUDA
    cuda_12.run(*words)
    assert len(list(cuda_12.folder.glob("cache/cubins/*/*"))) == 2


def test_a_target_that_nvrtc_does_not_know_is_named(cuda_12):
    done = cuda_12.run("gemm", "--dry-run", "--arch", "sm_120", status=3)
    assert re.search(r"NVRTC 12\.\d cannot compile for sm_120", done.stderr)


@pytest.mark.full
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_size_has_candidates(offline, arch):
    sizes = ["1", "7", "130", "5000", "1..100000"]
    dtypes = ["f32", {"sm_80": "f64", "sm_89": "e4m3", "sm_100": "f32x3"}.get(arch, "f16")]
    rows = [
        f"{m},{n},{k},{dtype}" for m in sizes for n in sizes for k in (1, 3001) for dtype in dtypes
    ]
    shapes = offline.write("shapes.csv", "\n".join(["m,n,k,dtype", *rows]))
    results = offline.rows(
        "space",
        "gemm",
        *flags(
            shapes=shapes, arch=arch, config="split_k=1,stream_k=0,stages=2,raster=8,overlap=off"
        ),
    )
    assert len(results) == len(rows)
    assert [result["problem"] for result in results if not result["valid"]] == []


@pytest.mark.parametrize(
    ("dtype", "family", "instructions"),
    [
        ("f32", "simt", ["FFMA", "LDGSTS"]),
        ("f16", "mma", ["HMMA", "LDSM"]),
        ("bf16", "wgmma", ["HGMMA", "UTMALDG"]),
    ],
)
def test_an_export_has_the_instructions_and_compiles_alone(
    offline, german, dtype, family, instructions
):
    words = (
        "export",
        "gemm",
        *HOPPER,
        *flags(dtype=dtype, config=f"family={family},tile_m=128,stream_k=0"),
    )
    config = offline.json(*words, "--out", "first")["config"]
    folder = offline.folder / "first"
    assert (config["family"], config["tile_m"]) == (family, 128)
    assert all(instruction in (folder / "kernel.sass").read_text() for instruction in instructions)
    assert ".target sm_90a" in (folder / "kernel.ptx").read_text()
    assert (folder / "kernel.cubin").read_bytes().startswith(b"\x7fELF")
    plan = json.loads((folder / "plan.json").read_text())
    assert (plan["steps"][0]["entry"], plan["kernels"]["gemm"]["spill_bytes"]) == ("gemm", 0)

    offline.env |= german
    offline.run(*words, "--out", "second", "--space", ROOT / "spaces" / "gemm.lua")
    assert (offline.folder / "second/kernel.cu").read_bytes() == (folder / "kernel.cu").read_bytes()

    nvcc = shutil.which("nvcc") or f"{CUDA}/bin/nvcc"
    alone = [nvcc, "-cubin", "-gencode=arch=compute_90a,code=sm_90a", "kernel.cu"]
    assert subprocess.run(alone, cwd=folder).returncode == 0


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        ("gemm", dict(m=999, n=999, k=64, dtype="f16", config="family=wgmma,tile_n=64,staging=2")),
        ("conv1d", dict(cin=32, cout=32, length=1001, taps=3, dtype="f16", config="family=halo")),
    ],
)
def test_misaligned_rows_are_not_moved_a_byte_at_a_time(offline, op, problem):
    offline.run("export", op, *HOPPER, *flags(**problem))
    sass = (offline.folder / "kernel/kernel.sass").read_text()
    assert "LDS.128" in sass
    assert "LDS.U8" not in sass
    assert not re.search(r"STG\.E(\.U16)? \S+\+0xc\]", sass.split(".text.arrange:")[0]), (
        "a split unit"
    )


GATHERING = "family=halo,gathers=true,resident=1,stages=2,chunk=1,channels=32"
WIDE_LAYER = dict(cin=128, cout=128, length=16384, taps=7, dilation=3, pad=9, dtype="f16")


@pytest.mark.parametrize(
    ("op", "config", "problem"),
    [
        ("conv1d", f"{GATHERING},consumers=2,strips=4,filters=40", WIDE_LAYER | dict(cout=120)),
        (
            "gemm",
            "family=wgmma,tile_m=64,tile_n=128,consumers=1,stages=4,split_k=1",
            dict(m=64, n=1024, k=4096, dtype="e4m3", layout="nt", scales="block"),
        ),
        *(
            pytest.param(op, f"family={family}", problem, marks=pytest.mark.full)
            for op, family, problem in FAMILIES
            if least_capability(family) == 90
        ),
    ],
)
def test_the_compiler_touches_no_register_of_a_product_in_flight(offline, op, config, problem):
    """ptxas 13.0 can, where registers are short, and the product often ends in time anyway."""
    offline.run("export", op, *HOPPER, *flags(**problem, config=config))
    sass = (offline.folder / "kernel/kernel.sass").read_text()
    assert "GMMA" in sass
    for step in json.loads((offline.folder / "kernel/plan.json").read_text())["steps"]:
        assert touches_of_products_in_flight(sass, step["entry"]) == []


def test_no_f64_product_follows_itself_on_the_tensor_cores(offline):
    """Around a loop, ptxas 13.0 does not make such a product wait for its own result."""
    config = "family=mma,warp_m=16,warp_n=16,tile_k=16"
    offline.run("export", "gemm", *HOPPER, *flags(m=2, n=1, k=348, dtype="f64", config=config))
    sums = re.findall(r"DMMA\S* (R\d+)", (offline.folder / "kernel/kernel.sass").read_text())
    assert len(sums) == 4
    assert all(sums[i] != sums[i - 1] for i in range(4))


@pytest.mark.full
@pytest.mark.parametrize(
    ("op", "family", "problem"), [each for each in FAMILIES if each[0] != "stft"]
)
def test_the_compiler_moves_no_access_before_the_previous_kernels_end(offline, op, family, problem):
    """It may move a load that it takes for constant, and a GPU would show that only rarely."""
    # A persistent producer skips the wait by a flag, which the branches alone do not reveal.
    has_choice = least_capability(family) == 90 and family not in (
        "halo",
        "weights_wgmma",
        "weights_tma",
    )
    config = f"family={family},overlap=entry" + ",persistent=false" * has_choice
    bias = int(problem.get("dtype") != "c64")
    offline.run("export", op, *HOPPER, *flags(**problem, bias=bias, config=config))
    sass = (offline.folder / "kernel/kernel.sass").read_text()
    for step in json.loads((offline.folder / "kernel/plan.json").read_text())["steps"]:
        # That kernel reads the signal early on purpose, since its first step has waited for it.
        reads_early = (family, step["entry"]) == ("overlap_save", "conv1d")
        assert bool(accesses_before_waiting(sass, step["entry"])) == reads_early


@pytest.mark.parametrize("name", ["saxpy", "reduce", "stencil", "sgemm"])
def test_the_examples_compile(offline, name):
    words = ("gemm" if name == "sgemm" else "kernel", "--space", EXAMPLES / f"{name}.lua")
    assert offline.json(*words, "--dry-run", *HOPPER, "--max-trials", 2)["trials"]["ok"] == 2


def small_space(tune, folder, template, family=""):
    tune.write(f"{folder}/kernel.cu", template)
    space = f"""
        local buffers = {{ {{ name = "y", type = "f32", count = 1, role = "out" }} }}
        local steps = {{ {{ entry = "k", grid = 1, block = 1024, args = {{ "y" }} }} }}
        return {{ name = "small", reference = "none", problem = {{ n = "1..100", a = 0.5 }},
          buffers = function() return buffers end,
          families = {{ {{ name = "only", template = "kernel.cu", {family}
            launch = function() return steps end }} }} }}
        """
    return "kernel", "--space", tune.write(f"{folder}/space.lua", space), *HOPPER


def test_values_become_the_text_that_cuda_expects(offline, german):
    template = """
        #include <cuda_fp16.h>
        #include <stdint.h>
        // @(128 / 2) @(0.5) @(1 / 3) @(1 << 40) @(true) @(")")
        // @(p.a) @(ceil_div(p.n, 8) * 2) @(p.n * (1 << 30))
        //% for name, value in pairs({ b = 2, c = 3, a = 1 }) do
        // @(name)=@(value)
        //% end
        __global__ void k(half *y) { *y = int32_t(1); }
        """
    offline.env |= german
    offline.run("export", *small_space(offline, "s", template))
    assert (
        "// 64 0.5 0.3333333333333333 1099511627776 true )\n// a (((n + 8 - 1) / 8) * 2)"
        " ((long long)n * 1073741824)\n// a=1\n// b=2\n// c=3\n"
    ) in (offline.folder / "kernel/kernel.cu").read_text()


@pytest.mark.parametrize(
    ("parameters", "status", "message"),
    [
        ("float *y, float a", 2, "it passes (pointer)\n  the kernel takes (8 bytes, 4 bytes)"),
        ("float4 y", 2, "too narrow\n  it passes (pointer)\n  the kernel takes (16 bytes)"),
        ("", 0, "it passes (pointer)\n  the kernel takes ()"),
        ("int y", 0, "has extra or wider arguments"),
    ],
)
def test_arguments_are_compared_with_parameters(offline, parameters, status, message):
    template = f"__global__ void k({parameters}) {{}}"
    words = small_space(offline, "s", template, 'params = { { "unused", { 1, 2 } } },')
    stderr = offline.run(*words, "--dry-run", status=status).stderr
    assert (stderr.count(message), "warning: " in stderr) == (1, status == 0)
    assert "s/space.lua:6: the launch of " in stderr


@pytest.mark.parametrize(
    ("op", "family", "problem"),
    [
        each for each in FAMILIES if each[1] not in ("direct", "toeplitz", "weights_rows")
    ],  # have none
)
def test_a_template_notices_too_little_shared_memory(offline, op, family, problem):
    halved = f"""
        local space, chosen = include("{op}.lua"), {{}}
        for _, each in ipairs(space.families) do
          for name, value in pairs(each.name == "{family}" and each or {{}}) do
            chosen[name] = value
          end
        end
        local derive = chosen.derive
        function chosen.derive(c, p, gpu)
          local derived = derive(c, p, gpu)
          local lay_out = derived.lay_out
          local bytes = "{"summing_bytes" if family == "bias" else "shared_bytes"}"
          derived[bytes] = (derived[bytes] or 0) // 2 - 1
          derived.lay_out = lay_out and function(...) return lay_out(...) // 2, 0 end
          return derived
        end
        chosen.template = chosen.template:gsub(".*templates/", "")
        return {{ op = "{op}", families = {{ chosen }} }}
        """
    config = {"skinny": "warps_k=4", "fir": "window=halo", "depthwise": "window=halo"}
    config |= {"bluestein": "exchange=shared"}
    words = flags(**problem, space=offline.write("halved.lua", halved), max_trials=1)
    words += flags(config=config[family]) if family in config else []
    arch = "sm_80" if family == "mma_repacked" else "sm_90a"
    assert "static assertion failed" in offline.refusal(op, *words, "--dry-run", "--arch", arch)


def test_too_many_registers_are_pruned_without_a_gpu(offline):
    template = """
        __global__ void k(volatile float *y) {
            //% for i = 1, 100 do
            const float v@(i) = y[@(i)];
            //% end
            //% for i = 1, 100 do
            y[@(i)] = v@(i);
            //% end
        }
        """
    done = offline.run(*small_space(offline, "s", template), "--dry-run", status=1)
    assert "registers do not fit a multiprocessor" in done.stdout


def test_the_cache_follows_contents_and_not_paths(offline):
    cache = offline.folder / "cache"
    offline.env["TUNE_CACHE"] = str(cache)

    def entries_after(folder, value, family=""):
        offline.write(f"{folder}/value.h", f"#define VALUE {value}")
        template = '#include "value.h"\n__global__ void k(float *y) { *y = VALUE; }'
        assert (
            offline.json(*small_space(offline, folder, template, family), "--dry-run")["trials"][
                "ok"
            ]
            == 1
        )
        return {path: path.stat().st_ino for path in cache.glob("cubins/*/*")}

    first = entries_after("here", 1)
    assert len(first) == 1
    assert entries_after("moved", 1) == first
    assert len(entries_after("here", 2)) == 2
    assert len(entries_after("here", 2, 'options = { "--use_fast_math" },')) == 3
    chosen = 'options = function(c, p, gpu) return {{ "{}" }} end,'.format
    assert len(entries_after("here", 2, chosen("--use_fast_math"))) == 3
    assert len(entries_after("here", 2, chosen("--ptxas-options=-O1"))) == 4

    (entry,) = first
    whole = entry.read_bytes()
    for damaged in (whole[:100], whole[:-50] + b"x" + whole[-49:]):
        entry.write_bytes(damaged)
        entries_after("here", 1)
        assert entry.read_bytes() == whole


@pytest.mark.parametrize("op", ["gemm", "conv1d"])
def test_a_kernel_that_overlaps_has_no_load_that_may_pass_its_wait(offline, op):
    for overlap, has_such_loads in [("off", True), ("exit", False)]:
        offline.run("export", op, *HOPPER, "--bias", "--config", f"overlap={overlap}")
        assert (
            "ld.global.nc" in (offline.folder / "kernel/kernel.ptx").read_text()
        ) == has_such_loads


def test_an_nvrtc_that_is_too_old_for_e4m3_is_named(offline):
    offline.env["CUDA_HOME"] = str(BUILD / "deps/old-nvrtc/nvidia/cuda_nvrtc")
    if not Path(offline.env["CUDA_HOME"]).exists():
        pytest.skip("needs NVRTC 12.1")
    words = flags(dtype="e4m3", layout="nt", arch="sm_89", max_trials=1)
    assert "needs NVRTC 12.4 or later" in offline.refusal("gemm", "--dry-run", *words)
