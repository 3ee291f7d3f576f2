"""The STFT in f64, by PyTorch or else by NumPy, and through tune_stft."""

import ctypes
import random
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from command import real_gpu
from library import OK

WINDOWS = ["hann", "hamming", "blackman", "rectangular", "custom"]


def named_window(name, count):
    makers = {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}
    return makers[name](count + 1)[:-1] if name in makers and count > 1 else np.ones(count)


def bins_from_numpy(signal, window, nfft, hop, center, pad_mode, onesided):
    pad = center * (nfft // 2)
    padded = np.pad(
        signal, [(0, 0), (pad, pad)], "reflect" if pad_mode == "reflect" else "constant"
    )
    before = (nfft - len(window)) // 2
    frames = np.lib.stride_tricks.sliding_window_view(padded, nfft, axis=1)[:, ::hop]
    frames = frames * np.pad(window, (before, nfft - len(window) - before))
    return np.fft.rfft(frames) if onesided else np.fft.fft(frames)


def bins_from_torch(signal, window, nfft, hop, center, pad_mode, onesided):
    import torch

    mode = "reflect" if pad_mode == "reflect" else "constant"
    arguments = (nfft, hop, len(window), torch.from_numpy(window), bool(center), mode)
    bins = torch.stft(
        torch.from_numpy(signal), *arguments, onesided=bool(onesided), return_complex=True
    )
    return bins.numpy().swapaxes(1, 2)


def exact_bins(signal, window, settings):
    """Batch x frames x bins."""
    names = ("nfft", "hop", "center", "pad_mode", "onesided")
    arguments = (signal.astype(np.float64), window.astype(np.float64), *map(settings.get, names))
    try:
        return bins_from_torch(*arguments)
    except ImportError:
        return bins_from_numpy(*arguments)


def triangular_bank(mels, bins):
    edges = np.geomspace(1, bins, mels + 2) - 1
    rising, falling = (
        (np.arange(bins) - edges[:-2, None]) / np.diff(edges)[:-1, None],
        (edges[2:, None] - np.arange(bins)) / np.diff(edges)[1:, None],
    )
    return np.maximum(0, np.minimum(rising, falling)).astype(np.float32)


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
    return bands.reshape(-1, 2), weights.reshape(bank.shape[::-1])


def launch(library, settings, inputs):
    """Returns batch x frames x row, whatever the layout."""
    args, frames, row = to_args(settings), c_int64(), c_int64()
    args.signal = library.upload(inputs["signal"], offset=4 * (settings["hop"] % 2)).address
    if settings["window"] == "custom":
        args.custom_window = library.upload(inputs["window"]).address
    if settings["mels"]:
        args.mel_bands = library.upload(inputs["mel_bands"]).address
        args.mel_weights = library.upload(inputs["mel_weights"]).address
    assert library.c.tune_stft_shape(byref(args), byref(frames), byref(row)) == OK, library.message
    turned = settings["layout"] == "frequency_major"
    shape = (
        settings["batch"],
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


def choose_inputs(p, library, generator):
    inputs = {"signal": generator.standard_normal((p["batch"], p["length"]), np.float32)}
    inputs["window"] = named_window(p["window"], p["win"]).astype(np.float32)
    if p["window"] == "custom":
        inputs["window"] = generator.random(p["win"], np.float32) + 0.1
    if p["mels"]:
        bank = triangular_bank(p["mels"], p["nfft"] // 2 + 1)
        inputs["mel_bands"], inputs["mel_weights"] = packed(library, bank)
    return inputs


def oracle(p, signal, window, **packed_bank):
    """A bank is the one that `choose_inputs` makes."""
    out = p["scale"] * exact_bins(signal, window, p)
    if p["output"] != "complex":
        out = abs(out) ** (1 if "magnitude" in (p["output"], p["mel_of"]) else 2)
    if packed_bank:
        out = out @ triangular_bank(p["mels"], p["nfft"] // 2 + 1).T
    if p["output"] == "log_mel":
        out = np.log(np.maximum(out, p["clamp"])) / np.log(p["log_base"])
    return {"out": out}


def assert_close(p, got, expected):
    rounding = 2**-11 if p["out_dtype"] == "f16" else 0
    assert got.shape == expected.shape
    if p["output"] == "log_mel":
        np.testing.assert_allclose(got, expected, rtol=rounding, atol=1e-4)
        return
    errors, norms = np.linalg.norm(got - expected, axis=2), np.linalg.norm(expected, axis=2)
    subnormal = 2**-25 * np.sqrt(2 * got.shape[2]) if rounding else 0
    bound = 1e-6 if is_smooth(p["nfft"]) else 3e-6
    assert (errors <= (bound + rounding) * norms + subnormal).all()


def check_transform(library, **settings):
    p = DEFAULTS | {"win": settings["nfft"]} | settings
    inputs = choose_inputs(p, library, np.random.default_rng(p["length"]))
    assert_close(p, launch(library, p, inputs), oracle(p, **inputs)["out"])


def random_problem(seed):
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


check_typed_call = check_transform
