"""Each family under compute-sanitizer, which sees what results cannot: harmless races and reads."""

import shutil

import pytest

from command import flags

SQUARE = dict(m=136, n=168, k=400)
ODD = dict(m=67, n=75, k=131, bias=1, residual=1, beta=0.5)
SIGNAL = dict(batch=2, length=701, taps=19, pad="7,2", bias=1)
DEPTHWISE = SIGNAL | dict(cin=24, cout=24, groups=24, dtype="f16")
DENSE = SIGNAL | dict(cin=72, cout=40, taps=3, stride=2)
CASES = [
    ("gemm", "family=simt,block_z=2,split_k=2", ODD),
    ("gemm", "family=simt,copier=engine,block_z=2,stream_k=1", SQUARE),
    ("gemm", "family=mma", ODD | dict(dtype="f16")),
    ("gemm", "family=mma,stream_k=1", SQUARE | dict(dtype="f64")),
    ("gemm", "family=skinny,warps_k=4", SQUARE | dict(m=20, dtype="bf16", layout="nt")),
    ("gemm", "family=wgmma,pingpong=true", SQUARE | dict(dtype="bf16")),
    ("gemm", "family=wgmma,split_k=2,combine=cluster", SQUARE | dict(dtype="e4m3", layout="nt")),
    ("gemm", "family=wgmma,staging=1", ODD | dict(dtype="f32x3")),
    ("conv1d", "family=fir,window=halo", SIGNAL),
    ("conv1d", "family=depthwise,window=registers", DEPTHWISE),
    ("conv1d", "family=depthwise_nlc", DEPTHWISE | dict(layout="nlc")),
    ("conv1d", "family=overlap_save", SIGNAL),
    ("conv1d", "family=simt", DENSE),
    ("conv1d", "family=mma", DENSE | dict(dtype="bf16")),
    ("conv1d", "family=wgmma", DENSE | dict(dtype="f16", layout="nlc")),
]


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(("op", "config", "problem"), CASES)
def test_a_family_is_clean(tune, needs, op, config, problem, tool):
    needs(90 if "wgmma" in config or "engine" in config else 80)
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    search = flags(config=config, strategy="random", max_trials=2, timeout="120s")
    ours = [word for name in (op, "repack", "respond") for word in ("--kernel-name", f"kne={name}")]
    options = ["--tool", tool, "--target-processes", "all", "--report-api-errors", "no", *ours]
    report = tune.run(
        *options, tune.program, op, *flags(**problem), *search, program=sanitizer
    ).stdout
    assert "winner" in report
    assert "ERROR SUMMARY: 0 errors" in report or "0 hazards displayed" in report, report
