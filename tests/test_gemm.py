"""The GEMM families, through the tuner's own checks and then through libtune against NumPy."""

import numpy as np
import pytest
from ops.gemm import check_product

from command import BUILD, ROOT, flags, on_hopper_first, real_gpu
from library import BAD_ARGUMENT, MISS, OK

ONE_OF_EACH = [("simt", "f32", 75), ("mma", "f16", 80), ("wgmma", "bf16", 90)]


@pytest.mark.full
@pytest.mark.parametrize(
    ("capability", "dtype", "layout", "config"),
    [
        (75, "f32", "tn", "family=simt,stream_k=2"),
        (75, "bf16", "tt", "family=simt,block_z=2,split_k=3"),
        (75, "f16", "nn", "family=mma,stream_k=1"),
        (80, "f64", "nt", "family=mma,split_k=2"),
        (80, "f32", "nt", "family=mma_f64,stream_k=1,warps_k=1"),
        (90, "f32", "tn", "family=mma_f64,warps_k=4,split_k=2,combine=cluster,staggered=true"),
        (90, "f16", "nn", "family=mma,warps_k=2,split_k=2,combine=workspace"),
        (90, "f16", "nn", "family=wgmma,tile_n=80,cluster_m=2,warm_steps=2"),
        (90, "bf16", "tn", "family=wgmma,tile_n=32,split_k=2,warm_steps=4"),
        (90, "f32", "nn", "family=simt,block_z=4,combine=cluster"),
        (90, "bf16", "nt", "family=skinny,warps_k=4,split_k=2,combine=cluster,prefetch=4"),
        (90, "e4m3", "nt", "family=skinny,warps_k=2,split_k=3,combine=workspace"),
        (90, "f16", "tn", "family=wgmma,tile_m=64,pingpong=true,stream_k=1,cluster_n=2"),
        (90, "bf16", "nt", "family=wgmma,tile_n=32,pingpong=true,split_k=2,staging=2"),
        (90, "tf32", "nn", "family=wgmma,consumers=2,pingpong=false,cluster_m=2,persistent=true"),
        (90, "f16", "nn", "family=wgmma,split_k=3,combine=cluster"),
        (90, "f32", "tn", "family=mma_f64,producer=true,stream_k=1,stages=2"),
        (
            90,
            "f64",
            "nt",
            "family=mma,producer=true,doubled=true,warps_k=2,split_k=3,combine=cluster",
        ),
    ],
)
def test_each_way_to_divide_the_work_repeats_bit_for_bit(
    tune, library, needs, capability, dtype, layout, config
):
    if real_gpu() and (dtype, capability) == ("bf16", 75) and "sm_75" not in real_gpu():
        pytest.skip("tensor cores take its place")
    needs(capability)
    m, n = (136, 168) if "wgmma" in config or real_gpu() else (24, 40)
    problem = dict(m=40 if "skinny" in config else m, n=n, k=400, dtype=dtype, layout=layout)
    problem |= {} if dtype == "f64" else {"out_dtype": "f32"}
    tune.try_random_candidates("gemm", config, 8 if real_gpu() else 1, **problem)
    assert (check_product(library, **problem) == check_product(library, **problem)).all()


@pytest.mark.parametrize(
    ("capability", "config"),
    [
        (75, "family=mma"),
        (80, "family=mma_repacked"),
        (90, "family=mma,producer=true"),
        (90, "family=wgmma,staging=1,tile_n=80,panel=64"),
    ],
)
def test_rows_at_odd_addresses(tune, library, needs, capability, config):
    if real_gpu() and "repacked" in config and "sm_90a" in real_gpu():
        pytest.skip("wgmma takes its place")
    needs(capability)
    problem = dict(m=67, n=75, k=131, dtype="f16", batch=2)
    tune.try_random_candidates("gemm", config, 8 if real_gpu() else 1, **problem)
    check_product(library, **problem, offset_a=6, pad=2)


@pytest.mark.parametrize(
    ("layout", "sizes", "config"),
    [
        ("nn", (67, 72, 131), "tile_m=64,pingpong=true,staging=1"),
        ("tn", (139, 40, 136), "tile_m=128,consumers=1,stream_k=1"),
        ("nn", (35, 139, 136), "tile_m=128,consumers=2,split_k=2,combine=cluster"),
        ("nt", (19, 139, 131), "tile_m=64,cluster_m=2"),
        ("tt", (139, 21, 67), "tile_m=192"),
    ],
)
def test_wgmma_gathers_rows_at_odd_addresses(tune, library, needs, layout, sizes, config):
    needs(90)
    problem = dict(zip("mnk", sizes, strict=True), dtype="bf16", layout=layout, batch=2)
    problem |= dict(bias=1, beta=0.5, residual=1)
    config = f"family=wgmma_shifted,{config}"
    tune.try_random_candidates("gemm", config, 8 if real_gpu() else 1, **problem)
    check_product(library, **problem)


@pytest.mark.parametrize(("out_dtype", "tile_n"), [("f16", 128), ("f16", 48), ("f32", 64)])
def test_a_misaligned_c_is_stored_in_aligned_units(tune, library, needs, out_dtype, tile_n):
    needs(90)
    problem = dict(m=70, n=261, k=16, dtype="f16", out_dtype=out_dtype, layout="nt")
    config = f"family=wgmma,staging=2,tile_n={tile_n}"
    tune.try_random_candidates("gemm", config, 8 if real_gpu() else 1, **problem)
    check_product(library, **problem)


def test_f32_on_f64_tensor_cores_rounds_once(tune, library, needs):
    needs(90)
    config = "family=mma_f64,warps_k=1,split_k=1,stream_k=0"
    tune.try_random_candidates("gemm", config, 1, m=4, n=4, k=64)
    a, b = np.zeros((4, 64)), np.zeros((64, 4))
    a[:, :3] = np.float32([[2**25, 1, -(2**25)], [1e-42, 0, 0], [np.inf, 1, 1], [np.nan, 1, 1]])
    b[:3] = [1, -1, 0.5, 2]
    status, got = library.gemm(a, b, np.zeros((4, 4)))
    assert status == OK
    np.testing.assert_array_equal(got, np.float32(a.sum(axis=1, keepdims=True) * b[0]))


@pytest.mark.parametrize("family", ["skinny", "mma", "wgmma"])
def test_one_winner_serves_a_range(tune, library, needs, family):
    needs(90)
    problem = dict(n=40, k=200, dtype="bf16", layout="nt")
    tune.try_random_candidates(
        "gemm", f"family={family}", 4 if real_gpu() else 1, m="1..64", **problem
    )
    for m in (1, 2, 17, 63, 64):
        check_product(library, m, **problem)


@pytest.mark.parametrize(
    ("dtype", "config"), [("bf16", "tile_m=128,cluster_m=2"), ("f32x3", "tile_m=64,cluster_n=1")]
)
def test_the_box_of_a_follows_a_ranged_m(tune, library, needs, dtype, config):
    needs(90)
    problem = dict(n=16, k=72, dtype=dtype, layout="nt")
    config = f"family=wgmma,tile_n=16,split_k=1,stream_k=0,{config}"
    tune.try_random_candidates("gemm", config, 4 if real_gpu() else 1, m="1..140", **problem)
    for m in (1, 63, 65, 140):
        check_product(library, m, **problem)


@pytest.mark.parametrize("division", ["split_k=3", "stream_k=1"])
@pytest.mark.parametrize(("family", "dtype", "capability"), ONE_OF_EACH)
def test_a_divided_k_with_every_size_a_range(
    tune, library, needs, family, dtype, capability, division
):
    needs(capability)
    ranges = dict(m="1..20", n="1..40", k="1..300", batch="1..2", lda=304, ldb=48, ldc=48)
    tune.try_random_candidates(
        "gemm", f"family={family},{division}", 3 if real_gpu() else 1, dtype=dtype, **ranges
    )
    for _ in range(2):
        check_product(library, 9, 16, 8, batch=2, dtype=dtype)
        check_product(library, 20, 40, 296, dtype=dtype)


@pytest.mark.parametrize("vector", [1, 2])
def test_narrow_vectors_and_odd_padding(tune, vector):
    tune.try_random_candidates("gemm", f"vector={vector},smem_pad={vector}", 2, m=33, n=18, k=50)


@pytest.mark.parametrize(("family", "dtype", "capability"), ONE_OF_EACH)
def test_the_smallest_problem(tune, library, needs, family, dtype, capability):
    needs(capability)
    tune.try_random_candidates(
        "gemm", f"family={family}", 1, m=1, n=1, k=1, dtype=dtype, lda=8, ldb=8, ldc=8
    )
    check_product(library, 1, 1, 1, dtype=dtype, pad=7)


def test_few_columns_of_f64_keep_every_product(tune, library, needs):
    needs(90)
    problem = dict(m=2, n=1, k=348, dtype="f64", layout="tn")
    tune.try_random_candidates("gemm", "family=mma,warp_m=16,warp_n=16,tile_k=16", 2, **problem)
    check_product(library, **problem)


def test_matrices_may_interleave_but_those_of_c_may_not_overlap(tune, needs):
    needs(90)
    heads = dict(m=24, n=16, k=16, batch=3, dtype="f16", lda=48, ldc=48, stride_a=16)
    assert "the matrices of c overlap" in tune.refusal("gemm", *flags(**heads, stride_c=8))
    tune.try_random_candidates("gemm", "", 2, **heads, stride_c=16)


def test_atomics_are_used_only_where_they_are_allowed(tune, library):
    size, config = dict(m=8, n=8, k=512), "split_k=4,combine=atomic"
    assert "has no combine=atomic" in tune.refusal("gemm", *flags(**size, config=config))
    tune.try_random_candidates("gemm", config, 1, **size, atomics=1)
    for _ in range(2):
        check_product(library, **size, atomics=1)
    assert library.find("gemm m=8 n=8 k=512")[0] == MISS


def test_types_that_do_not_go_together(tune, library):
    assert "dtype=f32 cannot have out_dtype=f16" in tune.refusal("gemm", "--out-dtype", "f16")
    assert "scales are for dtype=e4m3" in tune.refusal("gemm", "--scales", "row")
    assert library.gemm(*[np.eye(2)] * 3, "f64", out_dtype="f32")[0] == BAD_ARGUMENT


def test_a_problem_that_cublas_cannot_do_has_no_baseline(tune, needs):
    needs(89)
    result = tune.try_random_candidates("gemm", "", 1, m=5, n=6, k=7, dtype="e4m3", layout="tn")
    assert (result["vendor"], result["speedup"]) == (None, None)
    assert "there is no baseline: cuBLASLt has no fp8 kernel" in result["note"]


def test_f32_is_not_tf32(tune, library):
    tune.try_random_candidates("gemm", "", 2, m=16, n=16, k=16)
    status, got = library.gemm(4099 * np.eye(16), np.eye(16), np.zeros((16, 16)))
    assert status == OK
    assert (got == 4099 * np.eye(16)).all()


@pytest.mark.parametrize(
    ("config", "precision"),
    [
        ("family=mma", 1e-6),
        ("family=wgmma,corrections=tf32", 1e-6),
        ("family=wgmma,corrections=bf16", 4e-6),
    ],
)
def test_f32x3_keeps_the_range_of_f32(tune, library, needs, config, precision):
    needs(90)
    tune.try_random_candidates("gemm", config, 1, m=8, n=8, k=2048, dtype="f32x3")
    a, b = np.zeros((8, 2048)), np.zeros((2048, 8))
    a[:, 0] = np.float32([4099, 1.2345678e30, 1.2345678e-25, 3.38e38, np.inf, -np.inf, np.nan, 0])
    b[0] = np.float32([1, 0.9876543, -1e-3, 0.5, 0, 1e-5, -0.3, 0.25])
    status, got = library.gemm(a, b, np.zeros((8, 8)), "f32x3")
    assert (status, got[0, 0]) == (OK, 4099)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, np.outer(a[:, 0], b[0]), rtol=precision)


@pytest.mark.parametrize("family", ["skinny", "mma", "wgmma"])
def test_large_terms_cancel_across_a_split(tune, library, needs, family):
    needs(90)
    tune.try_random_candidates(
        "gemm", f"family={family},split_k=2", 1, m=16, n=16, k=2048, dtype="f16", layout="nt"
    )
    b = np.repeat([[256.0], [-256.0]], 1024, axis=0) * np.ones(16)
    status, got = library.gemm(np.full((16, 2048), 256.0), b, np.ones((16, 16)), "f16", "nt")
    assert status == OK
    assert (got == 0).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("family", "dtype", "capability"), ONE_OF_EACH)
def test_a_batch_beyond_the_grids_short_sides(tune, library, needs, family, dtype, capability):
    needs(capability)
    tune.try_random_candidates(
        "gemm", f"family={family}", 2, m=3, n=8, k=8, batch=70000, dtype=dtype
    )
    check_product(library, 3, 8, 8, batch=70000, dtype=dtype)


@pytest.mark.gpu
def test_clusters_that_share_multiprocessors_do_not_hang(tune, needs):
    """Small blocks with little to store end soon after their last release, in heavy traffic."""
    needs(90)
    config = "family=wgmma,tile_m=64,tile_n=32,cluster_n=2,stages=4,split_k=1,stream_k=0"
    tune.try_random_candidates("gemm", config, 30, m=32, n=28672, k=4096, dtype="bf16", layout="nt")


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize(("family", "dtype", "capability"), ONE_OF_EACH)
def test_more_than_two_billion_elements(tune, needs, family, dtype, capability):
    needs(capability)
    if float(real_gpu().split(" of ")[1].split()[0]) < 40:
        pytest.skip("needs 40 GB")
    tune.try_random_candidates(
        "gemm", f"family={family},tile_m=128", 1, m=2**25 + 100, n=8, k=64, dtype=dtype
    )


def test_the_c_example_launches_a_ranged_winner(tune):
    tune.run("gemm", *flags(m="1..64", n=24, k=20), "--max-trials", 2)
    example = BUILD / "examples" / "gemm"
    done = tune.run(24, 20, 1, 7, 33, 64, program=example)
    assert done.stdout.count(": 0 of ") == 4
    assert "no winner for gemm m=65" in tune.run(24, 20, 65, program=example, status=1).stderr


@pytest.mark.gpu
def test_fp8_with_a_bias_and_f32_output_has_a_baseline(tune, needs):
    needs(89)
    problem = dict(m=256, n=256, k=256, dtype="e4m3", layout="nt", out_dtype="f32", bias=1)
    result = tune.try_random_candidates("gemm", "", 1, **problem, activation="relu")
    assert result["vendor"]["name"] == "cuBLASLt"


@pytest.mark.parametrize("arch", on_hopper_first(["sm_89", "sm_90a", "sm_120"]))
def test_the_layers_of_the_workloads_compile(offline, arch):
    names = "int4-qkv-1,int4-down-128,int8-up-8,i8-4096,block-64,qwen-decode,swiglu-small,c64-beams"
    how = flags(shapes=ROOT / "spaces/workloads/gemm.csv", only=names, arch=arch, max_trials=1)
    assert [row["status"] for row in offline.rows("gemm", "--dry-run", *how)] == ["compiled"] * 8
