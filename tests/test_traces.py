"""--shapes for PyTorch's profiler traces and cuBLASLt's logs."""

import gzip
import json
import sys

import pytest

from command import flags

CALLS = """
import torch
x, w = torch.ones(24, 32, dtype=torch.bfloat16), torch.ones(40, 32, dtype=torch.bfloat16)
for _ in range(2):
    torch.nn.functional.linear(x, w, w[:, 0].contiguous())
x.T @ x
torch.bmm(torch.ones(3, 8, 16), torch.ones(3, 16, 24))
"""
PRODUCTS = [
    "gemm m=24 n=40 k=32 dtype=bf16 layout=nt bias=1",
    "gemm m=32 n=32 k=24 dtype=bf16 layout=tn",
    "gemm m=8 n=24 k=16 batch=3 dtype=f32 layout=nn",
]


def problems(command, op, path):
    """And what was said on stderr."""
    done = command.run("best", op, *flags(shapes=path, gpu="none"), status=1)
    lines = done.stderr.splitlines()
    return [
        line.split(" for ")[1].removesuffix(" on none") for line in lines if "no winner" in line
    ], done.stderr


def test_a_profiler_trace_gives_its_problems(offline):
    torch = pytest.importorskip("torch")
    for name, has_shapes in [("trace.json", True), ("bare.json", False)]:
        with torch.profiler.profile(
            record_shapes=has_shapes, activities=[torch.profiler.ProfilerActivity.CPU]
        ) as profile:
            exec(CALLS)
            signal = torch.ones(2, 4, 64, requires_grad=True)
            torch.nn.Conv1d(4, 8, 3, stride=2, padding=1)(signal).sum().backward()
            torch.conv2d(signal, torch.ones(1, 2, 1, 1))
        profile.export_chrome_trace(str(offline.folder / name))
    data = (offline.folder / "trace.json").read_bytes()
    for name, contents in [
        ("trace.json.gz", gzip.compress(data)),
        ("events", json.dumps(json.loads(data)["traceEvents"]).encode()),
        ("marked.json", b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")),
    ]:
        (offline.folder / name).write_bytes(contents)
        found, said = problems(offline, "gemm", name)
        assert found == PRODUCTS
        assert "also has problems for `tune conv1d`" in said
        assert "1 calls are left out: aten::convolution" in said
    found, _ = problems(offline, "conv1d", "trace.json")
    assert all("cin=4 cout=8 length=64 taps=3 stride=2 pad_left=1" in each for each in found)
    assert ["input_grad" in found[1], "weight_grad" in found[2], len(found)] == [True, True, 3]

    (offline.folder / "cut.json").write_bytes(data[: len(data) // 2])
    (offline.folder / "cut.gz").write_bytes(gzip.compress(data)[:-900])
    offline.write("other.json", '{"m": 4}')
    for words, message in [
        (["bare.json"], "record_shapes=True"),
        (["cut.json"], "cut.json: "),
        (["cut.gz"], "damaged or cut short"),
        (["other.json"], "no traceEvents"),
        (["trace.json", "--dtype", "f16"], "no flag may set a field"),
    ]:
        assert message in offline.refusal("gemm", "--shapes", *words)


def logged(a, b, d, compute="", end="beta=0 outOfPlace=0", address="0X100"):
    """A line in cuBLASLt's format. A matrix is its type, rows, columns, ld and more."""
    described = ["type={} rows={} cols={} ld={}{}".format(*each, "") for each in (a, b, d, d)]
    matrices = (
        f"{name}={address} {name}desc=[{x}]" for name, x in zip("ABCD", described, strict=True)
    )
    return (
        f"[2026-01-01 00:00:00][cublasLt][1][Trace][cublasLtMatmul] {' '.join(matrices)}"
        f" computeDesc=[computeType=COMPUTE_32F{compute}] algo=[] workSpace=0X0"
        f" workSpaceSizeInBytes=0 {end} stream=0X0"
    )


def test_a_log_is_read_by_columns(offline):
    half, row = "R_16F", " order=ORDER_ROW"
    batch = " batchCount=5 stridedBatchOffset=512"
    lines = [
        "a program's own output",
        logged(
            (half, 32, 40, 32),
            (half, 32, 24, 32),
            (half, 40, 24, 40),
            " transa=OP_T epilogue=EPILOGUE_GELU_BIAS",
        ),
        logged(
            *[("R_32F", 16, 16, 16, batch)] * 3, "_FAST_TF32 transb=OP_T", "beta=0.5 outOfPlace=0"
        ),
        logged(
            (half, 8, 16, 16, row),
            (half, 16, 24, 24, row),
            ("R_32F", 8, 24, 24, row),
            end="beta=1 outOfPlace=1",
        ),
        logged((half, 8, 8, 8), (half, 8, 8, 12), (half, 8, 8, 8), address="0X104"),
        logged(*[(half, 8, 8, 8)] * 3, " epilogue=EPILOGUE_BGRADA"),
        logged(*[("R_8F_E5M2", 16, 16, 16)] * 3),
        logged(*[(half, 8, 8, 8)] * 3)[:-40],
    ]
    found, said = problems(offline, "gemm", offline.write("lt.log", "\n".join(lines)))
    assert found == [
        "gemm m=24 n=40 k=32 dtype=f16 layout=nt bias=1 activation=gelu_tanh",
        "gemm m=16 n=16 k=16 batch=5 dtype=tf32 layout=tn reads_c=1",
        "gemm m=8 n=24 k=16 dtype=f16 layout=nn out_dtype=f32 residual=1",
        "gemm m=8 n=8 k=8 dtype=f16 layout=nn align_a=4 align_b=4 align_c=4",
    ]
    assert said.count("1 calls are left out") == 3
    offline.write("api.log", "[2026-01-01 00:00:00][cublasLt][1][Api][cublasLtCreate] handle=0X1")
    assert "CUBLASLT_LOG_LEVEL=2" in offline.refusal("gemm", "--shapes", "api.log")


@pytest.mark.gpu
def test_the_real_librarys_log_gives_pytorchs_products(tune):
    pytest.importorskip("torch")
    tune.env |= {"CUBLASLT_LOG_LEVEL": "2", "CUBLASLT_LOG_FILE": "lt.log"}
    tune.run(
        "-c", f"import torch; torch.set_default_device('cuda')\n{CALLS}", program=sys.executable
    )
    assert problems(tune, "gemm", "lt.log")[0] == PRODUCTS
