"""The Python package. What needs PyTorch is skipped without it."""

import ctypes
import os
import runpy
import subprocess
import sys
import threading

import numpy as np
import pytest
from libtune import _command, _native, _route, _weights

from command import ROOT


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def test_the_structs_are_laid_out_as_in_the_header(offline):
    ours = {f"TUNE_FLAG_{flag.name}": flag.value for flag in _native.Flag}
    for name in ("Info", "Tensor", "Argument", "Workspace", "Route", "PackArgs"):
        structure, name = (
            getattr(_native, f"C{name}"),
            f"tune_{name.lower().replace('args', '_args')}",
        )
        ours[f"sizeof({name})"] = ctypes.sizeof(structure)
        for member, _ in structure._fields_:
            ours[f"offsetof({name}, {member})"] = getattr(structure, member).offset
    ours |= {f"TUNE_OUTCOME_{name.upper()}": i for i, name in enumerate(_route.OUTCOMES)}
    for name in ("NONE", "OTHER", "INTEGER", "REAL", "LIST", "TENSOR", "CONJUGATE"):
        ours[f"TUNE_OPERAND_{name}"] = getattr(_route, name)
    for name in ("HEAD_WORDS", "MOST_RANK", "MOST_OPERANDS", "BEYOND_F32"):
        ours[f"TUNE_{name}"] = getattr(_route, name)
    dtypes = ["F32", "F16", "BF16", "F64", "E4M3", "I8", "U8", "I32", "U32", "C64", "C128"]
    ours |= {f"TUNE_{x}": code for x, code in zip(dtypes, _route.DTYPES.values(), strict=True)}
    layouts = {name.upper().replace("-", "_"): each[0] for name, each in _weights.LAYOUTS.items()}
    ours |= {f"TUNE_{name}": number for name, number in layouts.items()}
    ours |= {f"TUNE_{status.name}": status.value for status in _native.Status}
    checks = (f'_Static_assert({what} == {value}, "{what}");' for what, value in ours.items())
    offline.write("a.c", "\n".join(["#include <torch/route.h>", *checks]))
    assert offline.run(f"-I{ROOT}/runtime", "-c", "a.c", program="cc").stderr == ""


@pytest.mark.parametrize(
    ("a", "b", "view", "key"),
    [
        ((2, 3, 8), (8, 12), lambda a, b: (a, b), "m=6 n=12 k=8 dtype=f32 layout=nn"),
        ((8, 4), (12, 9), lambda a, b: (a.T, b[:, 1:].T), "layout=tt align_b=4"),
        ((2, 3, 4, 8), (2, 3, 8, 4), lambda a, b: (a, b), "m=4 n=4 k=8 batch=6"),
        ((3, 5, 8), (8, 4), lambda a, b: (a[:, :4], b), "m=4 n=4 k=8 batch=3"),
        ((8,), (8, 4), lambda a, b: (a, b), "m=1 n=4 k=8"),
    ],
)
def test_matmul_reads_views_where_they_lie(package, learn, cupy, a, b, view, key):
    x, y = view(cupy.asarray(whole(*a)), cupy.asarray(whole(*b)))
    (result,) = learn(lambda: package.matmul(x, y, activation="relu"))
    assert set(key.split()) <= set(result["key"].split())
    got = package.matmul(x, y, activation="relu")
    assert package.counts == {"tuned": 1}
    assert (cupy.asnumpy(got) == np.maximum(np.matmul(*view(whole(*a), whole(*b))), 0)).all()


def test_linear_works_from_a_thread_that_has_no_context(package, cupy):
    problem = {"m": (1, 8), "n": 8, "k": 16, "dtype": "f16", "layout": "nt", "bias": True}
    package.tune("gemm", **problem, max_trials=1, config={"family": "mma"})
    x, w, b = (whole(*shape, dtype=np.float16) for shape in ((5, 16), (8, 16), (8,)))
    arrays, got = [cupy.asarray(each) for each in (x, w, b)], []
    thread = threading.Thread(target=lambda: got.append(package.linear(*arrays)))
    thread.start()
    thread.join()
    assert (cupy.asnumpy(got[0]) == x @ w.T + b).all()
    assert package.lookup("gemm m=5 n=8 k=16 dtype=f16 layout=nt bias=1").match == "range"
    assert package.lookup("gemm m=5 n=8 k=16") is None


@pytest.mark.parametrize("order", ["ncl", "nlc"])
def test_conv1d_follows_the_layout_of_its_input(package, learn, cupy, order):
    x, w = whole(2, 4, 20), whole(4, 1, 3)
    turned = cupy.asarray(x.swapaxes(1, 2).copy()).swapaxes(1, 2)
    signal = cupy.asarray(x) if order == "ncl" else turned

    def call():
        return package.conv1d(signal, cupy.asarray(w), padding="causal", dilation=(2,), groups=4)

    assert learn(call)[0]["problem"]["layout"] == order
    padded = np.pad(x, [(0, 0), (0, 0), (4, 0)])
    expected = sum(padded[..., 2 * i : 2 * i + 20] * w[:, :, i] for i in range(3))
    got = call()
    assert got.strides == signal.strides
    assert (cupy.asnumpy(got) == expected).all()


def test_spectrograms_are_indexed_by_bin_and_then_frame(package, learn, cupy):
    x, window, filters = whole(2, 100), whole(16) + 4, np.triu(whole(3, 9) + 4)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (8, 8)]), 16, 1)[:, ::4]
    bins = np.fft.rfft(frames * window).swapaxes(1, 2) / 4
    signal, bank = cupy.asarray(x), package.mel_bank(cupy.asarray(filters))
    how = {"window": cupy.asarray(window), "pad_mode": "constant", "normalized": True}
    for call, expected in [
        (lambda: package.stft(signal, 16, **how), bins),
        (
            lambda: package.mel_spectrogram(signal, bank, 16, **how, power=1, log_base=2),
            np.log2(filters @ abs(bins)),
        ),
    ]:
        learn(call)
        np.testing.assert_allclose(cupy.asnumpy(call()), expected, atol=1e-4)
        assert package.counts == {"tuned": 1}


def test_failures_name_their_cause(package, tune, cupy):
    x = cupy.asarray(whole(4, 4))
    with pytest.raises(package.Error, match="is missing or empty"):
        package.use_database(strict=True)
    with pytest.raises(package.Error, match="did you mean"):
        package.tune("gemm", dtpye="f16")
    with pytest.raises(ValueError, match="not 'tanh'"):
        package.matmul(x, x, activation="tanh")
    with pytest.raises(TypeError, match="a PyTorch tensor or a CuPy array"):
        package.matmul(whole(4, 4), x)
    package.tune("gemm", m=1, n=1, k=1, max_trials=1)
    package.use_database(tune.db, strict=True)
    with pytest.raises(package.Error, match="gemm m=4 n=4 k=4") as raised:
        package.matmul(x, x)
    assert raised.value.status == package.Status.STRICT_MISS


def test_the_module_is_the_command():
    env = dict(os.environ, PYTHONPATH=ROOT / "runtime" / "python")
    done = subprocess.run([sys.executable, "-m", "libtune", "gem"], env=env, capture_output=True)
    assert done.returncode == 2
    assert b"did you mean" in done.stderr


def test_each_reason_for_pytorchs_operator_is_counted(package, tune, torch):
    x, w = torch.randn(4, 8), torch.randn(8, 4)

    def outcome(a, b):
        package.counts.clear()
        torch.testing.assert_close(package.matmul(a, b, activation="silu"), torch.nn.SiLU()(a @ b))
        (counted,) = package.counts.elements()
        return counted

    assert outcome(x, w) == "miss"
    package.tune("gemm", m=4, n=4, k=8, activation="silu", max_trials=1)
    assert outcome(x, w) == "tuned"
    with torch.autograd.forward_ad.dual_level():
        assert outcome(x, w) == "gradient"
    assert outcome(x[:, ::2], w[::2]) == "unsupported"
    assert outcome(x.cfloat(), w.cfloat()) == "unsupported"
    assert outcome(x[:0], w) == "unsupported"
    tune.query("UPDATE winners SET vendor = 'cuBLAS', vendor_us = time_us / 2")
    package.use_database()
    assert outcome(x, w) == "vendor"
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        package.matmul(x, x)


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_a_model_gives_pytorchs_results_before_and_after_tuning(package, learn, torch, backend):
    audio, window, filters = torch.randn(2, 200), torch.hann_window(20), torch.rand(8, 17)
    taps, bias, weight = torch.randn(4, 8, 4), torch.randn(4), torch.randn(12, 4)
    bank, functional = package.mel_bank(filters), torch.nn.functional

    def model(x):
        x = package.mel_spectrogram(x, bank, 32, 8, 20, window, log_base=10) / 4
        x = package.conv1d(x, taps, bias, padding="same", activation="gelu_tanh")
        return package.linear(x.mT, weight)

    x = (filters @ torch.stft(audio, 32, 8, 20, window, return_complex=True).abs() ** 2).log10()
    x = functional.conv1d(functional.pad(x.double() / 4, (1, 2)), taps.double(), bias.double())
    expected = functional.gelu(x, approximate="tanh").float().mT @ weight.T
    torch.compiler.reset()
    run = torch.compile(model, backend=backend, fullgraph=True) if backend else model
    torch.testing.assert_close(run(audio), expected, atol=3e-2, rtol=0)  # cuDNN may use TF32
    assert package.counts == {"miss": 3}
    learn(lambda: run(audio))
    torch.testing.assert_close(run(audio), expected, atol=1e-4, rtol=1e-4)
    assert package.counts == {"tuned": 3}


def test_a_compiled_call_has_a_gradient(package, torch):
    x, w = torch.randn(4, 8), torch.randn(3, 8, requires_grad=True)
    torch.compile(package.linear, backend="aot_eager", fullgraph=True)(x, w).sum().backward()
    torch.testing.assert_close(w.grad, x.sum(0).expand(3, 8))


def test_the_compiler_is_not_shown_the_table_of_modules(package, torch):
    def model(x):
        return package.stft(package.linear(x, x), 4, return_complex=False)

    traced = torch._dynamo.explain(model)(torch.eye(8))
    assert traced.graph_count == 1
    assert [guard.name for guard in traced.out_guards if "sys.modules" in guard.name] == []


def test_lazy_flags_count(package, torch):
    package.tune("gemm", m=4, n=1, k=1, align_a=4, max_trials=1)
    v, one = torch.arange(1.0, 5.0).reshape(4, 1), torch.ones(1, 1)
    negated = torch.complex(0 * v, v).conj().imag
    assert torch.equal(package.matmul(torch.complex(0 * v, v).imag, one), v)
    assert torch.equal(package.matmul(negated, one), -v)
    assert package.counts == {"tuned": 1, "unsupported": 1}


def test_tracers_see_pytorchs_operator(package, torch):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    package.tune("gemm", m=4, n=4, k=4, max_trials=1)
    x = torch.eye(4)
    for pre_dispatch in (False, True):
        graph = make_fx(lambda a, b: package.matmul(a, b), pre_dispatch=pre_dispatch)(x, x + 0)
        assert torch.equal(graph(3 * x, x), 3 * x)
    with FlopCounterMode(display=False) as counter:
        package.matmul(x, x)
    assert counter.get_total_flops() == 128
    assert torch.equal(torch.func.functionalize(package.matmul)(2 * x, x), 2 * x)


@pytest.mark.parametrize("precision", ["f32", "tf32"])
def test_a_miss_runs_in_the_precision_that_was_asked_for(package, torch, precision):
    from torch.utils._python_dispatch import TorchDispatchMode

    flags = {"mm": torch.backends.cuda.matmul, "convolution": torch.backends.cudnn.conv}
    before, seen = [each.fp32_precision for each in flags.values()], {}

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments, keywords=None):
            if (name := operator.__name__.split(".")[0]) in flags:
                seen[name] = flags[name].fp32_precision == "tf32"
            return operator(*arguments, **keywords or {})

    package.set_f32_precision(precision)
    with Watcher():
        package.matmul(torch.ones(4, 4), torch.ones(4, 4))
        package.conv1d(torch.ones(1, 4, 9), torch.ones(4, 4, 3))
    assert seen == dict.fromkeys(flags, precision == "tf32")
    assert [each.fp32_precision for each in flags.values()] == before


def test_the_operators_may_replace_pytorchs(package, torch, monkeypatch):
    x, functional = torch.randn(2, 3, 40), torch.nn.functional
    calls = [
        (functional, "linear", lambda: functional.linear(x, x[0])),
        (functional, "conv1d", lambda: functional.conv1d(x, x[..., :3], padding="same")),
        (torch, "matmul", lambda: torch.matmul(x, x.mT)),
        (torch, "stft", lambda: torch.stft(x[0], 16, window=x[0, 0, :16], return_complex=True)),
    ]
    for module, name, call in calls:
        expected = call()
        monkeypatch.setattr(module, name, getattr(package, name))
        torch.testing.assert_close(call(), expected, atol=2e-2, rtol=0)  # cuDNN may use TF32


@pytest.mark.filterwarnings("ignore:stft with return_complex=False")
def test_stft_takes_all_of_pytorchs_arguments(package, learn, torch):
    x, window = torch.randn(2, 100), torch.rand(10)
    usual = dict(n_fft=16, win_length=10, window=window, center=False, return_complex=True)
    learn(lambda: package.stft(x, **usual))
    for changes in [{"align_to_window": True}, {"window": window * 1j}, {"return_complex": False}]:
        arguments = usual | changes
        torch.testing.assert_close(package.stft(x, **arguments), torch.stft(x, **arguments))


def test_channels_stay_last_where_a_gradient_is_needed(package, torch):
    x, w = torch.randn(2, 9, 4, requires_grad=True).mT, torch.randn(6, 4, 3)
    assert package.conv1d(x, w).stride() == package.conv1d(x.detach(), w).stride() == (42, 1, 6)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(2, 16, 24).chunk(2, 1)[0],
        lambda x: x.reshape(2, 16, 24)[..., 8:16].transpose(1, 2),
        lambda x: x.reshape(8, 4, 24).transpose(0, 1),
    ],
    ids=["chunk", "slice", "interleaved"],
)
def test_views_of_a_signal_reach_a_winner(package, learn, torch, view):
    x, w = view(torch.tensor(whole(768))), torch.tensor(whole(8, 1, 4))
    learn(lambda: package.conv1d(x, w, padding=3, groups=8))
    expected = torch.nn.functional.conv1d(x, w, padding=3, groups=8)
    assert torch.equal(package.conv1d(x, w, padding=3, groups=8), expected)
    assert package.counts == {"tuned": 1}


def test_a_reversed_cupy_array_gives_the_right_values(package, torch, cupy):
    x, w = whole(1, 1, 9), whole(1, 1, 3)
    got = package.conv1d(cupy.asarray(x), cupy.asarray(w)[..., ::-1])
    assert (cupy.asnumpy(got).ravel() == np.convolve(x.ravel(), w.ravel(), "valid")).all()


def test_the_wheels_libraries_come_after_the_toolkits(tmp_path, monkeypatch):
    (tmp_path / "nvidia/cudnn/lib").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    folders = _command.environment()["LD_LIBRARY_PATH"].split(":")
    assert folders.index(f"{tmp_path}/lib64") < folders.index(f"{tmp_path}/nvidia/cudnn/lib")


def test_a_cupy_miss_runs_pytorchs_operator(package, torch, cupy):
    got = package.matmul(cupy.asarray(whole(4, 8)), cupy.asarray(whole(8, 2)))
    assert (cupy.asnumpy(got) == whole(4, 8) @ whole(8, 2)).all()
    assert package.counts == {"miss": 1}


def test_whispers_front_end_goes_through_the_loop(package, torch):
    example = runpy.run_path(str(ROOT / "runtime" / "examples" / "whisper.py"))
    audio = torch.randn(2, 3200)
    with torch.no_grad():
        model = example["FrontEnd"](16, audio.device)
        example["record_and_tune"](model, audio, max_trials=1, timeout="60s")
        package.use_database(yield_to_vendor=False)
        package.counts.clear()
        ours, theirs = model.with_libtune(audio), model.with_pytorch(audio)
    assert package.counts == {"tuned": 3}
    torch.testing.assert_close(ours, theirs, atol=4e-3, rtol=4e-3)


@pytest.mark.gpu
def test_a_cuda_graph_outlives_later_tuning(package, torch):
    package.tune("gemm", m=8, n=8, k=4096, config="split_k=2", max_trials=1)
    x, w, graph = torch.ones(8, 4096), torch.ones(4096, 8), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = package.matmul(x, w)
    package.tune("gemm", m=8, n=8, k=4096, max_trials=2)
    package.matmul(x.mul_(2), w)
    graph.replay()
    assert package.counts == {"tuned": 2}
    assert (y == 8192).all()


@pytest.mark.parametrize("way", ["eager", "autocast", "compiled"])
def test_training_reaches_winners(package, learn, torch, way):
    shapes = (2, 8, 4), (4, 2, 3), (4,), (6, 8), (6,), (2, 6, 3)
    leaves = [torch.tensor(whole(*shape) / 4, requires_grad=True) for shape in shapes]
    functional = torch.nn.functional

    def ours(x, taps, bias, weight, offset, other):
        y = package.conv1d(x.mT, taps, bias, padding="causal", groups=2, activation="silu")
        return package.matmul(package.linear(y, weight, offset, activation="gelu"), other)

    def theirs(x, taps, bias, weight, offset, other):
        y = functional.silu(functional.conv1d(functional.pad(x.mT, (2, 0)), taps, bias, groups=2))
        return functional.gelu(functional.linear(y, weight, offset)) @ other

    def gradients(model):
        with torch.autocast(leaves[0].device.type, torch.bfloat16, enabled=way == "autocast"):
            y = model(*leaves)
        assert y.dtype == (torch.bfloat16 if way == "autocast" else torch.float32)
        return torch.cat([each.flatten() for each in torch.autograd.grad(y.square().sum(), leaves)])

    torch.compiler.reset()
    model = torch.compile(ours, backend="aot_eager", fullgraph=True) if way == "compiled" else ours
    learn(lambda: gradients(model))
    expected = gradients(theirs)
    assert (gradients(model) - expected).norm() < (
        3e-2 if way == "autocast" else 2e-3
    ) * expected.norm()
    assert package.counts == {"tuned": 9}


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_transposed_layer_with_its_epilogue_and_gradients(package, learn, torch, channels_last):
    shapes = (2, 4, 5), (4, 3, 4), (6,), (2, 6, 11)
    leaves = [torch.tensor(whole(*shape)) for shape in shapes]
    leaves = [
        (each.mT.contiguous().mT if channels_last and len(each) == 2 else each).requires_grad_()
        for each in leaves
    ]
    *operands, residual = leaves
    functional, layer = torch.nn.functional, dict(stride=2, padding=1, output_padding=1, groups=2)

    def ours():
        epilogue = dict(activation="leaky_relu", negative_slope=0.25, residual=residual)
        return package.conv_transpose1d(*operands, **layer, **epilogue)

    def theirs():
        y = functional.conv_transpose1d(*operands, **layer)
        return functional.leaky_relu(y, 0.25) + residual

    def results(model):
        with torch.no_grad():
            fused = model()
        return [fused, *torch.autograd.grad(model().sum(), leaves)]

    assert all(map(torch.equal, results(ours), results(theirs)))
    learn(lambda: results(ours))
    assert all(map(torch.equal, results(ours), results(theirs)))
    assert package.counts == {"tuned": 4}
    with pytest.raises(ValueError, match="gelu_tanh or silu, not 'leaky_relu'"):
        package.matmul(residual, residual, activation="leaky_relu")


@pytest.mark.parametrize(
    "settings",
    [
        dict(n_fft=16, normalized=True),
        dict(n_fft=21, hop_length=4, win_length=15, onesided=False),
        dict(n_fft=16, center=False),
    ],
    ids=str,
)
def test_a_masked_round_trip_and_its_gradients(package, learn, torch, settings):
    x = torch.randn(2, 40, requires_grad=True)
    settings = settings | dict(window=torch.rand(settings.get("win_length", 16)) + 0.1)
    mask = torch.rand_like(torch.stft(x, **settings, return_complex=True).abs()).requires_grad_()

    def ours():
        return package.istft(package.stft(x, **settings), **settings, length=38, mask=mask)

    def theirs():
        spectrum = torch.stft(x, **settings, return_complex=True)
        return torch.istft(spectrum * mask, **settings, length=38)

    def results(model):
        with torch.no_grad():
            fused = model()
        return [fused, *torch.autograd.grad(model().square().sum(), [x, mask])]

    torch.testing.assert_close(results(ours), results(theirs), atol=1e-4, rtol=1e-4)
    learn(lambda: results(ours))
    torch.testing.assert_close(results(ours), results(theirs), atol=1e-4, rtol=1e-4)
    assert package.counts == {"tuned": 6}
    with torch.no_grad(), pytest.raises(package.Error, match="overlaps sum to zero"):
        settings["window"].zero_()
        ours()


def test_gradients_of_broadcast_products_and_their_own_gradients(package, torch):
    for shapes in [((3,), (3, 2)), ((2, 1, 2, 3), (4, 3, 2)), ((2, 3), (2, 3, 2)), ((2, 3), (3,))]:
        leaves = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
        assert torch.autograd.gradcheck(package.matmul, leaves)
        assert torch.autograd.gradgradcheck(package.matmul, leaves)


def test_threads_may_make_their_first_calls_together(installed):
    script = """if True:
        import concurrent.futures, libtune, torch
        x = torch.ones(2, 2)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            print(sum(y.sum().item() for y in pool.map(libtune.matmul, [x] * 8, [x] * 8)))
    """
    assert installed.run("-c", script, program=sys.executable).stdout == "64.0\n"
