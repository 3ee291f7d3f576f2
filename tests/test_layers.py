"""GEMM's experts, gates, scales and complex types: bad offsets, ranges, refusals, and the hooks."""

import ctypes

import numpy as np
import pytest
from ops import gemm
from test_operations import check_generic_call

from command import flags, real_gpu
from hooked import LANGUAGES, assert_same, outcome_of
from library import OK, GemmArgs

LAYER = dict(n=40, k=256, dtype="bf16", layout="nt", experts=4, bias=1)
BLOCKS = dict(dtype="e4m3", scales="block")


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ("family=wgmma,persistent=true", dict(gate=1)),
        ("family=wgmma,split_k=2", BLOCKS),
        ("family=wgmma,tile_m=64,consumers=1,stages=4,split_k=1", BLOCKS),
        ("family=wgmma,tile_n=48,pingpong=true,stages=4", BLOCKS | dict(n=256, gate=1)),
        ("family=skinny", dict(beta=1)),
        ("family=mma,split_k=2", dict(layout="tn")),
        ("family=narrow_wgmma,persistent=true", dict(b_dtype="i4")),
        ("family=narrow_mma", dict(b_dtype="e2m1", gate=1)),
    ],
)
def test_one_winner_serves_any_rows_and_any_offsets(
    tune, library, needs, monkeypatch, config, more
):
    """The emulator traps any access outside a buffer."""
    needs(90)
    fields, choose = LAYER | more, gemm.choose_inputs
    aligned = dict(align_a=2) if fields["layout"] == "tn" else {}
    result = tune.try_random_candidates(
        "gemm", config, 4 if real_gpu() else 1, m="1..64", **fields, **aligned
    )
    for m, offsets in [
        (1, [0, 0, 1, 1]),
        (64, [0, 0, 0, 0]),
        (64, [64, 64, 64, 64]),
        (37, [-5, 20, 3, 2**31 - 1]),
        (50, [30, -(2**31), 40, 35]),
    ]:
        chosen = {"offsets": np.array(offsets)}
        monkeypatch.setattr(gemm, "choose_inputs", lambda *given, own=chosen: choose(*given) | own)
        text = " ".join(["gemm", *(f"{name}={x}" for name, x in (fields | {"m": m}).items())])
        check_generic_call(library, gemm, text, result["problem"] | {"m": m})


@pytest.mark.parametrize(
    "config", ["tile_m=128,tile_n=160,stages=3", "tile_m=64,tile_n=64,stages=4,cluster_m=2"]
)
def test_block_scales_need_not_be_aligned_to_units_or_tiles(tune, library, needs, config):
    needs(90)
    fields = BLOCKS | dict(n=200, k=7 * 128, layout="nt")  # runs of four, two and one step
    result = tune.try_random_candidates(
        "gemm",
        f"family=wgmma,{config},split_k=1,stream_k=0",
        4 if real_gpu() else 1,
        m="3..132",
        **fields,
    )
    for m in (3, 4, 131, 132):
        text = " ".join(["gemm", *(f"{name}={x}" for name, x in (fields | {"m": m}).items())])
        check_generic_call(library, gemm, text, result["problem"] | {"m": m})


def test_the_typed_call_takes_the_new_members(tune, library):
    tune.run("gemm", *flags(m=3, n=1, k=1, experts=2, gate=1, max_trials=1))
    a, b, c = (library.upload(np.float32(x)) for x in ([1, 2, 3], [2, 3, 5, 7], [0, 0, 0]))
    args = GemmArgs(
        ctypes.sizeof(GemmArgs), 1, 0, 1, -1, -1, -1, -1, m=3, n=1, k=1, experts=2, gate=1
    )
    args.a, args.b, args.c = a.address, b.address, c.address
    args.offsets = library.upload(np.int32([1, 3])).address
    assert library.c.tune_gemm(library.db, ctypes.byref(args), None) == OK, library.message
    assert c.read().tolist() == [6, 4 * 35, 9 * 35]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (dict(b_dtype="i4"), "needs dtype=f16 or bf16"),
        (dict(dtype="f16", b_dtype="i8", layout="tn"), "an A that is not transposed"),
        (dict(symmetric=1), "need a b_dtype"),
        (dict(experts=2, batch=2), "with experts, batch must be 1"),
        (dict(gate=1, beta=1), "a gate takes no beta"),
        (dict(dtype="i8", bias=1), "an i32 C takes no"),
        (dict(dtype="i8", scales="block", out_dtype="f16"), "scales=block is for dtype=e4m3"),
        (dict(dtype="c64", activation="relu"), "takes no activation"),
    ],
)
def test_a_problem_that_has_no_meaning_is_refused(offline, fields, message):
    assert message in offline.refusal("gemm", *flags(**fields, arch="sm_90a"), "--dry-run")


def whole_numbers(torch, *shape, dtype=None):
    parts = torch.randint(-3, 4, (*shape, 2)).float()
    return (
        (torch.view_as_complex(parts) if dtype.is_complex else parts[..., 0]).to(dtype).contiguous()
    )


def assert_served(hooks, learn_hooked, package, torch, served, passed_on):
    calls = [*served, *passed_on]
    expected = [outcome_of(call) for call in calls]
    learn_hooked(lambda: [call() for call in served])
    for language in LANGUAGES:
        hooks(language)
        for call, theirs in zip(calls, expected, strict=True):
            before = package.hook_counts()["tuned"]
            assert_same(torch, outcome_of(call), theirs)
            assert package.hook_counts()["tuned"] - before == (call in served), calls.index(call)


def test_complex_products_honour_lazy_conjugates(hooks, learn_hooked, package, torch):
    a, b, c = (whole_numbers(torch, 4, 4, dtype=torch.complex64) for _ in "abc")
    served = [
        lambda: a @ b,
        lambda: a.conj() @ b.conj(),
        lambda: a.mH @ b,
        lambda: a.mH @ b.mH,
        lambda: torch.mm(a.conj(), b.conj(), out=torch.empty_like(c).mT),
        lambda: torch.addmm(c[0].conj(), a, b),
        lambda: a.cdouble() @ b.cdouble().mH,
    ]
    passed_on = [
        lambda: torch.addmm(c, a, b, alpha=1j),
        lambda: torch.mm(a, b, out=torch.empty_like(c).conj()),
    ]
    assert_served(hooks, learn_hooked, package, torch, served, passed_on)


def scaled_by_definition(torch):
    """Stands in for the kernels that PyTorch has only for CUDA."""

    def first(a, b, scale_a, scale_b, bias=None, scale_result=None, out_dtype=None, fast=False):
        if scale_a.shape[-1:] not in ((), (1,)):
            scale_a = scale_a.repeat_interleave(128, 1)
            scale_b = scale_b.repeat_interleave(128, 0).repeat_interleave(128, 1)
        terms = (a.double() * scale_a)[:, :, None] * (b.double() * scale_b)
        return (terms.sum(1) + (0 if bias is None else bias)).to(out_dtype).contiguous()

    def second(a, b, scale_a, _a, __a, scale_b, _b, __b, bias, out_dtype, *rest):
        return first(a, b, *scale_a, *scale_b, bias, None, out_dtype)

    library = torch.library.Library("aten", "IMPL")
    for name, kernel in [("_scaled_mm", first), ("_scaled_mm_v2", second)] * (not real_gpu()):
        library.impl(name, kernel, "CPU", allow_override=True)
    return library


def test_integer_scaled_and_grouped_products(hooks, learn_hooked, needs, package, torch, request):
    needs(90)
    request.addfinalizer(scaled_by_definition(torch)._destroy)
    request.addfinalizer(package.disable)
    i, j = (whole_numbers(torch, 24, 16, dtype=torch.int8) for _ in "ij")
    a, b = (whole_numbers(torch, rows, 512, dtype=torch.float8_e4m3fn) for rows in (16, 128))
    x, w = (whole_numbers(torch, *shape, dtype=torch.bfloat16) for shape in [(20, 16), (3, 8, 16)])
    offsets, bias = torch.tensor([8, 8, 20]).int(), whole_numbers(torch, 128, dtype=torch.bfloat16)

    def scales(*shape):
        return 2.0 ** torch.randint(-1, 2, shape)

    whole, rows, blocks = (
        (scales(), scales()),
        (scales(16, 1), scales(1, 128)),
        (scales(4, 16).T, scales(1, 4).T),
    )

    def second(given, recipes):
        of_a, of_b = ([[scale], [recipe], []] for scale, recipe in zip(given, recipes, strict=True))
        return torch._scaled_mm_v2(a, b.T, *of_a, *of_b, None, torch.bfloat16)

    served = [
        lambda: torch._int_mm(i, j.T),
        lambda: torch._int_mm(i, j.T, out=torch.empty(24, 24, dtype=torch.int32)),
        lambda: torch._scaled_mm(a, b.T, *whole, out_dtype=torch.float32),
        lambda: torch._scaled_mm(a, b.T, *rows, bias, out_dtype=torch.bfloat16),
        lambda: torch._scaled_mm(a, b.T, *blocks, out_dtype=torch.bfloat16),
        lambda: second(blocks, (4, 5)),
        lambda: torch._grouped_mm(x, w.mT, offsets),
    ]
    passed_on = [
        lambda: torch._int_mm(i[:16], j.T),
        lambda: torch._scaled_mm(
            a, b.T, blocks[0].contiguous(), blocks[1], out_dtype=torch.bfloat16
        ),
        lambda: second(blocks, (4, 4)),
        lambda: torch._grouped_mm(x, w.mT, offsets.long()),
        lambda: torch._grouped_mm(x, w.mT),
    ]
    assert_served(hooks, learn_hooked, package, torch, served, passed_on)
