"""The GEMM families, through the tuner's own checks and then through libtune against NumPy."""

import fcntl
import random

import numpy as np
import pytest

from command import BUILD, flags, real_gpu
from library import LAYOUTS, OK, decode, encode

ROUNDOFF = {"f32": 2**-24, "f16": 2**-11, "bf16": 2**-8}
FAILURES = ("compile_error", "launch_error", "crash", "timeout", "wrong")

FAMILIES = [
    ("simt", "f32"),
    *(
        pytest.param(family, dtype, marks=pytest.mark.gpu)
        for family in ("mma", "wgmma")
        for dtype in ("f16", "bf16")
    ),
]


def needs(family):
    gpu = real_gpu() or ""
    if (family == "wgmma" and "sm_90a" not in gpu) or (family == "mma" and "sm_75" in gpu):
        pytest.skip(f"this GPU has no {family}")


def try_random_candidates(tune, config, trials, seed=0, **problem):
    search = flags(config=config, strategy="random", seed=seed, timeout="30s")
    result = tune.json("gemm", *flags(**problem), *search, "--max-trials", trials)
    failures = tune.query(f"SELECT config, detail FROM trials WHERE outcome IN {FAILURES}")
    assert failures == []
    assert result["status"] == "ok"


def check_product(library, m, n, k, batch=1, dtype="f32", alpha=1, beta=0, **options):
    generator = np.random.default_rng(m)
    a, b, c = (
        decode(encode(generator.uniform(-1, 1, (batch, *shape)), dtype))
        for shape in ((m, k), (k, n), (m, n))
    )
    old = c if beta else np.full_like(c, np.nan)
    status, got = library.gemm(a, b, old, dtype, alpha=alpha, beta=beta, **options)
    assert status == OK, library.message
    np.testing.assert_allclose(
        got, alpha * a @ b + beta * c, rtol=1.01 * ROUNDOFF[dtype], atol=k * 1e-6
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("family", "dtype"), FAMILIES)
def test_random_candidates_at_ragged_sizes(tune, library, family, dtype, layout):
    needs(family)
    draw = random.Random(f"{family} {dtype} {layout}")
    scale, trials = (600, 12) if real_gpu() else (70, 4)
    for unit, beta in [(8, 0), (8 if family == "wgmma" else 1, draw.choice([0, -0.5, -0.5]))]:
        m, n = (unit * draw.randint(1, scale // unit) for _ in "mn")
        k = unit * draw.randint(1, 4 * scale // unit)
        m += layout[0] == "n"
        n += layout[1] == "t" and beta != 0
        problem = dict(
            m=m, n=n, k=k, batch=draw.choice([1, 3]), dtype=dtype, layout=layout, beta=beta
        )
        try_random_candidates(tune, f"family={family}", trials, draw.randrange(1000), **problem)
        check_product(library, **problem, alpha=1.5)
        check_product(library, **problem, pad=8)
        library.close()


@pytest.mark.parametrize(("family", "dtype"), FAMILIES)
def test_one_winner_serves_a_range(tune, library, family, dtype):
    needs(family)
    try_random_candidates(
        tune, f"family={family}", 4, m="1..70", n=40, k=200, dtype=dtype, layout="nt"
    )
    for m in (1, 2, 17, 63, 64, 65, 70):
        check_product(library, m, 40, 200, dtype=dtype, layout="nt")


@pytest.mark.parametrize(("family", "dtype"), FAMILIES)
def test_split_k_with_every_size_a_range(tune, library, family, dtype):
    needs(family)
    padded = dict(lda=304, ldb=48, ldc=48)
    try_random_candidates(
        tune,
        f"family={family},split_k=3",
        3,
        m="1..20",
        n="1..40",
        k="1..300",
        batch="1..2",
        dtype=dtype,
        **padded,
    )
    for _ in range(2):
        check_product(library, 9, 16, 8, batch=2, dtype=dtype)
        check_product(library, 20, 40, 296, dtype=dtype)


@pytest.mark.parametrize("vector", [1, 2])
def test_narrow_vectors_and_odd_padding(tune, vector):
    try_random_candidates(tune, f"vector={vector},smem_pad={vector}", 3, m=33, n=18, k=50)


@pytest.mark.parametrize(("family", "dtype"), FAMILIES)
def test_the_smallest_problem(tune, library, family, dtype):
    needs(family)
    try_random_candidates(
        tune, f"family={family}", 2, m=1, n=1, k=1, dtype=dtype, lda=8, ldb=8, ldc=8
    )
    check_product(library, 1, 1, 1, dtype=dtype, pad=7)


def test_f32_is_not_tf32(tune, library):
    try_random_candidates(tune, "family=simt", 2, m=16, n=16, k=16)
    status, got = library.gemm(4099 * np.eye(16), np.eye(16), np.zeros((16, 16)))
    assert status == OK
    assert (got == 4099 * np.eye(16)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["mma", "wgmma"])
def test_large_terms_cancel_across_a_split(tune, library, family):
    needs(family)
    try_random_candidates(tune, f"family={family},split_k=2", 2, m=64, n=64, k=2048, dtype="f16")
    b = np.repeat([[256.0], [-256.0]], 1024, axis=0) * np.ones(64)
    status, got = library.gemm(np.full((64, 2048), 256.0), b, np.ones((64, 64)), "f16")
    assert status == OK
    assert (got == 0).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("family", "dtype"), [("simt", "f32"), ("mma", "f16"), ("wgmma", "bf16")])
def test_a_batch_beyond_the_grids_short_sides(tune, library, family, dtype):
    needs(family)
    try_random_candidates(tune, f"family={family}", 2, m=3, n=8, k=8, batch=70000, dtype=dtype)
    check_product(library, 3, 8, 8, batch=70000, dtype=dtype)


@pytest.mark.gpu
@pytest.mark.parametrize(("family", "dtype"), [("simt", "f32"), ("mma", "f16"), ("wgmma", "bf16")])
def test_more_than_two_billion_elements(tune, family, dtype):
    needs(family)
    if float(real_gpu().split(" of ")[1].split()[0]) < 120:
        pytest.skip("needs 120 GB")
    with (tune.folder.parent.parent / "large.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one at a time fills the GPU
        try_random_candidates(
            tune, f"family={family},tile_m=128", 1, m=2**25 + 100, n=8, k=64, dtype=dtype
        )


def test_the_c_example_launches_a_ranged_winner(tune):
    tune.run("gemm", *flags(m="1..64", n=24, k=20), "--max-trials", 2)
    example = BUILD / "examples" / "gemm"
    done = tune.run(24, 20, 1, 7, 33, 64, program=example)
    assert done.stdout.count(": 0 of ") == 4
    assert "no winner for gemm m=65" in tune.run(24, 20, 65, program=example, status=1).stderr
