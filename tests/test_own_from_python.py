"""A user's own kernel from Python: tuned against a function, and called on arrays."""

import sys

import numpy as np
import pytest

from command import EXAMPLES

SOFTMAX = EXAMPLES / "softmax.lua"
SAXPY = EXAMPLES / "saxpy.lua"


def test_a_softmax_is_tuned_against_pytorch_and_called_and_compiled(package, torch):
    seen = []

    def reference(x, rows):
        seen.append((type(x), x.shape[0] == rows))
        return torch.softmax(x, -1)

    fields, x = {"rows": (1, 9), "columns": 70}, torch.randn(9, 70)
    tuned = package.tune_kernel(SOFTMAX, fields, reference=reference, inputs={"x": x}, max_trials=2)
    assert (tuned.result["status"], set(seen)) == ("ok", {(torch.Tensor, True)})

    softmax = package.Kernel(SOFTMAX, fields)
    compiled = torch.compile(lambda x: 2 * softmax(x + 1), backend="aot_eager", fullgraph=True)
    for view in (x, x[:4], x[1:3], x[::3], x[:1]):
        torch.testing.assert_close(softmax(view), view.softmax(-1))
        torch.testing.assert_close(compiled(view), 2 * view.softmax(-1))
    out = torch.empty_like(x)
    assert softmax(x, y=out) is out

    for call, message in [
        (lambda: softmax(x.double()), "x must be float32, not float64"),
        (lambda: softmax(x[:, :69]), r"x must have the shape \(9, 70\), not the shape \(9, 69\)"),
        (lambda: softmax(x[0]), r"x must have the shape \(70, 70\)"),
        (lambda: softmax(x, y=out[:8]), "y must have the shape"),
        (lambda: softmax(x, y=out.T.contiguous().T), "y must be contiguous"),
        (lambda: softmax(x, x), "softmax takes x"),
        (lambda: softmax(x, z=1), "has no argument z"),
        (lambda: softmax(x.repeat(2, 1)), "no winner for softmax columns=70 rows=18"),
        (lambda: softmax(x.clone().requires_grad_()), "has no gradient"),
    ]:
        with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
            call()


def test_numpy_is_the_reference_for_random_inputs_floats_and_an_inout(package, cupy):
    saxpy = package.tune_kernel(
        SAXPY, {"n": 60, "a": 0.123456789}, reference=lambda x, y, a: a * x + y, max_trials=1
    )
    x, y = (cupy.asarray(np.full((6, 10), value, np.float32)) for value in (1, 0))
    assert saxpy(x, y) is y
    assert (cupy.asnumpy(y) == np.float32(0.123456789)).all()
    assert (cupy.asnumpy(saxpy(x, y * 0, a=3)) == 3).all()


def test_a_reference_that_disagrees_or_fails_stores_nothing(package, cupy):
    def tune(reference, **more):
        return package.tune_kernel(SAXPY, {"n": 60}, reference=reference, max_trials=1, **more)

    with pytest.raises(package.Error, match="no candidate passed"):
        tune(lambda x, y: x - y, inputs={"x": cupy.asarray(np.ones(60, np.float32))})
    with pytest.raises(package.Error, match="the reference failed: ZeroDivisionError") as raised:
        tune(lambda x, y: 1 / 0)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(package.Error, match="y must have 60 elements"):
        tune(lambda x, y: x[1:])
    with pytest.raises(TypeError, match="saxpy has no buffer z"):
        tune(None, inputs={"z": np.ones(60)})
    assert package.lookup("saxpy n=60") is None
    assert tune(lambda x, y, a: a * x + y).result["status"] == "ok"


def test_the_command_asks_for_a_reference_that_the_space_lacks(tune):
    assert "unless libtune.tune_kernel gives it one" in tune.refusal("kernel", "--space", SOFTMAX)


@pytest.mark.gpu
def test_the_example(installed):
    assert "agrees" in installed.run(EXAMPLES / "softmax.py", program=sys.executable).stdout


@pytest.mark.gpu
def test_a_call_is_captured_in_a_graph(package, torch):
    x, graph = torch.randn(8, 70), torch.cuda.CUDAGraph()
    softmax = package.tune_kernel(
        SOFTMAX,
        {"rows": 8, "columns": 70},
        reference=lambda x: x.softmax(-1),
        inputs={"x": x},
        max_trials=1,
    )
    with torch.cuda.graph(graph):
        y = softmax(x)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, x.softmax(-1))
