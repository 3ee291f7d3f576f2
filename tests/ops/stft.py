"""The STFT, its inverse and their gradients in f64 by PyTorch, and through tune_stft."""

import ctypes
import importlib
import random
import warnings
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from command import real_gpu
from library import OK

WINDOWS = ["hann", "hamming", "blackman", "rectangular", "custom"]


def named_window(name, count):
    makers = {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}
    return makers[name](count + 1)[:-1] if name in makers and count > 1 else np.ones(count)


def framing_of(p, window):
    torch = importlib.import_module("torch")
    return (
        p["nfft"],
        p["hop"],
        len(window),
        torch.tensor(window, dtype=torch.float64),
        bool(p["center"]),
    )


def forward(p, signal, window):
    """From a tensor to batch x frames x bins."""
    mode = "reflect" if p["pad_mode"] == "reflect" else "constant"
    return signal.stft(*framing_of(p, window), mode, False, bool(p["onesided"]), True).mT


def inverse(p, spectrum, window):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it pads a signal beyond the frames
        return spectrum.mT.istft(*framing_of(p, window), False, bool(p["onesided"]), p["length"])


def exact_bins(signal, window, settings):
    torch = importlib.import_module("torch")
    return forward(settings, torch.tensor(signal, dtype=torch.float64), window).numpy()


def spectrum_shape(p):
    frames = 1 + (p["length"] + p["nfft"] // 2 * 2 * p["center"] - p["nfft"]) // p["hop"]
    return (
        p["batch"],
        frames + p["extra_frames"],
        p["nfft"] // 2 + 1 if p["onesided"] else p["nfft"],
    )


def other_direction(p, window, signal=None, spectrum=None, mask=1):
    torch = importlib.import_module("torch")
    given = torch.tensor(spectrum * mask if signal is None else signal.astype(np.float64))
    if p["direction"] == "inverse":
        return inverse(p, given, window).numpy() / p["scale"]
    if p["direction"] == "input_grad":
        varied = torch.zeros(p["batch"], p["length"], dtype=torch.float64, requires_grad=True)
        result = forward(p, varied, window) * p["scale"]
    else:
        varied = torch.zeros(spectrum_shape(p), dtype=torch.complex128, requires_grad=True)
        result = inverse(p, varied, window) / p["scale"]
    return torch.autograd.grad(result, varied, given)[0].resolve_conj().numpy()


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
KINDS = ["forward", "inverse", "input_grad", "inverse_grad"]  # of random problems
LATER_CHOICES = {
    "direction": ["forward", "input_grad", None, "inverse", "inverse_grad"],
    "mask": ["none", "real", "complex"],
}
DEFAULTS |= dict(direction="forward", mask="none", extra_frames=0)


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
        *((name, c_int) for name in LATER_CHOICES),
        *((name, c_void_p) for name in ("spectrum", "mask_values")),
        ("extra_frames", c_int64),
    )


def to_args(settings):
    choices = CHOICES | LATER_CHOICES
    values = {
        name: choices[name].index(value) if name in choices else value
        for name, value in settings.items()
    }
    return StftArgs(ctypes.sizeof(StftArgs), **values)


def packed(library, bank):
    bands, weights = np.empty(2 * len(bank), np.int32), np.empty_like(bank)
    pointers = [c_void_p(each.ctypes.data) for each in (bank, bands, weights)]
    assert library.c.tune_pack_mel_bank(pointers[0], *bank.shape, *pointers[1:]) == OK
    return bands.reshape(-1, 2), weights.reshape(bank.shape[::-1])


def writes_signal(p):
    return p["direction"] in ("inverse", "input_grad")


def stored(p, values, dtype):
    """Values of batch x frames x row, in the layout and with any imaginary parts."""
    values = values.swapaxes(1, 2) if p["layout"] == "frequency_major" else values
    parts = np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values
    return np.ascontiguousarray(parts, np.float32 if dtype == "f32" else np.float16)


def launch(library, settings, inputs, status=OK):
    """Returns a signal, or batch x frames x row whatever the layout."""
    args, frames, row = to_args(settings), c_int64(), c_int64()
    if writes_signal(settings):
        args.spectrum = library.upload(
            stored(settings, inputs["spectrum"], settings["out_dtype"])
        ).address
    else:
        args.signal = library.upload(inputs["signal"], offset=4 * (settings["hop"] % 2)).address
    if "mask" in inputs:
        args.mask_values = library.upload(stored(settings, inputs["mask"], "f32")).address
    if settings["window"] == "custom":
        args.custom_window = library.upload(inputs["window"]).address
    if settings["mels"]:
        args.mel_bands = library.upload(inputs["mel_bands"]).address
        args.mel_weights = library.upload(inputs["mel_weights"]).address
    assert library.c.tune_stft_shape(byref(args), byref(frames), byref(row)) == OK, library.message
    is_complex = settings["output"] == "complex"
    blank = np.full(
        (settings["batch"], frames.value, row.value),
        complex(np.nan, np.nan) if is_complex else np.nan,
    )
    blank = stored(settings, blank, settings["out_dtype"])
    if writes_signal(settings):
        blank = np.full((settings["batch"], settings["length"]), np.nan, np.float32)
    out = library.upload(blank, offset=4 * (settings["hop"] % 4 // 2) * writes_signal(settings))
    args.out = out.address
    assert library.c.tune_stft(library.db, byref(args), None) == status, library.message
    got = out.read().astype(np.float64)
    if writes_signal(settings):
        return got
    got = got @ np.array([1, 1j]) if is_complex else got
    return got.swapaxes(1, 2) if settings["layout"] == "frequency_major" else got


def is_smooth(n):
    return 210**14 % n == 0


def choose_inputs(p, library, generator):
    inputs = {"signal": generator.standard_normal((p["batch"], p["length"]), np.float32)}
    if writes_signal(p):
        spectrum, mask = generator.integers(-999, 999, (2, *spectrum_shape(p), 2)) @ [1, 1j] / 512
        masks = {"none": {}, "real": {"mask": mask.real}, "complex": {"mask": mask}}
        inputs = {"spectrum": spectrum} | masks[p["mask"]]
    inputs["window"] = named_window(p["window"], p["win"]).astype(np.float32)
    if p["window"] == "custom":
        inputs["window"] = generator.random(p["win"], np.float32) + 0.1
    if p["mels"]:
        bank = triangular_bank(p["mels"], p["nfft"] // 2 + 1)
        inputs["mel_bands"], inputs["mel_weights"] = packed(library, bank)
    return inputs


def oracle(p, window, signal=None, **others):
    """A bank is the one that `choose_inputs` makes."""
    if p["direction"] != "forward":
        return {"out": other_direction(p, window, signal, **others)}
    out = p["scale"] * exact_bins(signal, window, p)
    if p["output"] != "complex":
        out = abs(out) ** (1 if "magnitude" in (p["output"], p["mel_of"]) else 2)
    if others:
        out = out @ triangular_bank(p["mels"], p["nfft"] // 2 + 1).T
    if p["output"] == "log_mel":
        out = np.log(np.maximum(out, p["clamp"])) / np.log(p["log_base"])
    return {"out": out}


def assert_close(p, got, expected):
    rounding = 2**-11 if p["out_dtype"] == "f16" and not writes_signal(p) else 0
    assert got.shape == expected.shape
    if writes_signal(p):
        got, expected = got[:, None], expected[:, None]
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


def random_other_direction(seed, direction):
    """An inverse's window and length leave no sample without weight."""
    p, draw = random_problem(seed), random.Random(f"{direction} {seed}")
    p |= dict(direction=direction, output="complex", mels=0, mel_of="power")
    p["hop"] = draw.choice([p["hop"], max(1, p["win"] // draw.choice([2, 4, 7]))])
    p["length"] = min(p["length"], p["nfft"] + 40 * p["hop"])
    if direction == "input_grad":
        return p
    p["win"] = p["win"] if p["center"] else p["nfft"]
    p["hop"] = min(p["hop"], p["win"])
    p["window"] = draw.choice(["hamming", "rectangular", "custom"])
    p["extra_frames"] = draw.choice([0, -1, 3] if p["win"] == p["nfft"] else [2, 3])
    p["extra_frames"] += spectrum_shape(p)[1] == 0
    return p | ({"mask": draw.choice(LATER_CHOICES["mask"])} if direction == "inverse" else {})


def random_problem(seed, direction="forward"):
    if direction != "forward":
        return random_other_direction(seed, direction)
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
