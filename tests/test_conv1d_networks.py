"""What whole networks need of conv1d: thin and transposed layers, both gradients, and their
epilogues. Each winner passes the tuner's checks, and then meets PyTorch in f64."""

import random

import numpy as np
import pytest
from ops.conv1d import DEFAULTS, call, check_convolution, convolve, output_shape

from command import flags, random_problems, real_gpu
from library import BAD_ARGUMENT, MISS, OK
from spaces import least_capability

TRIALS = 6 if real_gpu() else 1

DX, DW, UP = dict(direction="input_grad"), dict(direction="weight_grad"), dict(transposed=1)
DEPTHWISE = dict(cin=3, cout=3, groups=3)
THIN = dict(cin=24, cout=16, taps=3, dtype="f16")
WIDE = dict(cin=64, cout=64, taps=3, dtype="f16")
GROUPED = dict(cin=6, cout=10, groups=2)
LEAKY = dict(bias=1, activation="leaky_relu", slope=0.2, residual=1)

FAMILIES = [
    ("halo,weight_stages=0,run=8", THIN | LEAKY | dict(dilation=3, pad_left=3)),
    ("halo,weight_stages=2,channels=16,chunk=1", THIN | dict(stride=2, cout=21, bias=1)),
    ("halo,frames=true", dict(cin=2, cout=16, taps=11, stride=9, pad_left=4, dtype="tf32")),
    ("halo,frames=false", THIN | LEAKY | dict(cin=48, groups=2, layout="nlc", dtype="bf16")),
    ("halo,filters=8", THIN | UP | LEAKY | dict(taps=8, stride=4, pad_left=2, out_pad=1)),
    ("halo,filters=3", THIN | UP | dict(cout=3, taps=6, stride=3, pad_left=4, dtype="tf32")),
    ("halo,filters=3", THIN | UP | dict(cout=3, taps=2, stride=2, layout="nlc", bias=1)),
    ("halo", THIN | DX | dict(stride=2, flip=1, pad_left=1)),
    ("halo", THIN | DX | dict(groups=2, stride=4, dilation=6, layout="nlc")),
    ("halo,gathers=true,channels=32", THIN | LEAKY | dict(cin=64, stride=2, pad_left=9, align=2)),
    ("halo,gathers=true", THIN | dict(cin=30, groups=2, dilation=5, pad_right=4, dtype="tf32")),
    ("halo,gathers=true", THIN | DX | dict(cout=29, stride=2, pad_left=1, dtype="bf16")),
    ("halo,gathers=true", THIN | dict(cin=32, taps=2, stride=2, pad_right=3)),
    ("halo,gathers=true", THIN | dict(cin=20, cout=72, taps=1, dtype="tf32", bias=1)),
    ("halo,gathers=true,chunk=5", THIN | DX | dict(cout=32, taps=5, stride=3, pad_left=2)),
    ("polyphase", DEPTHWISE | UP | LEAKY | dict(taps=11, stride=4, pad_left=5, pad_right=3)),
    ("polyphase", DEPTHWISE | DX | dict(taps=3, stride=3, dilation=2, dtype="bf16", flip=1)),
    ("simt", GROUPED | UP | LEAKY | dict(taps=7, stride=3, dilation=2, pad_left=5, out_pad=2)),
    ("simt", GROUPED | DX | dict(taps=2, stride=6, dilation=4, layout="nlc")),
    ("simt,run=4", GROUPED | DX | dict(taps=3, pad_left=7)),
    ("mma", THIN | DX | dict(groups=2, pad_left=1)),
    ("wgmma", THIN | UP | LEAKY),
    ("wgmma,tile_n=48", THIN | DX | dict(cin=13, stride=2, flip=1, pad_left=1)),
    (
        "wgmma,tile_n=64",
        THIN | UP | LEAKY | dict(groups=2, taps=9, stride=4, pad_left=14, residual=0),
    ),
    (
        "wgmma,tile_n=32",
        THIN | UP | dict(cout=5, taps=16, stride=8, out_pad=3, dtype="tf32", bias=1),
    ),
    ("depthwise", DEPTHWISE | DX | dict(taps=4, pad_left=3, dtype="bf16")),
    ("depthwise_nlc", DEPTHWISE | LEAKY | dict(taps=3, layout="nlc")),
    ("overlap_save", DEPTHWISE | UP | LEAKY | dict(taps=20, pad_left=25)),
    ("weights_wgmma", THIN | DW | dict(dilation=3, pad_left=3, bias=1)),
    ("weights_wgmma", GROUPED | DW | UP | dict(taps=5, stride=2, dtype="tf32", flip=1, bias=1)),
    ("weights_tma,strips=3", WIDE | DW | dict(stride=2, pad_left=3, bias=1)),
    ("weights_tma,strips=2", WIDE | DW | UP | dict(dilation=3, pad_left=2, flip=1, bias=1)),
    ("weights_tma,consumers=2", WIDE | DW | dict(cin=128, taps=2, stride=3, dtype="bf16")),
    ("weights_tma,tile_n=160", WIDE | DW | dict(cout=160, taps=1, dtype="tf32", bias=1)),
    ("weights_tma", WIDE | DW | dict(cin=128, groups=2, stride=2, pad_right=70, dtype="tf32")),
    ("weights_product,split_k=3", THIN | DW | dict(stride=2, dilation=3, pad_left=3, bias=1)),
    ("weights_product", THIN | DW | UP | dict(cin=18, groups=2, stride=5, flip=1)),
    ("weights_product", THIN | DW | dict(cin=32, groups=2, stride=3, pad_left=2, layout="nlc")),
    ("weights_rows", DEPTHWISE | DW | dict(taps=9, pad_left=4, dtype="bf16", bias=1)),
    ("weights_rows,chunk=2", GROUPED | DW | UP | dict(taps=5, stride=3, dilation=2, flip=1)),
    ("weights_rows,chunk=2", GROUPED | DW | dict(taps=5, stride=2, bias=1)),
    ("weights_simt", GROUPED | DW | dict(taps=3, stride=2, layout="nlc", bias=1)),
]


def tune_family(tune, needs, config, **problem):
    needs(least_capability(config))
    return tune.try_random_candidates("conv1d", f"family={config}", TRIALS, **problem)


@pytest.mark.parametrize(("config", "problem"), FAMILIES)
def test_one_winner_serves_any_length_and_batch(tune, library, needs, config, problem):
    longest = 3000 if real_gpu() else 140
    result = tune_family(tune, needs, config, length=f"30..{longest}", batch="1..2", **problem)
    assert result["vendor"]["name"] == "cuDNN"
    for batch, length in [(1, 30), (2, 67), (2, longest)]:
        check_convolution(library, batch=batch, length=length, **problem)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("halo,run=8,consumers=1,strips=1", THIN | dict(pad_left=1, pad_right=1)),
        ("halo,run=4", THIN | UP | dict(taps=4, stride=2, pad_left=2, dtype="tf32")),
        ("halo", THIN | dict(strided=1)),
        ("halo,gathers=true", THIN | dict(cin=32, pad_left=3, pad_right=9, strided=1)),
        ("toeplitz", DEPTHWISE | LEAKY | dict(taps=31, pad_left=15, pad_right=15, dtype="f16")),
        ("toeplitz", DEPTHWISE | DX | dict(taps=9, dilation=3, pad_left=8, dtype="bf16")),
        ("polyphase", DEPTHWISE | UP | dict(taps=4, stride=2, pad_left=1, strided=1)),
        ("weights_wgmma", THIN | DW | dict(pad_left=1, pad_right=1, strided=1)),
        ("weights_tma", WIDE | DW | dict(pad_left=1, pad_right=1, bias=1)),
        ("weights_tma", WIDE | DW | dict(taps=1, dtype="tf32")),
        ("weights_product", THIN | DW | dict(dilation=4, pad_left=4, pad_right=4, dtype="tf32")),
        ("weights_product", THIN | DW | dict(pad_left=1, pad_right=1, strided=1)),
        ("halo,filters=16", THIN | dict(bias=1, activation="relu")),
        ("weights_rows", DEPTHWISE | DW | UP | dict(taps=3, pad_left=2, strided=1, bias=1)),
    ],
)
def test_aligned_and_strided_rows(tune, library, needs, config, problem):
    problem = problem | dict(batch=3, length=136)
    tune_family(tune, needs, config, **problem)
    check_convolution(library, **problem)


def random_wide_layer(seed):
    draw = random.Random(seed)
    most, longest = (4, 3000) if real_gpu() else (2, 300)
    groups, taps, dilation = draw.choice([1, 1, 2]), draw.randint(1, 5), draw.choice([1, 1, 2, 5])
    span = (taps - 1) * dilation + 1
    layer = {name: groups * 64 * draw.randint(1, most) for name in ("cin", "cout")}
    layer |= {name: draw.choice([0, draw.randrange(span)]) for name in ("pad_left", "pad_right")}
    layer |= {name: int(draw.random() < 0.3) for name in ("transposed", "flip", "bias")}
    return layer | dict(
        batch=draw.randint(1, most),
        length=span + draw.randrange(draw.choice([9, longest, longest])),
        groups=groups,
        taps=taps,
        dilation=dilation,
        stride=draw.choice([1, 1, 2, 2, 3, 4]),
        dtype=draw.choice(["tf32", "f16", "bf16"]),
    )


@pytest.mark.parametrize(("group", "seeds"), random_problems(2)[:3], ids=str)
@pytest.mark.parametrize(("config", "more"), [("weights_tma", DW), ("halo,gathers=true", {})])
def test_random_wide_layers_are_read_where_they_lie(tune, needs, config, more, group, seeds):
    needs(90)
    rows = [random_wide_layer(seed) | more for seed in seeds]
    tune.try_table("conv1d", rows, min(TRIALS, 2), group, "plain", f"family={config}")


@pytest.mark.parametrize(("cin", "strips", "passes"), [(42, 1, 1), (70, 2, 1), (128, 1, 2)])
def test_a_spare_row_sums_the_bias(tune, library, needs, cin, strips, passes):
    problem = THIN | DW | dict(batch=2, length=70, cin=cin, groups=2, dtype="bf16", bias=1)
    config = f"weights_wgmma,consumers=1,strips={strips}"
    tune_family(tune, needs, config, **problem)
    check_convolution(library, **problem)
    assert len(tune.json("explain", "conv1d", *flags(**problem))["launches"]) == passes + 1


@pytest.mark.parametrize("family", ["halo", "wgmma", "simt", "polyphase"])
def test_a_spread_filter_carries_a_nan_only_as_far_as_its_taps(tune, library, needs, family):
    channels = 1 if family == "polyphase" else 8
    problem = UP | dict(cin=channels, cout=channels, length=20, taps=3, stride=2, dtype="f16")
    tune_family(tune, needs, family, **problem)
    x, y = np.ones((1, channels, 20)), np.zeros((1, channels, 41))
    x[0, 0, 7] = np.nan
    _, after = call(library, DEFAULTS | problem, dict(x=x, w=np.ones((channels, channels, 3)), y=y))
    assert np.flatnonzero(np.isnan(after["y"][0, 0])).tolist() == [14, 15, 16]


def test_a_nan_does_not_reach_the_channels_that_lie_next_to_it(tune, library, needs):
    problem = WIDE | DW | dict(length=67, pad_left=1, pad_right=1)
    tune_family(tune, needs, "weights_tma", **problem)
    x, dy = np.ones((2, 1, 64, 67))
    x[0, 5], dy[0, 9] = np.nan, np.nan
    _, after = call(library, DEFAULTS | problem, dict(x=x, dy=dy, dw=np.zeros((64, 64, 3))))
    expected = np.tile([66.0, 67, 66], (64, 64, 1))
    expected[:, 5] = expected[9] = np.nan
    np.testing.assert_array_equal(after["dw"], expected)


def test_a_band_carries_an_infinity_only_as_far_as_its_taps(tune, library, needs):
    problem = dict(length=1104, taps=9, dtype="f16", fft=0)
    tune_family(tune, needs, "toeplitz", **problem)
    x, expected = np.ones((1, 1, 1104)), np.full(1096, 9.0)
    x[0, 0, 600], expected[592:601] = np.inf, np.inf
    assert convolve(library, x, np.ones((1, 1, 9)), **problem)[1].ravel().tolist() == list(expected)


def test_a_divided_sum_repeats_bit_for_bit(tune, library):
    problem = DW | dict(batch=8, length=40000 if real_gpu() else 900, taps=3, bias=1)
    tune.try_random_candidates("conv1d", "family=weights_rows,warps=256", 1, **problem)
    p, generator = DEFAULTS | problem, np.random.default_rng(0)
    tensors = dict(x=generator.normal(size=(8, 1, p["length"])), dw=np.zeros(3), dbias=np.zeros(1))
    tensors["dy"] = generator.normal(size=output_shape(library, p)[1])
    results = [call(library, p, tensors)[1] for _ in range(4)]
    assert len({(*each["dw"], *each["dbias"]) for each in results}) == 1
    assert results[0]["dbias"] == pytest.approx(tensors["dy"].sum(), abs=1e-2)


def test_one_winner_serves_any_slope_and_each_direction_has_its_own(tune, library):
    problem = dict(length=9, taps=1, activation="leaky_relu")
    tune.try_random_candidates("conv1d", "", 1, **problem)
    tensors = dict(x=np.full((1, 1, 9), -2.0), w=np.ones(1), y=np.zeros((1, 1, 9)))
    for slope in (0.25, 0, -3):
        status, after = call(library, DEFAULTS | problem | dict(slope=slope), tensors)
        assert (status, set(after["y"].flat)) == (OK, {-2 * slope})
    tensors = dict(dy=tensors["x"], w=tensors["w"], dx=tensors["y"])
    assert call(library, DEFAULTS | DX | dict(length=9, taps=1), tensors)[0] == MISS
    assert call(library, DEFAULTS | DX | problem, tensors)[0] == BAD_ARGUMENT
    assert "takes no activation" in library.message


def test_the_tensors_of_each_direction(library):
    def shapes(more):
        tensors = library.tensors(f"conv1d cin=4 cout=6 groups=2 length=9 taps=3 stride=2 {more}")
        return {name: t.shape[: t.rank] for name, t in tensors.items()}

    up = "transposed=1 out_pad=1 pad=2 bias=1"
    x, w, y = [1, 4, 9], [4, 3, 3], [1, 6, 16]
    assert shapes(f"{up} residual=1") == dict(x=x, w=w, y=y, bias=[6], residual=y)
    assert shapes(f"{up} direction=input_grad") == dict(w=w, dy=y, dx=x)
    assert shapes(f"{up} direction=weight_grad") == dict(x=x, dy=y, dw=w, dbias=[6])
    assert shapes("direction=weight_grad") == dict(x=x, dy=[1, 6, 4], dw=[6, 2, 3])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (dict(out_pad=1, stride=2), "out_pad needs transposed=1"),
        (UP | dict(out_pad=2, stride=2), "out_pad=2 must be less than the stride or the dilation"),
        (UP | dict(pad=26), "the padding cuts 52 outputs, but the layer has only 52"),
        (UP | dict(pad="causal"), "pad=causal is for plain layers"),
        (UP | dict(length=10**9, stride=4), "may each number 2000000000 at most"),
        (DX | dict(residual=1), "direction=input_grad takes no activation and no residual"),
        (DX | dict(row_stride=64), "direction=input_grad does not read x"),
        (dict(direction="backward"), "direction must be one of forward, input_grad, weight_grad"),
    ],
)
def test_a_bad_problem_names_its_cause(offline, fields, message):
    assert message in offline.refusal("conv1d", *flags(**dict(length=50, taps=3) | fields))


def test_a_gradient_is_explained_exported_and_reported(tune):
    problem = flags(**GROUPED | DW | UP | dict(length=40, taps=3, stride=2, bias=1))
    tune.run("conv1d", *problem, "--max-trials", 2)
    assert "direction=weight_grad transposed=1" in tune.run("explain", "conv1d", *problem).stdout
    tune.run("export", "conv1d", *problem, status=0 if real_gpu() else 1)  # no emulated SASS
    assert "dbias" in (tune.folder / "kernel/launcher.h").read_text()
    tune.run(program=tune.build_profiler())
    tune.run("report", "--out", "report.html")
    assert "direction=weight_grad" in (tune.folder / "report.html").read_text()
