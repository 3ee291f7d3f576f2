"""The inverse STFT and the gradients of both transforms, against PyTorch in f64."""

import random
from ctypes import byref, c_uint64

import numpy as np
import pytest
from ops.stft import (
    DEFAULTS,
    check_transform,
    launch,
    named_window,
    other_direction,
    spectrum_shape,
    to_args,
)

from command import flags, real_gpu
from library import BAD_ARGUMENT, OK, cuda

TRIALS = 6 if real_gpu() else 2
INVERSE, GRADIENT = dict(direction="inverse"), dict(direction="input_grad")


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("frames=4", INVERSE | dict(nfft=64, hop=16, mask="complex")),
        ("frames=16", INVERSE | dict(nfft=16, hop=4, extra_frames=-1, window="hamming")),
        ("lanes=frames", INVERSE | dict(nfft=40, hop=15, layout="frequency_major", mask="real")),
        ("waves=8", INVERSE | dict(nfft=45, win=30, hop=7, onesided=0, out_dtype="f16")),
        ("exchange=shared", INVERSE | dict(nfft=22, hop=6, extra_frames=2)),
        ("frames=2", GRADIENT | dict(nfft=64, win=24, hop=6)),
        ("frames=8", GRADIENT | dict(nfft=32, hop=50, onesided=0, center=0)),
        ("frames=1,exchange=workspace", GRADIENT | dict(nfft=23, hop=5, onesided=0)),
        ("frames=4", dict(direction="inverse_grad", nfft=64, hop=16, onesided=0, extra_frames=1)),
        ("frames=4", dict(direction="inverse_grad", nfft=26, hop=13, center=0, window="hamming")),
    ],
)
def test_one_winner_serves_any_length_and_batch(tune, library, config, problem):
    longest = 40000 if real_gpu() else 700
    ranges = dict(length=f"33..{longest}", batch="1..3")
    result = tune.try_random_candidates("stft", config, TRIALS, **ranges, **problem)
    assert "cuFFT" in result["vendor"]["name"]
    for batch, length in [(1, 33), (3, 234), (2, longest)]:
        check_transform(library, batch=batch, length=length, **problem)


@pytest.mark.parametrize(("nfft", "hop"), [(16, 4), (400, 160), (512, 256), (105, 50)])
def test_a_round_trip_gives_the_signal_back(tune, library, nfft, hop):
    problem = dict(length=4 * nfft + 3, nfft=nfft, hop=hop)
    for direction in ("forward", "inverse"):
        tune.try_random_candidates("stft", "", 1, **problem, direction=direction)
    p = DEFAULTS | problem | dict(win=nfft, scale=0.3)
    signal = np.random.default_rng(nfft).standard_normal((1, p["length"]), np.float32)
    back = launch(library, p | INVERSE, {"spectrum": launch(library, p, {"signal": signal})})
    assert np.linalg.norm(back - signal) < 1e-6 * np.linalg.norm(signal)


def test_a_window_is_refused_exactly_where_pytorch_refuses_it(tune, library):
    shapes = [(16, 16, 4, 1), (16, 16, 16, 1), (16, 12, 5, 0), (18, 9, 3, 1), (16, 16, 3, 0)]
    names, refusals = ("nfft", "win", "hop", "center"), []
    rows = [
        INVERSE | dict(zip(names, shape, strict=True)) | dict(length="18..60", extra_frames=extra)
        for shape, extra in zip(shapes, [-3, 0, 0, 1, 0], strict=True)
    ]
    tune.try_table("stft", rows, 1)
    for seed in range(120):
        draw = random.Random(seed)
        p = DEFAULTS | rows[seed % len(rows)] | dict(length=draw.randint(18, 60))
        p["window"] = draw.choice(["hann", "rectangular", "custom", "custom"])
        window = named_window(p["window"], p["win"]).astype(np.float32)
        if p["window"] == "custom":
            window *= [draw.random() < 0.8 for _ in window]
        inputs = dict(window=window, spectrum=np.ones(spectrum_shape(p), complex))
        try:
            other_direction(p, **inputs)
            refusals.append(False)
        except RuntimeError as error:
            refusals.append("window overlap add min" in str(error))
        launch(library, p, inputs, BAD_ARGUMENT if refusals[-1] else OK)
        assert not refusals[-1] or "the window's overlaps sum to zero at sample" in library.message
    assert 30 < sum(refusals) < 90


def test_a_known_window_is_not_read_again_unless_it_fails(tune, library):
    problem = INVERSE | dict(length=32, nfft=16, hop=4)
    tune.try_random_candidates("stft", "", 1, **problem)
    args = to_args(DEFAULTS | problem | dict(window="custom"))
    window, zeros, ones = (library.upload(np.full(16, value, np.float32)) for value in (0, 0, 1))
    args.spectrum = library.upload(np.zeros((9, 9, 2), np.float32)).address
    args.out, args.custom_window = library.upload(np.zeros(32, np.float32)).address, window.address

    def status_with(values):
        cuda("cuMemcpyDtoDAsync_v2", *map(c_uint64, (window.address, values.address, 64, 0)))
        return library.c.tune_stft(library.db, byref(args), None)

    assert list(map(status_with, (zeros, ones, zeros))) == [BAD_ARGUMENT, OK, OK]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (INVERSE | dict(output="power"), "direction=inverse needs output=complex"),
        (INVERSE | dict(win=8, hop=9), "an inverse needs windows that touch"),
        (INVERSE | dict(extra_frames=-17), "extra_frames leaves none of the 17 frames"),
        (INVERSE | dict(scale=0), "an inverse cannot undo scale=0"),
        (GRADIENT | dict(mask="real"), "a mask needs direction=inverse"),
        (dict(extra_frames=1), "extra_frames needs direction=inverse or inverse_grad"),
        (dict(direction="weight_grad"), "direction must be one of forward, inverse, input_grad"),
    ],
)
def test_a_bad_problem_names_its_cause(offline, fields, message):
    assert message in offline.refusal("stft", *flags(**dict(length=64, nfft=16) | fields))


def test_frames_beyond_the_signal_are_zero_and_pass(tune):
    problem = dict(length=40, nfft=21, hop=16, direction="inverse_grad", extra_frames=3)
    assert tune.try_random_candidates("stft", "", 1, **problem)["rel_error"] < 1e-6
