"""The STFT families, through the tuner's own checks and then tune_stft against an oracle."""

import ctypes
import random
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest

from command import BUILD, ROOT, flags, real_gpu
from library import BAD_ARGUMENT, MISS, OK
from stft_oracle import WINDOWS, bins_from_numpy, exact_bins, named_window, triangular_bank

OUTPUTS = ["complex", "magnitude", "power", "mel", "log_mel"]
CHOICES = {
    "mel_of": OUTPUTS,
    "output": OUTPUTS,
    "out_dtype": ["f32", "f16"],
    "layout": ["frame_major", "frequency_major"],
    "pad_mode": ["reflect", "zeros"],
    "window": WINDOWS,
}
DEFAULTS = dict(
    batch=1, center=1, onesided=1, scale=1, log_base=10, clamp=1e-10, mels=0, mel_of="power"
)
DEFAULTS |= {name: values[0] for name, values in CHOICES.items() if name != "mel_of"}


class StftArgs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("batch", c_int64),
        *((name, c_int) for name in ("center", "onesided")),
        *((name, c_double) for name in ("scale", "log_base", "clamp")),
        *((name, c_int) for name in CHOICES),
        *((name, c_int64) for name in ("length", "nfft", "hop", "win", "mels")),
        *(
            (name, c_void_p)
            for name in ("signal", "custom_window", "mel_bands", "mel_weights", "out")
        ),
        ("workspace", c_size_t * 3),
    )


def to_args(settings):
    values = {
        name: CHOICES[name].index(value) if name in CHOICES else value
        for name, value in settings.items()
    }
    return StftArgs(ctypes.sizeof(StftArgs), **values)


def packed(library, bank):
    bands, weights = np.empty(2 * len(bank), np.int32), np.empty_like(bank)
    pointers = [c_void_p(each.ctypes.data) for each in (bank, bands, weights)]
    assert library.c.tune_pack_mel_bank(pointers[0], *bank.shape, *pointers[1:]) == OK
    return library.upload(bands).address, library.upload(weights).address


def launch(library, settings, signal, window, bank):
    """Returns batch x frames x row, whatever the layout."""
    args, frames, row = to_args(settings), c_int64(), c_int64()
    args.signal = library.upload(signal, offset=4 * (settings["hop"] % 2)).address
    if settings["window"] == "custom":
        args.custom_window = library.upload(window).address
    if settings["mels"]:
        args.mel_bands, args.mel_weights = packed(library, bank)
    assert library.c.tune_stft_shape(byref(args), byref(frames), byref(row)) == OK, library.message
    turned = settings["layout"] == "frequency_major"
    shape = (
        len(signal),
        *(frames.value, row.value)[:: -1 if turned else 1],
        1 + (settings["output"] == "complex"),
    )
    out = library.upload(
        np.full(shape, np.nan, np.float32 if settings["out_dtype"] == "f32" else np.float16)
    )
    args.out = out.address
    assert library.c.tune_stft(library.db, byref(args), None) == OK, library.message
    got = out.read().astype(np.float64) @ np.array([1, 1j][: shape[-1]])
    return got.swapaxes(1, 2) if turned else got


def is_smooth(n):
    return 210**14 % n == 0


def check_transform(library, **settings):
    """Returns the worst frame's relative error."""
    settings = DEFAULTS | {"win": settings["nfft"]} | settings
    generator = np.random.default_rng(settings["length"])
    signal = generator.standard_normal((settings["batch"], settings["length"]), np.float32)
    window = named_window(settings["window"], settings["win"]).astype(np.float32)
    if settings["window"] == "custom":
        window = generator.random(settings["win"], np.float32) + 0.1
    bank = triangular_bank(max(settings["mels"], 1), settings["nfft"] // 2 + 1)
    got, wanted = (
        launch(library, settings, signal, window, bank),
        settings["scale"] * exact_bins(signal, window, settings),
    )
    if settings["output"] != "complex":
        wanted = abs(wanted) ** (
            1 if "magnitude" in (settings["output"], settings["mel_of"]) else 2
        )
    if settings["mels"]:
        wanted = wanted @ bank.T
    rounding = 2**-11 if settings["out_dtype"] == "f16" else 0
    assert got.shape == wanted.shape
    if settings["output"] == "log_mel":
        logarithms = np.log(np.maximum(wanted, settings["clamp"])) / np.log(settings["log_base"])
        np.testing.assert_allclose(got, logarithms, rtol=rounding, atol=1e-4)
        return 0
    errors, norms = np.linalg.norm(got - wanted, axis=2), np.linalg.norm(wanted, axis=2)
    subnormal = 2**-25 * np.sqrt(2 * got.shape[2]) if rounding else 0
    assert (
        errors <= ((1e-6 if is_smooth(settings["nfft"]) else 3e-6) + rounding) * norms + subnormal
    ).all()
    return (errors / np.maximum(norms, 1e-300)).max()


def random_settings(seed):
    draw, largest = random.Random(seed), 16384 if real_gpu() else 500
    nfft = round(16 * (largest / 16) ** draw.random())
    while seed % 4 and not is_smooth(nfft):
        nfft += 1
    win, output = draw.choice([nfft, draw.randint(2, nfft)]), draw.choice(OUTPUTS + 3 * ["complex"])
    hop, center = draw.randint(nfft // 8, nfft + 9), draw.randint(0, 1)
    settings = {name: draw.choice(values) for name, values in CHOICES.items()}
    settings |= dict(
        batch=draw.randint(1, 3), nfft=nfft, win=win, hop=hop, center=center, output=output
    )
    settings |= dict(
        length=draw.randint(nfft // 2 + 1 if center else nfft, nfft + 12 * hop), scale=win**-0.5
    )
    settings |= dict(
        out_dtype=draw.choice(["f32"] * 3 + ["f16"]), log_base=draw.choice([2, 10]), clamp=0.01
    )
    if "mel" in output:
        return settings | dict(
            onesided=1, mels=draw.randint(8, 130), mel_of=draw.choice(OUTPUTS[1:3])
        )
    return settings | dict(onesided=draw.randint(0, 1), mels=0, mel_of="power")


@pytest.mark.parametrize("group", range(8))
def test_random_settings_with_random_candidates(tune, library, group):
    count = 25 if real_gpu() else 3
    rows = [random_settings(seed) for seed in range(group * count, (group + 1) * count)]
    tune.try_table("stft", rows, 1)
    errors = [check_transform(library, **row) for row in rows]
    print(
        "worst f32 frame:",
        max(e * (row["out_dtype"] == "f32") for e, row in zip(errors, rows, strict=True)),
    )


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
    bins = bins_from_numpy(np.arange(1.0, 9)[None], named_window("hann", 4), 4, 2, 1, "reflect", 1)
    np.testing.assert_allclose(bins[0, :, 0], [3, 6, 10, 14, 14])


@pytest.mark.parametrize("layout", CHOICES["layout"])
@pytest.mark.parametrize("nfft", [40, 44])
def test_one_winner_serves_clips_of_any_length_and_any_window(tune, library, layout, nfft):
    settings = dict(nfft=nfft, hop=16, layout=layout)
    (result,) = tune.try_table("stft", [settings | dict(length="23..700", batch="1..4")], 1)
    assert 0 < result["fft_only_us"] < 2 * result["vendor"]["time_us"]
    for length, batch, window in zip(
        [23, 64, 333, 699, 700], [4, 1, 3, 2, 4], WINDOWS, strict=True
    ):
        check_transform(library, **settings, length=length, batch=batch, window=window)
    assert library.find(f"stft length=701 nfft={nfft} hop=16 layout={layout}")[0] == MISS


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


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100", "sm_120"])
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


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a"])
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
