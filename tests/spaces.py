"""The built-in families, and spaces that tests make from the fixtures."""

import json
import shutil

from command import FIXTURES

# Each built-in family, with a problem that it takes.
FAMILIES = [
    ("gemm", "simt", {}),
    ("gemm", "mma", {"dtype": "f16"}),
    ("gemm", "mma_repacked", {"dtype": "f64", "m": 1023, "n": 1023, "k": 1023}),
    ("gemm", "skinny", {"dtype": "bf16", "layout": "nt", "m": 8, "n": 4096, "k": 4096}),
    ("gemm", "wgmma", {"dtype": "bf16"}),
    ("gemm", "mma_f64", {}),
    ("gemm", "wgmma_shifted", {"dtype": "bf16", "align_a": 2}),
    ("gemm", "narrow_mma", {"dtype": "f16", "b_dtype": "i8", "m": 16, "n": 4096, "k": 4096}),
    ("gemm", "narrow_wgmma", {"dtype": "bf16", "b_dtype": "i4", "m": 64, "n": 4096, "k": 4096}),
    ("stft", "stockham", {}),
    ("stft", "bluestein", {"nfft": 101, "length": 100000}),
    ("stft", "stockham_inverse", {"direction": "inverse"}),
    ("stft", "bluestein_inverse", {"direction": "input_grad", "nfft": 101, "length": 100000}),
    ("conv1d", "fir", {}),
    ("conv1d", "overlap_save_long", {"length": 100000, "taps": 20000}),
    ("conv1d", "resample", {"length": 100000, "taps": 61, "up": 3, "stride": 2}),
    ("conv1d", "direct", {"length": 100000, "taps": 9, "dtype": "c64"}),
    ("conv1d", "overlap_save", {"length": 100000, "taps": 255}),
    *(
        ("conv1d", family, {"cin": 64, "cout": 64, "length": 4096, "taps": 3, **more})
        for family, more in [
            ("depthwise", {"groups": 64}),
            ("depthwise_nlc", {"groups": 64, "layout": "nlc"}),
            ("simt", {}),
            ("mma", {"dtype": "f16"}),
            ("wgmma", {"dtype": "f16"}),
            ("halo", {"dtype": "f16"}),
            ("toeplitz", {"groups": 64, "dtype": "f16", "taps": 9}),
            ("polyphase", {"groups": 64, "transposed": 1, "stride": 2}),
            ("bias", {"direction": "bias_grad", "layout": "nlc"}),
            ("weights_simt", {"direction": "weight_grad"}),
            ("weights_rows", {"direction": "weight_grad", "groups": 64}),
            ("weights_product", {"direction": "weight_grad", "dtype": "f16"}),
            ("weights_tma", {"direction": "weight_grad", "dtype": "f16"}),
            ("weights_wgmma", {"direction": "weight_grad", "dtype": "f16"}),
        ]
    ),
]


def from_fixture(tune, name, values, more=""):
    for suffix in (".lua", ".cu"):
        if not (tune.folder / (name + suffix)).exists():
            shutil.copy(FIXTURES / (name + suffix), tune.folder)
    listed = ", ".join(map(json.dumps, values))
    return tune.write("space.lua", f'return include("{name}.lua")({{ {listed} }}{more})')


def planted(tune, *faults):
    """The words that try a GEMM with each of these faults, in order."""
    space = from_fixture(tune, "planted", faults)
    return "gemm", "--space", space, "--strategy", "exhaustive", "--jobs", 1


def unruly(tune, *behaviours, prune=True):
    """The words that try a small kernel with each of these behaviours."""
    space = from_fixture(tune, "unruly", behaviours, "" if prune else ", false")
    return "kernel", "--space", space, "--cache", "warm"


def least_capability(config):
    """Of the GPUs on which tests run a built-in family. `config` starts with the family's name."""
    family = config.removeprefix("family=").split(",")[0]
    needs_hopper = "wgmma" in family or family in ("halo", "weights_product", "weights_tma")
    return 90 if needs_hopper or "producer=true" in config else 80
