"""Each family under compute-sanitizer, which sees what results cannot: harmless races and reads."""

import shutil

import pytest

from command import flags
from spaces import least_capability

SQUARE = dict(m=136, n=168, k=400)
ODD = dict(m=67, n=75, k=131, bias=1, residual=1, beta=0.5)
SIGNAL = dict(batch=2, length=701, taps=19, pad="7,2", bias=1)
DEPTHWISE = SIGNAL | dict(cin=24, cout=24, groups=24, dtype="f16")
DENSE = SIGNAL | dict(cin=72, cout=40, taps=3, stride=2)
FRAMED = dict(batch=2, length=3001, nfft=80, hop=32)
LAYER = dict(m=75, n=128, k=384, dtype="bf16", layout="nt", bias=1)
CASES = [
    ("gemm", "family=narrow_mma,warps_k=2", LAYER | dict(b_dtype="i4", n=75, experts=5)),
    ("gemm", "family=narrow_mma", LAYER | dict(b_dtype="e2m1", scale_group=32, gate=1)),
    ("gemm", "family=narrow_wgmma", LAYER | dict(b_dtype="i8", n=75, experts=5, gate=1)),
    ("gemm", "family=narrow_wgmma,split_k=2,combine=cluster", LAYER | dict(b_dtype="i4")),
    ("gemm", "family=wgmma", LAYER | dict(dtype="e4m3", scales="block", experts=5, gate=1)),
    ("gemm", "family=skinny", LAYER | dict(m=20, experts=5, gate=1)),
    ("gemm", "family=mma", ODD | dict(dtype="c128", layout="hn")),
    ("gemm", "family=simt", ODD | dict(dtype="c64", layout="nh")),
    ("gemm", "family=simt,block_z=2,split_k=2", ODD),
    ("gemm", "family=simt,stream_k=1", SQUARE),
    ("gemm", "family=mma", ODD | dict(dtype="f16")),
    ("gemm", "family=mma,stream_k=1", SQUARE | dict(dtype="f64")),
    ("gemm", "family=mma_f64,warps_k=2,staggered=true", ODD),
    ("gemm", "family=mma_f64,producer=true,split_k=1,tile_k=16,stages=2", ODD),
    (
        "gemm",
        "family=wgmma,tile_m=64,consumers=1,stages=4",
        LAYER | dict(k=896, dtype="e4m3", scales="block"),
    ),
    ("gemm", "family=wgmma,tile_n=48", LAYER | dict(m=76, dtype="e4m3", scales="block")),
    ("gemm", "family=wgmma_shifted", ODD | dict(dtype="bf16")),
    ("stft", "lanes=frames", dict(length=3000, nfft=80, hop=32, layout="frequency_major")),
    ("stft", "family=stockham_inverse", FRAMED | dict(direction="inverse", mask="real")),
    ("stft", "family=stockham_inverse", FRAMED | dict(direction="input_grad", hop=7, win=50)),
    ("stft", "family=bluestein_inverse", FRAMED | dict(direction="input_grad", nfft=83)),
    ("stft", "family=stockham", FRAMED | dict(direction="inverse_grad", extra_frames=2)),
    ("gemm", "family=mma_repacked", ODD | dict(dtype="f64")),
    ("gemm", "family=wgmma,cluster_n=1", SQUARE | dict(m="1..40", dtype="f16")),
    ("gemm", "family=skinny,warps_k=4", SQUARE | dict(m=20, dtype="bf16", layout="nt")),
    ("gemm", "family=wgmma,pingpong=true", SQUARE | dict(dtype="bf16")),
    ("gemm", "family=wgmma,cluster_n=2,staging=0", SQUARE | dict(dtype="bf16")),
    ("gemm", "family=wgmma,split_k=2,combine=cluster", SQUARE | dict(dtype="e4m3", layout="nt")),
    ("gemm", "family=wgmma,staging=1", ODD | dict(dtype="f32x3")),
    ("conv1d", "family=fir,window=halo", SIGNAL),
    ("conv1d", "family=depthwise,window=registers", DEPTHWISE),
    ("conv1d", "family=depthwise_nlc", DEPTHWISE | dict(layout="nlc")),
    ("conv1d", "family=overlap_save", SIGNAL),
    ("conv1d", "family=overlap_save_long", SIGNAL | dict(length=9001, taps=3000)),
    ("conv1d", "family=fir,window=halo", SIGNAL | dict(dtype="c64", bias=0)),
    ("conv1d", "family=resample", SIGNAL | dict(up=5, stride=3)),
    ("conv1d", "family=direct", DENSE | dict(up=3)),
    ("conv1d", "family=simt", DENSE),
    ("conv1d", "family=simt,run=4,chunk=3", DENSE | dict(length=700)),
    ("conv1d", "family=mma", DENSE | dict(dtype="bf16")),
    ("conv1d", "family=wgmma", DENSE | dict(dtype="f16", layout="nlc")),
    ("conv1d", "family=wgmma,cluster_m=2", DENSE | dict(dtype="bf16", layout="nlc")),
    ("conv1d", "family=wgmma", DENSE | dict(dtype="f16", transposed=1, stride=2)),
    ("conv1d", "family=halo,weight_stages=0", DENSE | dict(dtype="f16", residual=1)),
    ("conv1d", "family=halo,weight_stages=2", DENSE | dict(dtype="tf32", transposed=1, taps=4)),
    ("conv1d", "family=halo", DENSE | dict(dtype="bf16", direction="input_grad", layout="nlc")),
    ("conv1d", "family=halo,frames=true", DENSE | dict(dtype="f16", cin=1, taps=19)),
    ("conv1d", "family=halo,gathers=true", DENSE | dict(cin=64, dtype="bf16")),
    ("conv1d", "family=toeplitz", DEPTHWISE | dict(length=704, pad=9)),
    ("conv1d", "family=polyphase", DEPTHWISE | dict(transposed=1, stride=3)),
    ("conv1d", "family=simt", DENSE | dict(transposed=1)),
    ("conv1d", "family=weights_wgmma", DENSE | dict(dtype="f16", direction="weight_grad")),
    ("conv1d", "family=weights_product", DENSE | dict(dtype="f16", direction="weight_grad")),
    (
        "conv1d",
        "family=weights_tma",
        DENSE | dict(cin=128, cout=64, dtype="f16", direction="weight_grad"),
    ),
    ("conv1d", "family=bias", DENSE | dict(dtype="bf16", direction="bias_grad", layout="nlc")),
    ("conv1d", "family=weights_rows", DEPTHWISE | dict(direction="weight_grad")),
    ("conv1d", "family=weights_simt", DENSE | dict(direction="weight_grad", layout="nlc")),
]


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("op", "config", "problem"), CASES)
def test_a_family_is_clean(tune, needs, op, config, problem, seed):
    """It runs in its exported program, because racecheck makes some vendor kernels fault."""
    needs(least_capability(config))
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    search = flags(config=config, strategy="random", seed=seed, max_trials=1)
    drawn = tune.json(op, *flags(**problem), *search, "--dry-run")["config"]
    config = ",".join(f"{name}={str(value).lower()}" for name, value in drawn.items())
    tune.run("export", op, *flags(**problem, config=config))
    program = tune.build_profiler()
    for tool, clean in [("memcheck", ": 0 errors"), ("racecheck", ": 0 hazards displayed")]:
        assert clean in tune.run("--tool", tool, program, program=sanitizer).stdout, config
