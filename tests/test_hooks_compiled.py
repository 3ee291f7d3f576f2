"""The hooks under torch.compile."""

import pytest

from hooked import LANGUAGES


def test_compiled_code_reaches_winners(hooks, learn_hooked, package, torch):
    torch.compiler.reset()
    x, w, taps, window = (
        torch.randn(2, 4, 16),
        torch.randn(32, 16),
        torch.randn(4, 4, 3),
        torch.rand(16),
    )

    def model(x):
        y = torch.nn.functional.linear(torch.conv1d(x, taps, padding=1).relu(), w)
        return torch.view_as_real(torch.stft(y.flatten(1), 16, window=window, return_complex=True))

    compiled, expected = torch.compile(model, fullgraph=True), model(x)
    learn_hooked(lambda: (model(x), compiled(x)))
    hooks()
    torch.compiler.reset()
    compiled(x)
    hooks()
    assert (compiled(x) - expected).norm() < 2e-3 * expected.norm()
    assert package.hook_counts() == {"tuned": 3}
    package.disable()
    assert (compiled(x) - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("mode", ["no_grad", "enable_grad", "inference_mode"])
def test_a_transform_without_a_winner_compiles_as_it_does_without_the_hooks(
    hooks, torch, language, mode
):
    from torch._dynamo.backends.common import aot_autograd

    x, window = torch.randn(2, 96, requires_grad=True), torch.rand(16) + 0.1

    def there_and_back(x):
        return torch.istft(torch.stft(x, 16, window=window, return_complex=True), 16, window=window)

    @getattr(torch, mode)()
    def traced():
        graphs = []
        backend = aot_autograd(fw_compiler=lambda graph, _: graphs.append(graph) or graph)
        torch.compiler.reset()
        for each in (torch.ops.aten.stft, torch.ops.aten.istft):
            each.default._dispatch_cache.clear()  # as in a new process
        compiled = torch.compile(there_and_back, backend=backend, fullgraph=True, dynamic=True)
        for length in (96, 80):
            given = x[:, :length].clone()
            torch.testing.assert_close(compiled(given), given)
        return [[str(node.target) for node in each.graph.nodes] for each in graphs]

    theirs = traced()
    hooks(language)
    assert traced() == theirs


@pytest.mark.filterwarnings("ignore")
def test_compiled_code_reaches_an_inverse_transforms_winner(hooks, learn_hooked, package, torch):
    spectrum, window = torch.randn(2, 12, 9, dtype=torch.complex64).mT, torch.rand(16) + 0.1
    spectrum[:, [0, 8]] = 1

    def model(x):
        return torch.istft(x, n_fft=16, window=window, length=40) + (x * 2).istft(16)[:, :40]

    def compiled():
        torch.compiler.reset()
        return torch.compile(model, fullgraph=True)(spectrum)

    expected = model(spectrum)
    assert len(learn_hooked(compiled)) == 2
    hooks()
    torch.testing.assert_close(compiled(), expected)
    assert package.hook_counts() == {"tuned": 2}
