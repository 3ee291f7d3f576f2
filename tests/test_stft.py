"""The STFT families, through the tuner's own checks and then tune_stft against an oracle."""

from ctypes import byref

import numpy as np
import pytest
from ops.stft import (
    CHOICES,
    DEFAULTS,
    WINDOWS,
    check_transform,
    exact_bins,
    is_smooth,
    named_window,
    to_args,
)

from command import BUILD, ROOT, flags, on_hopper_first
from library import BAD_ARGUMENT, MISS


@pytest.mark.parametrize(
    "nfft",
    [
        16,
        17,
        27,
        *(pytest.param(n, marks=pytest.mark.gpu) for n in (12005, 14406, 15625, 16381, 16384)),
    ],
)
def test_the_ends_of_the_span(tune, library, nfft):
    row = dict(length=3 * nfft, nfft=nfft, hop=nfft // 2)
    tune.try_table("stft", [row], 2)
    check_transform(library, **row)


def test_the_oracle_follows_the_conventions():
    bins = exact_bins(
        np.arange(1.0, 9)[None], named_window("hann", 4), DEFAULTS | dict(nfft=4, hop=2)
    )
    np.testing.assert_allclose(bins[0, :, 0], [3, 6, 10, 14, 14])


@pytest.mark.parametrize("layout", CHOICES["layout"])
@pytest.mark.parametrize("nfft", [40, 44])
def test_one_winner_serves_clips_of_any_length_and_any_window(tune, library, layout, nfft):
    settings = dict(nfft=nfft, hop=16, layout=layout)
    (result,) = tune.try_table("stft", [settings | dict(length="23..700", batch="1..4")], 1)
    assert min(result["fft_only_us"], result["vendor"]["time_us"]) > 0
    for length, batch, window in zip(
        [23, 64, 333, 699, 700], [4, 1, 3, 2, 4], WINDOWS, strict=True
    ):
        check_transform(library, **settings, length=length, batch=batch, window=window)
    assert library.find(f"stft length=701 nfft={nfft} hop=16 layout={layout}")[0] == MISS


@pytest.mark.parametrize(
    ("problem", "config"),
    [
        (dict(hop=16, output="log_mel", mels=20, clamp=0.01), "frames=32,mel_frames=16"),
        (dict(hop=10, output="mel", mels=9, pad_mode="zeros"), "frames=16,mel_frames=8"),
        (dict(hop=12, layout="frequency_major", center=0, win=31), "frames=16"),
        (dict(hop=40, onesided=0), "frames=3,store=pairs"),
    ],
)
def test_lanes_across_frames(tune, library, problem, config):
    problem |= dict(nfft=40, length=1301, batch=3)
    tune.try_random_candidates("stft", f"lanes=frames,{config}", 2, **problem)
    check_transform(library, **problem)


@pytest.mark.parametrize("store", ["registers", "pairs", "run"])
@pytest.mark.parametrize("passes", ["radix3=1", "radix3=2,radix4=1"])
def test_each_way_to_untangle(tune, library, store, passes):
    output = {
        "registers": dict(output="log_mel", mels=20, clamp=0.01),
        "pairs": dict(onesided=0),
        "run": {},
    }
    settings = dict(length=700, nfft=120, hop=33, **output[store])
    tune.run("stft", *flags(**settings, config=f"store={store},{passes}"), "--max-trials", 2)
    assert tune.query("SELECT detail FROM trials WHERE outcome NOT IN ('ok', 'pruned')") == []
    check_transform(library, **settings)


def test_bluestein_can_work_in_the_workspace(tune, library):
    settings = dict(length=900, nfft=53, hop=20, output="mel", mels=9)
    tune.run("stft", *flags(**settings, config="exchange=workspace"), "--max-trials", 2)
    check_transform(library, **settings)


@pytest.mark.gpu
def test_a_batch_beyond_the_grids_short_sides(tune, library):
    row = dict(batch=70000, length=20, nfft=16, hop=8)
    tune.try_table("stft", [row], 1)
    check_transform(library, **row)


@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        ("i < length ? abs(i)", "i < length ? max(i, 0)"),
        ("{z.x - z.y, 0}", "{1.001f * (z.x - z.y), 0}"),
    ],
)
def test_the_checker_notices_a_wrong_edge_and_one_slightly_wrong_bin(tune, fault, detail):
    for folder in ("spaces/stft", "templates/stft"):
        for path in (ROOT / folder).iterdir():
            tune.write(f"{folder}/{path.name}", path.read_text().replace(fault, detail))
    space = tune.write("spaces/stft.lua", (ROOT / "spaces/stft.lua").read_text())
    words = flags(space=space, length=500, nfft=64, config="store=pairs")
    done = tune.run("stft", *words, "--max-trials", 1, status=1)
    assert "frames of out are wrong" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--length 900 --nfft 64 --hop 0", "hop must be from 1"),
        ("--length 900 --nfft 64 --win 65", "the window (win=65) is longer than nfft=64"),
        ("--length 63..99 --nfft 64 --center 0", "(length=63) is shorter than one frame"),
        ("--length 32 --nfft 64", "too short to reflect 32 samples"),
        ("--length 900 --nfft 8", "nfft must be from 16 to 16384"),
        ("--length 900 --nfft 64..128", "nfft cannot be a range"),
        ("--output mel", "output=mel needs mels"),
        ("--mels 80", "need output=mel"),
        ("--output mel --mels 80 --onesided 0", "needs onesided=1"),
        ("--log-base 1", "log_base must be positive, and not 1"),
        ("--length 2000000000 --nfft 16 --batch 9", "more than 2000000000 frames"),
    ],
)
def test_bad_settings_name_the_cause(offline, words, message):
    assert message in offline.refusal("stft", *words.split())


def test_the_library_names_the_cause_too(library):
    args = to_args(DEFAULTS | dict(length=900, nfft=64, hop=0))
    assert library.c.tune_stft(library.db, byref(args), None) == BAD_ARGUMENT
    assert "hop must be from 1" in library.message


def test_the_streaming_example(tune):
    tune.run("stft", *flags(length="256..262144", nfft=256, hop=4000, center=0), "--max-trials", 1)
    done = tune.run(4000, 256, 600000, program=BUILD / "examples" / "stft_stream")
    assert "length=600000 frames=150" in done.stdout


@pytest.mark.parametrize(
    "arch", on_hopper_first(["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100", "sm_120"])
)
def test_both_families_compile(offline, arch):
    offline.write(
        "shapes.csv", "nfft,output,mels,out_dtype\n400,log_mel,80,f16\n16384,,,\n1009,power,,"
    )
    rows = offline.rows(
        "stft",
        *flags(shapes="shapes.csv", length="9000..99000", arch=arch),
        "--dry-run",
        "--max-trials",
        1,
    )
    assert [row["trials"]["ok"] for row in rows] == [1, 1, 1]


@pytest.mark.parametrize("arch", on_hopper_first(["sm_75", "sm_90a"]))
def test_every_size_has_candidates(offline, arch):
    sizes = [n for n in range(16, 16385) if is_smooth(n) or n % 997 == 0]
    if arch != "sm_90a":  # where less shared memory leaves fewer plans
        sizes = sizes[::-4]
    first = {}
    for nfft in sizes:
        with offline.start(
            "space", "stft", "--list", *flags(nfft=nfft, length=99000, arch=arch)
        ) as listing:
            first[nfft] = listing.stdout.readline().split(",")[0]
            listing.kill()
    assert [n for n in sizes if not first[n].startswith("family=")] == []
    fast = {n for n in sizes if first[n] == "family=stockham"}
    assert arch != "sm_90a" or fast == set(filter(is_smooth, sizes))
