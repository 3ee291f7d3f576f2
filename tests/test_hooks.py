"""The hooks on PyTorch's operators, in C++ and in Python. PyTorch's own kernels are the oracle."""

import contextlib
import itertools
import random
import threading
from collections import Counter

import pytest

from command import flags, real_gpu
from hooked import LANGUAGES, assert_same, outcome_of


def random_view(torch, chance, *shape):
    """Of small whole numbers, so that every sum is exact."""
    kind = chance.choice(["packed", "packed", "turned", "padded", "stepped", "repeated", "offset"])
    whole = torch.randint(-3, 4, [2 * size + 1 for size in shape]).float()
    if kind == "padded":
        return whole[tuple(slice(1, size + 1) for size in shape)]
    if kind == "stepped":
        return whole[tuple(slice(0, 2 * size, 2) for size in shape)]
    x = whole.flatten()[kind == "offset" :][: torch.Size(shape).numel()].reshape(shape)
    if kind == "repeated" and shape:
        return x.narrow(chance.randrange(len(shape)), 0, 1).expand(shape)
    return x.mT.contiguous().mT if kind == "turned" and len(shape) > 1 else x


def random_product(torch, seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    name = chance.choice(["mm", "addmm", "bmm", "baddbmm"])
    m, n, k, wrong = (*(chance.choice([1, 2, 3, 5, 8]) for _ in "mnk"), chance.random() < 0.05)
    batch = [chance.randint(1, 3)] * name.startswith("b")
    operands, named = (
        [random_view(torch, chance, *batch, *each) for each in ((m, k), (k + wrong, n))],
        {},
    )
    if "add" in name:
        shape = [chance.choice([size] * 6 + [1, 1, size + 1]) for size in (*batch, m, n)]
        operands.insert(
            0,
            random_view(
                torch, chance, *shape[chance.choice([0, 0, 1, len(shape) - 1, len(shape)]) :]
            ),
        )
        named = {
            "beta": chance.choice([1, 1, 1.0, 0, -2, 0.5]),
            "alpha": chance.choice([1, 1, 2, -0.25, 0]),
        }
        if named["beta"] == 0:
            operands[0] = operands[0] * float("nan")
    if chance.random() < 0.3:
        named["out"] = random_view(torch, chance, *batch, m, n)
    return getattr(torch, name)(*operands, **named)


def test_products_of_any_views_are_pytorchs(hooks, package, tune, torch):
    sizes = dict(m="1..8", n="1..8", k="1..8", batch="1..3", align_a=4, align_b=4, align_c=4)
    epilogues = [{}, {"bias": 1}, {"residual": 1}, {"reads_c": 1}]
    rows = [
        sizes | each | {"layout": layout}
        for layout in ("nn", "nt", "tn", "tt")
        for each in epilogues
    ]
    tune.try_table("gemm", rows, 1)
    seeds = range(400)
    expected = [outcome_of(lambda seed=seed: random_product(torch, seed)) for seed in seeds]
    assert 20 < sum(isinstance(each, str) for each in expected) < 100
    for language in LANGUAGES:
        hooks(language)
        for seed in seeds:
            assert_same(
                torch, outcome_of(lambda seed=seed: random_product(torch, seed)), expected[seed]
            )
        counts = package.hook_counts()
        assert (counts["tuned"] > 280, counts["miss"]) == (True, 0)

        x = torch.arange(9.0).reshape(3, 3)
        for call in (
            lambda x=x: torch.mm(x, x, out=torch.empty(0)),
            lambda x=x: torch.mm(torch._neg_view(x), -x),
            lambda x=x: torch.addmm(y := torch.zeros(3, 3), x, x, out=y),
            lambda x=x: torch.mm(x.cfloat(), x.cfloat()).real,
        ):
            assert torch.equal(call(), x @ x)
        assert package.hook_counts()["tuned"] - counts["tuned"] in (4, 5)  # the oracle's own


def test_convolutions_and_stfts_are_pytorchs(hooks, learn_hooked, package, torch):
    x, w, bias = torch.randn(2, 4, 40), torch.randn(6, 2, 3), torch.randn(6)
    window, conv1d = torch.rand(21), torch.nn.functional.conv1d
    framing = dict(n_fft=16, return_complex=True)
    served = [
        lambda: conv1d(x, w, bias, 2, 3, 2, 2),
        lambda: conv1d(x.mT.contiguous().mT, w.repeat(1, 1, 2)[..., :3], bias, 2, 3, 2, 2),
        lambda: conv1d(x[0, :2, 1:], w, padding="same"),
        lambda: torch.conv_transpose1d(x, w[:4], bias[:4], 3, 2, 1, 2),
        lambda: torch.stft(x[0], window=window[:16], **framing),
        lambda: torch.stft(
            x[0], window=window[1:17], **framing, normalized=True, pad_mode="constant"
        ),
        lambda: torch.stft(
            x[0, 0, ::2],
            hop_length=3,
            win_length=10,
            window=window[:20:2],
            **framing,
            center=False,
            onesided=False,
        ),
    ]
    passed = [
        lambda: conv1d(x, w, bias[1:], groups=2),
        lambda: conv1d(x, w),
        lambda: conv1d(x, w.mT.contiguous().mT, bias, 2, 3, 2, 2),
        lambda: conv1d(x.reshape(2, -1, 1).mT, w[:, :1].contiguous()),
        lambda: conv1d(x, w.half(), groups=2),
        lambda: conv1d(x[..., :2], w, groups=2),
        lambda: conv1d(x, w, stride=0, groups=2),
        lambda: conv1d(x[:0], w, groups=2),
        lambda: torch.conv_transpose1d(x, w),
        lambda: torch.conv_transpose1d(x, w[:4], stride=2, output_padding=2),
        lambda: torch.conv2d(x[None], w[None, :2]),
        lambda: torch.stft(x[0], window=window, **framing),
        lambda: torch.stft(x[0].double(), window=window[:16].double(), **framing),
        lambda: torch.stft(x[0], 16, window=window[:16]),
    ]
    expected = [outcome_of(call) for call in served + passed]
    problems = learn_hooked(lambda: [outcome_of(call) for call in served + passed])
    assert len(problems) == 5
    assert all("fft=0" in each for each in problems if each.startswith("conv1d"))
    for language in LANGUAGES:
        hooks(language)
        for call, theirs in zip(served + passed, expected, strict=True):
            assert_same(torch, outcome_of(call), theirs, atol=2e-2, rtol=0)  # both may use TF32
        assert package.hook_counts()["tuned"] == len(served)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_convolutions_gradients_are_served_one_by_one(
    hooks, learn_hooked, package, torch, transposed
):
    x, w = torch.randn(2, 4, 9), torch.randn(4, 2, 3)
    layer = [2], [1], [1], transposed, [int(transposed)], 2
    dy = torch.randn_like(torch.convolution(x, w, None, *layer).mT.contiguous()).mT

    def gradients(mask):
        made = torch.ops.aten.convolution_backward(dy, x, w, [4], *layer, list(mask))
        return list(itertools.compress(made, mask))

    masks = list(itertools.product([False, True], repeat=3))
    expected = list(map(gradients, masks))
    for mask, tuned in [
        ((False, True, True), 2),
        ((True, False, True), 8),
        ((False, True, False), 10),
    ]:
        learn_hooked(lambda mask=mask: gradients(mask))
        for language in LANGUAGES:
            hooks(language)
            for ours, theirs in zip(map(gradients, masks), expected, strict=True):
                for pair in zip(ours, theirs, strict=True):
                    assert_same(torch, *pair, atol=2e-2, rtol=0)
            assert package.hook_counts() == +Counter(tuned=tuned, miss=10 - tuned)


def test_only_sums_of_rows_are_served_or_even_counted(hooks, learn_hooked, package, torch):
    x = torch.randint(-3, 4, (2, 5, 24)).float()
    served = [
        lambda: x[0].sum(0),
        lambda: x[1].sum([-2], keepdim=True),
        lambda: x.sum((1, 0), keepdim=True),
        lambda: x.bfloat16().sum((0, -2)),
    ]
    passed = [
        *(lambda dim=dim: x.sum(dim) for dim in [0, 1, 2, (0, 0), (0, 2), (0, 3), (-4, 1), ()]),
        lambda: x[0].T.sum(0),
        lambda: x[0, :0].sum(0),
        lambda: x[0].int().sum(0),
        lambda: x[0].double().sum(0),
        lambda: x[0].bfloat16().sum(0, dtype=torch.float32),
        lambda: x.sum(),
    ]
    expected = [outcome_of(call) for call in served + passed]
    assert len(learn_hooked(lambda: [outcome_of(call) for call in served + passed])) == 3
    for language in LANGUAGES:
        hooks(language)
        for call, theirs in zip(served + passed, expected, strict=True):
            assert_same(torch, outcome_of(call), theirs, atol=0, rtol=0)
        assert package.hook_counts() == {"tuned": len(served)}


def test_pytorchs_switches_choose_the_precision(hooks, learn_hooked, torch, monkeypatch):
    from libtune import _plain

    x = torch.ones(1, 4, 8)

    def posed():
        calls = (
            torch.mm(x[0], x[0].T),
            torch.conv1d(x, x),
            torch.conv1d(x, x.transpose(0, 1), groups=4),
        )
        return calls

    with _plain.tf32_set(torch.backends.cuda.matmul, True):
        assert ["dtype=tf32" in each for each in learn_hooked(posed)] == [True, True, False]
    monkeypatch.setenv("TUNE_ALLOW_FFT", "1")
    with _plain.tf32_set(torch.backends.cudnn.conv, False):
        gemm, dense = learn_hooked(posed)
    assert ("dtype=f32" in gemm, "dtype=f32" in dense, "fft=0" in dense) == (True, True, False)


def training_step(torch, dtype=None):
    torch.manual_seed(0)
    conv, linear = torch.nn.Conv1d(2, 2, 3, padding=1), torch.nn.Linear(16, 8)
    x = torch.randn(4, 2, 16, requires_grad=True)
    with torch.autocast(x.device.type, dtype, enabled=bool(dtype)):
        loss = linear(conv(x)).float().square().sum()
    loss.backward()
    return torch.cat([each.grad.flatten() for each in (x, conv.weight, *linear.parameters())])


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_training_reaches_winners_forwards_and_backwards(
    hooks, learn_hooked, package, torch, dtype
):
    dtype = dtype and getattr(torch, dtype)
    expected = training_step(torch, dtype)
    assert len(learn_hooked(lambda: training_step(torch, dtype))) == 7
    for language in LANGUAGES:
        hooks(language)
        assert (training_step(torch, dtype) - expected).norm() < (
            2e-2 if dtype else 2e-3
        ) * expected.norm()
        assert package.hook_counts() == {"tuned": 7}


@pytest.mark.filterwarnings("ignore")
def test_an_inverse_stft_is_pytorchs_and_so_are_its_refusals(hooks, learn_hooked, package, torch):
    spectrum, window = torch.randn(2, 9, 12, dtype=torch.complex64), torch.rand(17) + 0.1

    def changed_window():
        own = torch.ones(16)
        torch.istft(spectrum, 16, window=own)
        return torch.istft(spectrum, 16, window=own.zero_())

    served = [
        lambda: torch.istft(spectrum, 16, window=window[:16]),
        lambda: torch.istft(spectrum, 16, window=window[1:], normalized=True),
        lambda: torch.istft(spectrum.mT.contiguous().mT[0], 16, 5, 10, window[:10], length=41),
        lambda: torch.istft(spectrum[:, :8].repeat(1, 2, 1)[..., ::2], 16, center=False),
    ]
    passed = [
        changed_window,
        lambda: torch.istft(spectrum, 16, window=torch.zeros(16)),
        lambda: torch.istft(spectrum, 20, window=torch.ones(20)),
        lambda: torch.istft(spectrum, 16, 17, window=window[:16]),
        lambda: torch.istft(spectrum, 16, 0, window=window[:16]),
        lambda: torch.istft(spectrum.real, 16, window=window[:16]),
        lambda: torch.istft(spectrum.conj(), 16, window=window[:16]),
        lambda: torch.istft(spectrum[:, :8].repeat(1, 2, 1), 16, return_complex=True),
    ]
    expected = [outcome_of(call) for call in served + passed]
    assert len(learn_hooked(lambda: [outcome_of(call) for call in served + passed])) == 3
    for language in LANGUAGES:
        hooks(language)
        for call, theirs in zip(served, expected, strict=False):
            assert_same(torch, call(), theirs, atol=1e-5, rtol=0)
        assert package.hook_counts() == {"tuned": len(served)}
        for call, theirs in zip(passed, expected[len(served) :], strict=True):
            assert_same(torch, outcome_of(call), theirs, atol=1e-5, rtol=0)


def test_a_spectral_loss_trains_on_winners(hooks, learn_hooked, package, torch):
    x, window = torch.randn(2, 50, requires_grad=True), torch.rand(12) + 0.1

    def gradient(**more):
        spectrum = torch.stft(x, 16, 4, 12, window, normalized=True, return_complex=True)
        y = torch.istft(spectrum.mul_(2) * spectrum.detach().abs(), 16, 4, 12, window, length=47)
        return torch.autograd.grad(y.square().sum(), x, **more)[0]

    def second_gradient():
        return torch.autograd.grad(gradient(create_graph=True).square().sum(), x)[0]

    expected = gradient(), second_gradient()
    problems = learn_hooked(gradient)
    assert sorted(each.partition("direction=")[2].split(" ")[0] for each in problems) == [
        *("", "input_grad", "inverse", "inverse_grad")
    ]
    for language in LANGUAGES:
        hooks(language)
        assert (gradient() - expected[0]).norm() < 1e-5 * expected[0].norm()
        assert package.hook_counts() == {"tuned": 4}
        assert (second_gradient() - expected[1]).norm() < 1e-5 * expected[1].norm()


def test_an_stft_keeps_its_gradients_and_is_seen_by_tracers(hooks, learn_hooked, package, torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, window = torch.randn(40), torch.rand(16)

    def power(x, window=window):
        return torch.stft(x, 16, window=window, return_complex=True).abs().square().sum()

    def derivatives():
        leaves = [each.clone().requires_grad_() for each in (x, window)]
        with torch.autograd.forward_ad.dual_level():
            tangent = torch.autograd.forward_ad.unpack_dual(
                power(torch.autograd.forward_ad.make_dual(x, x))
            ).tangent
        return [
            torch.autograd.grad(power(leaves[0]), leaves[0]),
            torch.autograd.grad(power(x, leaves[1]), leaves[1]),
            tangent,
            torch.func.grad(power)(x),
            torch.func.vmap(power)(torch.stack([x, x])),
            make_fx(lambda x: power(x))(x)(2 * x),
        ]

    expected, value = derivatives(), power(x)
    learn_hooked(lambda: power(x))
    for language in LANGUAGES:
        hooks(language)
        torch.testing.assert_close(derivatives(), expected)
        before = package.hook_counts()["tuned"]  # vmap's loop makes plain calls
        for mode in (contextlib.nullcontext, torch.no_grad, torch.inference_mode):
            with mode():
                torch.testing.assert_close(power(x.clone()), value)
        assert package.hook_counts()["tuned"] == before + 3
        package.disable()
        torch.testing.assert_close(derivatives(), expected)


def test_threads_and_streams_share_a_winner_that_needs_a_workspace(hooks, package, tune, torch):
    tune.run("gemm", *flags(m=8, n=8, k=512, config="split_k=2,combine=workspace", max_trials=1))
    x, results = torch.ones(8, 512), []
    w = x.T.contiguous()
    if real_gpu():
        torch.cuda.synchronize()

    def work(factor):
        with torch.cuda.stream(torch.cuda.Stream()) if real_gpu() else contextlib.nullcontext():
            results.extend(torch.mm(x * factor, w).eq(512 * factor).all().item() for _ in range(10))

    for language in LANGUAGES:
        hooks(language)
        threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
        for thread in threads:
            thread.start()
            real_gpu() or thread.join()  # the emulator runs one launch at a time
        for thread in threads:
            thread.join()
        assert package.hook_counts() == {"tuned": 40}
    assert results == [True] * 80


@pytest.mark.gpu
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_cuda_graph_captures_a_winner(hooks, package, tune, torch, language):
    tune.run("gemm", *flags(m=8, n=8, k=4096, config="split_k=2,combine=workspace", max_trials=1))
    x, w, graph = torch.ones(8, 4096), torch.ones(4096, 8), torch.cuda.CUDAGraph()
    hooks(language)
    with torch.cuda.graph(graph):
        y = x @ w
    package.disable()
    x *= 2
    graph.replay()
    assert (package.hook_counts(), (y == 8192).all()) == ({"tuned": 1}, True)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_winner_without_a_verdict_is_not_used_and_is_named_once(
    hooks, package, tune, torch, capfd, language
):
    tune.run("gemm", *flags(m="1..4", n=4, k=4, max_trials=1))
    hooks(language, 0)
    capfd.readouterr()
    for m in (1, 2, 2, 5):
        assert (torch.ones(m, 4) @ torch.ones(4, 4) == 4).all()
    assert package.hook_counts() == {"untimed": 3, "miss": 1}
    assert capfd.readouterr().err.count("`tune run -- COMMAND` times them") == 1


def test_a_damaged_database_costs_one_line_and_misses_read_nothing(
    hooks, package, tune, torch, capfd
):
    tune.run("gemm", *flags(m="1..2", n=4, k=4, max_trials=1))
    hooks()
    w = torch.ones(4, 4)
    torch.ones(3, 4) @ w
    tune.db.write_bytes(b"x" * 9999)
    capfd.readouterr()
    assert all((torch.ones(m, 4) @ w == 4).all() for m in range(3, 30))
    assert capfd.readouterr().err == ""
    assert all((torch.ones(m, 4) @ w == 4).all() for m in (1, 2))
    assert capfd.readouterr().err.count("PyTorch's own kernels run") == 1


def test_an_old_pytorch_gets_one_line(hooks, package, torch, monkeypatch, capfd):
    monkeypatch.delattr(torch.library, "get_kernel")
    assert not package.enable()
    assert "need PyTorch 2.9 or later" in capfd.readouterr().err


def test_a_compiler_that_fails_leaves_the_hooks_in_python(
    hooks, package, tune, torch, monkeypatch, capfd
):
    monkeypatch.setenv("CXX", "false")
    monkeypatch.setenv("TUNE_CACHE", str(tune.folder))
    for compiles in (True, False):
        assert package.enable()
        torch.ones(2, 2) @ torch.ones(2, 2)
        package.disable()
        said = capfd.readouterr().err
        assert ("run from Python" in said, "compiling" in said) == (True, compiles)
    assert package.hook_counts() == {"miss": 2}


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "mm",
        "addmm",
        "bmm",
        "baddbmm",
        "nn.functional.conv1d",
        "nn.functional.conv_transpose1d",
        "stft",
        "istft",
    ],
)
def test_pytorchs_own_samples(hooks, learn_hooked, package, torch, name):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    vars(torch.backends)["__allow_nonbracketed_mutation_flag"] = True  # that import clears it
    device = "cuda" if real_gpu() else "cpu"
    torch.set_default_device(None)
    calls = []
    for info in (each for each in op_db if each.name == name):
        dtypes = [torch.float32, torch.bfloat16][: 1 + bool(real_gpu() and "stft" not in name)]
        dtypes = [torch.complex64] if name == "istft" else dtypes
        samples = [each for dtype in dtypes for each in info.sample_inputs(device, dtype)]
        samples += (
            [each.sample_input for each in info.error_inputs(device)]
            if info.error_inputs_func
            else []
        )
        calls += [lambda info=info, s=s: info(s.input, *s.args, **s.kwargs) for s in samples]
    expected = [outcome_of(call) for call in calls]
    learn_hooked(lambda: [outcome_of(call) for call in calls])
    for language in LANGUAGES:
        hooks(language)
        for call, theirs in zip(calls, expected, strict=True):
            share = (
                0 if isinstance(theirs, str) or not theirs.numel() else theirs.abs().max().item()
            )
            share *= (
                2e-2
                if getattr(theirs, "dtype", None) == torch.bfloat16
                else 2e-3
                if "conv" in name
                else 1e-5
            )
            assert_same(torch, outcome_of(call), theirs, atol=share, rtol=0)
        counts = package.hook_counts()
        assert (counts["tuned"] > 0, counts["miss"]) == (True, 0)
    print(f"{name}: {counts['tuned']} of {len(calls)} samples ran a winner")
