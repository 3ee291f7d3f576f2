"""Each family under compute-sanitizer, which sees what results cannot: harmless races and reads."""

import shutil

import pytest

from command import flags

SQUARE = dict(m=136, n=168, k=400)
ODD = dict(m=67, n=75, k=131, bias=1, residual=1, beta=0.5)
CASES = [
    ("gemm", "family=simt,block_z=2,split_k=2", ODD),
    ("gemm", "family=simt,stream_k=1", SQUARE),
    ("gemm", "family=mma", ODD | dict(dtype="f16")),
    ("gemm", "family=mma,stream_k=1", SQUARE | dict(dtype="f64")),
    ("gemm", "family=skinny,warps_k=4", SQUARE | dict(m=20, dtype="bf16", layout="nt")),
    ("gemm", "family=wgmma,pingpong=true", SQUARE | dict(dtype="bf16")),
    ("gemm", "family=wgmma,split_k=2,combine=cluster", SQUARE | dict(dtype="e4m3", layout="nt")),
    ("gemm", "family=wgmma,staging=1", ODD | dict(dtype="f32x3")),
]


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(("op", "config", "problem"), CASES)
def test_a_family_is_clean(tune, needs, op, config, problem, tool):
    needs(90 if "wgmma" in config else 80)
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    search = flags(config=config, strategy="random", max_trials=2, timeout="120s")
    ours = [word for name in (op, "repack") for word in ("--kernel-name", f"kne={name}")]
    options = ["--tool", tool, "--target-processes", "all", "--report-api-errors", "no", *ours]
    report = tune.run(
        *options, tune.program, op, *flags(**problem), *search, program=sanitizer
    ).stdout
    assert "winner" in report
    assert "ERROR SUMMARY: 0 errors" in report or "0 hazards displayed" in report, report
