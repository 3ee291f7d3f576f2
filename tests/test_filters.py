"""conv1d for signal processing: complex signals, resampling and very long filters."""

import random
import runpy

import numpy as np
import pytest
from ops.conv1d import check_convolution, convolve

from command import ROOT, flags, random_problems, real_gpu

TRIALS = 6 if real_gpu() else 1
COMPLEX, DEPTHWISE = dict(dtype="c64"), dict(cin=2, cout=2, groups=2)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("fir,window=halo,taps_in=shared", COMPLEX | dict(taps=17, stride=8, pad_left=3)),
        ("depthwise,window=registers", COMPLEX | DEPTHWISE | dict(taps=5, w_dtype="f32", flip=1)),
        ("overlap_save", COMPLEX | dict(taps=40, dilation=2, stride=2, pad_left=30)),
        ("overlap_save", COMPLEX | dict(taps=20, w_dtype="f32", flip=1)),
        (
            "resample,periods=1,stages=1",
            dict(up=16, stride=21, taps=101, pad_left=50, pad_right=65, flip=1),
        ),
        (
            "resample,periods=4,stages=2",
            COMPLEX | DEPTHWISE | dict(up=3, taps=8, dilation=2, pad_left=7),
        ),
        ("resample,periods=1", dict(up=3, stride=2, taps=13, pad_left=6)),
        ("resample,run=8", dict(up=6, stride=4, taps=3, dtype="f16", bias=1, activation="relu")),
        ("direct", dict(cin=4, cout=6, groups=2, up=4, stride=3, taps=7, dilation=6, layout="nlc")),
    ],
)
def test_one_winner_serves_any_length_and_batch(tune, library, config, problem):
    longest = 50000 if real_gpu() else 900
    ranges = dict(length=f"90..{longest}", batch="1..2")
    result = tune.try_random_candidates("conv1d", f"family={config}", TRIALS, **ranges, **problem)
    if "up" not in problem and "groups" not in problem:
        assert result["vendor"]["name"] == "cuFFT"
    for batch, length in [(1, 90), (2, 131), (2, longest)]:
        check_convolution(library, batch=batch, length=length, **problem)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("size=256,outer=16,inner=1", DEPTHWISE | dict(taps=33, dilation=64, pad_left=900, bias=1)),
        ("size=256,outer=4,inner=4", COMPLEX | dict(taps=65, dilation=40, stride=2, flip=1)),
    ],
)
def test_a_transform_of_several_launches(tune, library, config, problem):
    config, problem = f"family=overlap_save_long,{config}", problem | dict(length=7001)
    tune.try_random_candidates("conv1d", config, TRIALS, **problem)
    check_convolution(library, **problem)


def random_long_filter(seed):
    draw, most = random.Random(f"long {seed}"), 8000 if real_gpu() else 100
    taps = draw.randrange(most // 2, most)
    dilation = draw.choice([1, 1, 3, 16]) * (2048 // taps + 1)
    span = (taps - 1) * dilation + 1
    left, right = draw.choice([(span - 1, 0), (span // 2, span // 2), (span - 1, 9), (0, 0)])
    return dict(
        batch=draw.randint(1, 2),
        length=max(1, span - left - right) + draw.randrange(2 * most),
        taps=taps,
        dilation=dilation,
        stride=draw.choice([1, 1, 2]),
        pad_left=left,
        pad_right=right,
        flip=draw.randint(0, 1),
    )


@pytest.mark.parametrize(("group", "seeds"), random_problems(1), ids=str)
def test_random_long_filters_are_scipys(tune, library, group, seeds):
    signal = pytest.importorskip("scipy.signal")
    problems = [random_long_filter(seed) for seed in seeds]
    tune.try_table("conv1d", problems, 1, group, "plain", "family=overlap_save_long")
    for p in problems:
        generator = np.random.default_rng(p["length"])
        x = generator.standard_normal((p["batch"], 1, p["length"]), np.float32)
        w = generator.standard_normal((1, 1, p["taps"]), np.float32)
        spread = np.zeros((1, 1, (p["taps"] - 1) * p["dilation"] + 1))
        spread[..., :: p["dilation"]] = w if p["flip"] else w[..., ::-1]
        padded = np.pad(x.astype(float), [(0, 0), (0, 0), (p["pad_left"], p["pad_right"])])
        expected = signal.fftconvolve(padded, spread, "valid", axes=2)[..., :: p["stride"]]
        error = convolve(library, x, w, **p)[1] - expected
        assert abs(error).max() < 1e-5 * np.sqrt(p["taps"]), p


def test_a_long_filter_is_checked_by_an_fft_and_timed_beside_one(tune, library):
    problem = dict(batch=2, length=2100, taps=2048, pad_left=9, bias=1)
    result = tune.try_random_candidates("conv1d", "family=fir,chunk=8", 1, **problem)
    assert "plain" not in result.get("note", "")
    assert result["vendor"]["name"] in ("cuFFT", "cuDNN")
    check_convolution(library, **problem)


@pytest.mark.gpu
def test_a_million_taps(tune, library):
    problem = dict(length=300_000, taps=1_000_000, pad_left=999_999, flip=1)
    tune.try_random_candidates("conv1d", "family=overlap_save_long", 3, **problem)
    x, w = (np.random.default_rng(n).uniform(-1, 1, (1, 1, n)) for n in (300_000, 1_000_000))
    expected = np.fft.irfft(np.fft.rfft(x, 1 << 21) * np.fft.rfft(w, 1 << 21))[..., :300_000]
    error = convolve(library, x, w, **problem)[1] - expected
    assert np.linalg.norm(error) < 2e-6 * np.linalg.norm(expected)


def test_resampling_carries_an_infinity_only_as_far_as_its_taps(tune, library):
    problem = dict(length=100, taps=4, up=2, fft=0)
    tune.try_random_candidates("conv1d", "family=resample,run=8", 1, **problem)
    x, expected = np.ones((1, 1, 100)), np.full(196, 2.0)
    x[0, 0, 50], expected[97:101] = np.inf, np.inf
    assert convolve(library, x, np.ones((1, 1, 4)), **problem)[1].ravel().tolist() == list(expected)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (COMPLEX | dict(cin=2), "dtype=c64 needs one input channel in each group"),
        (COMPLEX | dict(bias=1), "dtype=c64 takes no bias, activation or residual"),
        (COMPLEX | dict(transposed=1), "dtype=c64 is for the forward pass of a plain layer"),
        (dict(up=2, direction="input_grad"), "up is for the forward pass of a plain layer"),
        (dict(dtype="f16", w_dtype="f32"), "w_dtype=f32 needs dtype=c64"),
        (dict(up=2, taps=100), "the filter spans 100 samples, but the padded signal has only 99"),
        (dict(up=65536, length=10**6), "a channel may have 2000000000 outputs at most"),
    ],
)
def test_a_bad_problem_names_its_cause(offline, fields, message):
    assert message in offline.refusal("conv1d", *flags(**dict(length=50, taps=3) | fields))


@pytest.mark.parametrize("kind", ["torch", "cupy"])
def test_upfirdn_and_resample_poly_are_scipys(package, learn, torch, cupy, kind):
    signal, generator = pytest.importorskip("scipy.signal"), np.random.default_rng(0)
    real, imaginary = generator.standard_normal((2, 3, 50), np.float32)
    h, upload = generator.standard_normal(8), torch.tensor if kind == "torch" else cupy.asarray
    cases = [
        ("upfirdn", lambda x: (h, x, 3, 2), real),
        ("upfirdn", lambda x: (list(h[:2] * 1j), x, 5, 1, 0), real),
        ("upfirdn", lambda x: (h, x, 1, 4), real + 1j * imaginary),
        ("resample_poly", lambda x: (x, 16, 44, -1), real),
        ("resample_poly", lambda x: (x, 3, 1, 0, h), real[0]),
        ("resample_poly", lambda x: (x, 1, 2, 1, "hann"), real),
        ("resample_poly", lambda x: (x, 2, 2), real),
    ]

    def check():
        for name, arguments, x in cases:
            got = getattr(package, name)(*arguments(upload(x)))
            expected = getattr(signal, name)(*arguments(x.astype(np.result_type(x, np.float64))))
            np.testing.assert_allclose(np.array(got.tolist()), expected, atol=1e-5, strict=True)

    learn(check)
    check()
    assert package.counts == {"tuned": 6}
    with pytest.raises(ValueError, match="up and down must be whole numbers"):
        package.resample_poly(upload(real), 1.5, 2)


def test_a_stream_filtered_in_blocks_is_the_whole_signal_filtered(package, torch):
    filtered = runpy.run_path(str(ROOT / "runtime/examples/stream_filter.py"))["filtered"]
    signal, taps = torch.randn(500), torch.randn(21)
    package.tune("conv1d", length="21..320", taps=21, max_trials=1)
    pieces = torch.cat(list(filtered(signal.split([300, 1, 7, 192]), taps)))
    expected = np.convolve(signal.tolist(), taps.tolist())[:500]
    np.testing.assert_allclose(pieces.tolist(), expected, atol=1e-4)
    assert package.counts == {"tuned": 4}
