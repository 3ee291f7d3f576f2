"""The conv1d families, through the tuner's checks and then through libtune against the oracle."""

import csv
import json
import subprocess

import numpy as np
import pytest
from ops.conv1d import check_convolution, convolve

from command import BUILD, ROOT, flags, real_gpu
from library import BAD_ARGUMENT, MISS, OK
from spaces import FAMILIES

TRIALS = 6 if real_gpu() else 1


DEPTHWISE = dict(cin=6, cout=6, groups=6)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("family=fir,window=registers,chunk=4", dict(taps=9, stride=2, pad_left=4, dtype="bf16")),
        ("family=fir,window=halo,taps_in=shared,run=8", dict(taps=37, flip=1, pad_right=5)),
        (
            "family=depthwise,window=halo",
            DEPTHWISE | dict(cout=12, taps=3, dilation=20, dtype="f16"),
        ),
        (
            "family=depthwise_nlc,chunk=2",
            DEPTHWISE | dict(taps=5, pad_left=4, layout="nlc", bias=1),
        ),
        ("family=overlap_save,size=256", dict(taps=40, dilation=2, stride=2, pad_left=30, flip=1)),
        ("family=overlap_save,size=1024,points=16", DEPTHWISE | dict(taps=33, dtype="f16", bias=1)),
        (
            "family=simt,chunk=3",
            dict(cin=10, cout=14, groups=2, taps=6, stride=2, dilation=4, flip=1),
        ),
        ("family=simt,run=4,chunk=5", dict(cin=3, cout=9, taps=5, stride=3, pad_left=2, bias=1)),
        (
            "family=mma",
            dict(cin=20, cout=24, groups=2, taps=3, dilation=2, pad_left=2, dtype="f16", bias=1),
        ),
        (
            "family=wgmma",
            dict(
                cin=24,
                cout=16,
                taps=3,
                stride=2,
                pad_left=1,
                dtype="bf16",
                activation="gelu",
                bias=1,
            ),
        ),
        (
            "family=wgmma",
            dict(
                cin=144,
                cout=32,
                groups=2,
                taps=3,
                stride=2,
                dilation=3,
                pad_left=4,
                pad_right=1,
                dtype="f16",
                layout="nlc",
                bias=1,
            ),
        ),
    ],
)
def test_one_winner_serves_any_length_and_batch(tune, library, needs, config, problem):
    needs(90 if "wgmma" in config else 80)
    longest = 150 if problem.get("cin", 1) > 6 and not real_gpu() else 900
    tune.try_random_candidates(
        "conv1d", config, TRIALS, length=f"90..{longest}", batch="1..2", **problem
    )
    for batch, length in [(1, 90), (2, 131), (2, longest)]:
        check_convolution(library, batch=batch, length=length, **problem)


@pytest.mark.parametrize(("dtype", "pad_left"), [("f32", 9), ("f16", 2)])
def test_an_aligned_halo_is_copied_in_vectors(tune, library, dtype, pad_left):
    problem = dict(cin=5, cout=12, length=200, taps=7, dilation=3, dtype=dtype, pad_left=pad_left)
    tune.try_random_candidates("conv1d", "family=simt,run=4,chunk=7,channels=2", TRIALS, **problem)
    check_convolution(library, **problem)


@pytest.mark.parametrize(
    ("family", "problem"),
    [
        ("fir", dict(taps=9, pad_left=4)),
        ("depthwise", DEPTHWISE | dict(taps=4, pad_left=3, dtype="bf16")),
        ("depthwise_nlc", DEPTHWISE | dict(taps=3, layout="nlc")),
        ("depthwise_nlc", dict(taps=3, layout="nlc")),
        ("overlap_save", DEPTHWISE | dict(taps=20)),
        ("simt", dict(cin=4, cout=6, groups=2, taps=3)),
        ("simt", dict(cin=4, cout=6, taps=3, layout="nlc")),
        ("mma", dict(cin=8, cout=16, groups=2, taps=2, dtype="f16")),
        ("wgmma", dict(cin=64, cout=16, taps=2, dtype="f16", layout="nlc")),
    ],
)
def test_a_strided_winner_serves_any_strides(tune, library, needs, family, problem):
    needs(90 if family == "wgmma" else 80)
    problem = problem | dict(batch=2, length=40, strided=1)
    tune.try_random_candidates("conv1d", f"family={family}", TRIALS, **problem)
    columns = problem.get("cin", 1) if problem.get("layout") == "nlc" else 40
    if columns % 4 == 0:
        check_convolution(library, **problem, row_stride=4 * columns, batch_stride=2 * columns)
    check_convolution(library, **problem)


def test_without_an_fft_an_output_depends_on_its_own_inputs_alone(tune, library):
    problem = dict(length=1000, taps=200, pad_left=199)
    x, w = np.ones((1, 1, 1000)), np.ones((1, 1, 200))
    x[..., :500], x[..., 700] = 0, np.nan
    tune.try_random_candidates("conv1d", "family=overlap_save", 1, **problem)
    assert convolve(library, x, w, pad_left=199, fft=0)[0] == MISS
    result = tune.try_random_candidates("conv1d", "", 2, **problem, fft=0)
    assert (result["config"]["family"], result["vendor"]["name"]) == ("fir", "cuDNN")
    library.close()
    y = convolve(library, x, w, pad_left=199, fft=0)[1].ravel()
    assert np.flatnonzero(np.isnan(y)).tolist() == list(range(700, 900))
    assert not y[:500].any()
    assert library.lookup("conv1d length=1000 taps=200 pad=causal")[1].config.startswith(
        b"family=overlap_save"
    )


def test_a_direct_winner_serves_with_and_without_fft(tune, library):
    for length, fft in [(50, 0), (60, 1)]:
        tune.try_random_candidates("conv1d", "family=fir", 1, length=length, taps=3, fft=fft)
        library.close()
        check_convolution(library, length=length, taps=3, fft=1 - fft)


def test_every_family_but_those_of_overlap_save_counts_as_direct(emulated):
    problem = {"length": 50, "taps": 3}
    emulated.try_random_candidates("conv1d", "family=fir", 1, **problem)
    for family in (name for op, name, _ in FAMILIES if op == "conv1d"):
        emulated.query("UPDATE winners SET config = ?", f"family={family}")
        match = emulated.json("best", "conv1d", *flags(**problem, fft=0))["match"]
        assert (match == "nearest") == family.startswith("overlap_save"), family


def test_the_budget_limits_the_vendors_set_up(emulated):
    emulated.env["EMULATED_CUDNN"] = "crawls"
    done = emulated.run("conv1d", *flags(cin=2, cout=4, length=30, taps=3, budget="1s"))
    assert "vendor  cuDNN" in done.stdout
    assert "too short to try all of the vendor's variants" in done.stdout
    assert done.stderr.count("slow plan") < 10


def test_the_environment_cannot_change_cudnns_precision(emulated):
    emulated.env["NVIDIA_TF32_OVERRIDE"] = "1"
    result = emulated.try_random_candidates("conv1d", "", 1, cin=2, cout=4, length=30, taps=3)
    assert result["vendor"]["name"] == "cuDNN"


@pytest.mark.parametrize(
    ("pad", "sides"),
    [("2", (2, 2)), ("3,0", (3, 0)), ("same", (4, 5)), ("causal", (9, 0)), ("valid", (0, 0))],
)
def test_each_spelling_of_the_padding(offline, pad, sides):
    words = flags(length=50, taps=4, dilation=3, pad=pad, arch="sm_80")
    problem = offline.json("space", "conv1d", *words, "--flip")["problem"]
    assert (problem["pad_left"], problem["pad_right"], problem["flip"]) == (*sides, 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (dict(cin=6, cout=8, groups=4), "groups=4 does not divide cin=6"),
        (dict(cin=8, cout=6, groups=4), "groups=4 does not divide cout=6"),
        (
            dict(dilation=30, pad=2),
            "the filter spans 61 samples, but the padded signal has only 54",
        ),
        (dict(length="2..50"), "the filter spans 3 samples, but the padded signal has only 2"),
        (dict(pad="same", stride=2), "pad=same needs stride=1"),
        (dict(pad="-1"), "pad must be a count of zeros"),
        (dict(pad=1, pad_left=2), "pad_left contradicts pad"),
        (dict(row_stride=49), "row_stride=49 is shorter than a stored row"),
        (dict(row_stride=64, strided=0), "strided=0 contradicts the strides"),
        (dict(cin="1..4"), "cin cannot be a range"),
        (dict(dtype="f64"), "dtype must be one of f32, f16, bf16, tf32"),
    ],
)
def test_a_bad_problem_names_its_cause(offline, fields, message):
    assert message in offline.refusal("conv1d", *flags(**dict(length=50, taps=3) | fields))


def test_true_convolution_and_the_librarys_refusals(tune, library):
    result = tune.try_random_candidates("conv1d", "", 1, length=4, taps=3, pad=2, flip=1)
    assert result["vendor"]["name"] in ("cuDNN", "cuFFT")
    x, w = np.array([[[1.0, 2, 3, 4]]]), np.array([[[1.0, 10, 100]]])
    status, got = convolve(library, x, w, flip=1, pad_left=2, pad_right=2)
    assert (status, got.ravel().tolist()) == (OK, [1, 12, 123, 234, 340, 400])
    assert convolve(library, x, w, pad_left=2, pad_right=2)[0] == MISS
    assert convolve(library, x, w, flip=1, pad_left=2, pad_right=2, align=4)[0] == MISS
    assert convolve(library, x, w, dilation=2)[0] == BAD_ARGUMENT
    assert "the filter spans 5 samples" in library.message


def test_where_cudnn_refuses_the_reference_is_a_plain_kernel(emulated):
    emulated.env["EMULATED_CUDNN"] = "refuses"
    problem = dict(
        cin=4, cout=6, groups=2, length=30, taps=3, stride=2, pad="causal", layout="nlc", flip=1
    )
    result = emulated.try_random_candidates("conv1d", "", 1, **problem)
    assert result["vendor"] is None
    assert "the reference is a plain f64 kernel (cuDNN refuses" in result["note"]
    assert "there is no baseline" in result["note"]


def test_a_variant_of_the_baseline_that_faults_is_left_out(emulated):
    emulated.env["EMULATED_CUDNN"] = "faults"
    result = emulated.json("conv1d", *flags(cin=2, cout=4, length=30, taps=3, max_trials=1))
    assert result["vendor"]["name"] == "cuDNN"
    assert result["note"] == "variants of the vendor's that faulted were left out"


def test_a_slow_variant_of_the_baseline_gets_no_long_graph(emulated):
    emulated.env["EMULATED_CUDNN"] = "dawdles"
    done = emulated.run("conv1d", *flags(cin=2, cout=4, length=30, taps=3, max_trials=1))
    assert "vendor  cuDNN" in done.stdout
    assert 2 <= done.stderr.count("slow launch") <= 2 + 8


def test_cufft_is_a_baseline_for_one_channel(emulated):
    emulated.env["EMULATED_CUDNN"] = "refuses"
    problem = dict(batch=2, length=70, taps=5, stride=3, dilation=2, pad="3,1", flip=1, bias=1)
    assert emulated.try_random_candidates("conv1d", "", 1, **problem)["vendor"]["name"] == "cuFFT"


def test_the_real_cudnn_takes_the_workloads_and_several_engines_get_a_try():
    with (ROOT / "spaces/workloads/conv1d.csv").open() as table:
        problems = [
            " ".join(["conv1d", *(f"{name}={row[name]}" for name in list(row)[2:])])
            for row in csv.DictReader(table)
            if row["group"] not in ("complex", "resample", "long")
        ]
    done = subprocess.run([BUILD / "programs/cudnn_plans", *problems], capture_output=True)
    if done.returncode == 3:
        pytest.skip("needs cuDNN 9.8 or later")
    assert done.returncode == 0, done.stderr
    for problem, line in zip(problems, done.stdout.splitlines(), strict=True):
        engines = json.loads(line)
        assert len(engines["reference"]) == 1, problem
        for pose in ("row", "column"):
            assert len(set(engines[pose])) >= (3 if "forward transposed=0" in problem else 2), (
                problem
            )
            assert len(set(engines[pose][3:])) == len(engines[pose][3:]), problem


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["ncl", "nlc"])
@pytest.mark.parametrize(
    "problem", [dict(batch=70000, cin=2, cout=8), dict(cin=70000, cout=70000, groups=70000)]
)
def test_a_batch_or_channels_beyond_the_grids_short_sides(tune, library, layout, problem):
    problem = problem | dict(length=9, taps=3, dtype="f16", layout=layout)
    tune.try_random_candidates("conv1d", "", 4, **problem)
    check_convolution(library, **problem)


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_75", "sm_90a", "sm_120"])
def test_the_workloads_compile(offline, arch):
    only = "fir,depthwise,channels-last,transposed,weight-grad"
    only = only if arch == "sm_75" else "dense-f32,dense-tensor,input-grad"
    words = flags(shapes=ROOT / "spaces/workloads/conv1d.csv", arch=arch, strategy="random")
    words += [] if arch == "sm_90a" else ["--only", only]
    rows = offline.rows("conv1d", "--dry-run", *words, "--max-trials", 1)
    assert {row["trials"]["ok"] for row in rows} == {1}


@pytest.mark.parametrize("more", [{}, {"transposed": 1}, {"direction": "weight_grad"}], ids=str)
def test_extreme_problems_have_candidates(offline, more):
    rows = [
        f"{cin},{cout},{groups},{taps},{stride},{dilation},{layout}"
        for cin, cout, groups in [(1, 1, 1), (7, 7, 7), (3, 1, 1), (64, 300, 4)]
        for taps, stride, dilation in [(1, 1, 1), (70001, 1, 1), (17, 32, 5000), (11, 60000, 3)]
        for layout in ("ncl", "nlc")
    ]
    offline.write("shapes.csv", "\n".join(["cin,cout,groups,taps,stride,dilation,layout", *rows]))
    length = 900 if "transposed" in more else 99000
    results = offline.rows(
        "space", "conv1d", *flags(shapes="shapes.csv", length=length, arch="sm_75", **more)
    )
    assert len(results) == len(rows)
    assert [result["problem"] for result in results if not result["valid"]] == []
