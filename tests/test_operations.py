"""Every built-in operation, through its descriptor: random problems are tuned against each of the
two references, and their winners meet the operation's oracle through the generic call."""

import importlib
import pkgutil
import re
from ctypes import byref, sizeof

import numpy as np
import ops
import pytest

from arithmetic import decode, encode, uniform
from command import flags, random_problems, real_gpu
from library import BAD_ARGUMENT, INPUT, MISS, OK, OUTPUT, Tensor
from spaces import planted, unruly

NAMES = [module.name for module in pkgutil.iter_modules(ops.__path__)]
PASSES = [
    (name, kind)
    for name in NAMES
    for kind in getattr(importlib.import_module(f"ops.{name}"), "KINDS", [None])
]
TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "float64": "f64"}
TYPES |= {"float8_e4m3fn": "e4m3", "int32": "i32", "complex64": "f32", "complex32": "f16"}
TYPES |= {"int8": "i8", "uint8": "u8", "uint32": "u32", "complex128": "f64"}


class Stored:
    """A tensor on the GPU, laid out as tune_shape says."""

    def __init__(self, library, tensor, values):
        self.is_complex = tensor.dtype_name.startswith(b"complex")
        steps = zip(tensor.shape[: tensor.rank], tensor.strides, strict=False)
        self.places = sum(np.ix_(*(np.arange(size) * stride for size, stride in steps)))
        flat = np.full((self.places.max() + 1, 1 + self.is_complex), np.nan)
        flat[self.places, 0] = np.real(values)
        flat[self.places, 1:] = np.imag(values)[..., None] if np.iscomplexobj(values) else np.nan
        self.part = TYPES[tensor.dtype_name.decode()]
        self.memory = library.upload(encode(flat, self.part))

    def read(self):
        parts = decode(self.memory.read(), self.part)[self.places]
        return parts @ [1, 1j] if self.is_complex else parts[..., 0]


def check_generic_call(library, op, text, p):
    generator, tensors = np.random.default_rng(len(text)), library.tensors(text)
    chosen = op.choose_inputs(p, library, generator) if hasattr(op, "choose_inputs") else {}
    stored, inputs = {}, {}
    for name, tensor in tensors.items():
        wholes = {b"complex64": "c64", b"complex128": "c128"}
        dtype = wholes.get(tensor.dtype_name, TYPES[tensor.dtype_name.decode()])
        values = uniform(generator, tensor.shape[: tensor.rank], dtype)
        values = np.nan if tensor.role == OUTPUT else chosen.get(name, values)
        stored[name] = Stored(library, tensor, values)
        if tensor.role != OUTPUT:
            inputs[name] = stored[name].read()
    buffers = {name: each.memory for name, each in stored.items()}
    assert library.call(text, **buffers) == OK, library.message
    expected = op.oracle(p, **inputs)
    assert set(expected) == {name for name, tensor in tensors.items() if tensor.role != INPUT}
    for name, values in expected.items():
        op.assert_close(p, stored[name].read(), values)


def test_each_operation_has_a_module_and_no_new_one_can_take_a_users_name(offline):
    listed = re.findall(r"^  (\w+)", offline.run("--help").stdout.split("OP is one of:")[1], re.M)
    assert set(listed) - {"kernel", "tune"} == set(NAMES)
    for name in set(NAMES) - {"gemm", "conv1d", "stft"}:
        assert offline.json("space", name, "--arch", "sm_80")["op"] == f"tune.{name}"


@pytest.mark.parametrize(("group", "seeds"), random_problems(12), ids=str)
@pytest.mark.parametrize(("name", "kind"), PASSES)
def test_random_candidates_of_random_problems(tune, library, needs, name, kind, group, seeds):
    op = importlib.import_module(f"ops.{name}")
    problems = [op.random_problem(seed, *[kind] * bool(kind)) for seed in seeds]
    needs(89 if group % 3 == 0 else 90)
    reference = "plain" if group % 4 else "vendor"
    candidates = 2 if not real_gpu() else 4 if group < 3 else 1  # compiling takes most of the time
    results = tune.try_table(name, problems, candidates, seeds[0], reference)
    for problem, result in zip(problems, results, strict=True):
        text = " ".join([result["op"], *(f"{field}={value}" for field, value in problem.items())])
        check_generic_call(library, op, text, result["problem"] | problem)
        if hasattr(op, "check_typed_call") and (name != "gemm" or not kind):
            op.check_typed_call(library, **problem)


def test_the_plain_reference_rejects_a_wrong_kernel(tune):
    tune.run(*planted(tune, "none", "drops_one_term"), *flags(m=70, n=70, k=70, reference="plain"))
    assert [outcome for outcome, _ in tune.outcomes().values()] == ["ok", "wrong"]


def test_shapes_have_the_descriptors_order_and_the_layouts_strides(library):
    def described(problem):
        return {
            name: (t.dtype_name.decode(), t.shape[: t.rank], t.strides[: t.rank])
            for name, t in library.tensors(problem).items()
        }

    assert described("gemm m=2 n=3 k=5 layout=nt dtype=e4m3 ldc=8 scales=row") == {
        "a": ("float8_e4m3fn", [1, 2, 5], [10, 5, 1]),
        "b": ("float8_e4m3fn", [1, 5, 3], [15, 1, 5]),
        "c": ("bfloat16", [1, 2, 3], [16, 8, 1]),
        "scale_a": ("float32", [2], [1]),
        "scale_b": ("float32", [3], [1]),
    }
    y = described("conv1d batch=2 cout=4 length=9 taps=3 stride=2 layout=nlc")["y"]
    assert y == ("float32", [2, 4, 4], [16, 1, 4])
    assert described("stft length=64 nfft=16")["out"] == ("complex64", [1, 17, 9], [153, 9, 1])
    for problem, name, message in [
        (b"gemm", b"bias", 'has no tensor "bias"'),
        (b"mine n=4", b"x", "mine is not a built-in operation"),
        (b"gemm m=0", b"a", "m must be from 1"),
    ]:
        assert library.c.tune_shape(problem, name, byref(Tensor(sizeof(Tensor)))) == BAD_ARGUMENT
        assert message in library.message


def test_fields_may_be_arguments_of_the_generic_call(tune, library):
    tune.run("gemm", *flags(m="1..4", n=4, k=4, bias=1, beta=1, max_trials=1))
    a, b, c, bias = (library.upload(np.ones(16, np.float32)) for _ in range(4))
    given = dict(a=a, b=b, c=c, bias=bias, m=3, beta=2.0, dtype=0)
    for expected in (7, 19):
        assert library.call("gemm n=4 k=4", **given) == OK, library.message
        assert c.read().tolist() == [expected] * 12 + [1] * 4
    for changes, status, message in [
        ({"m": 0}, OK, ""),
        ({"m": 5}, MISS, "gemm m=5"),
        ({"beta": 0.0}, MISS, "no winner"),
        ({"n": 4}, BAD_ARGUMENT, "n is given twice"),
        ({"dtype": 99}, BAD_ARGUMENT, "dtype must be one of"),
        ({"beta": 2}, BAD_ARGUMENT, "beta must be made with tune_real"),
        ({"scale_a": a}, BAD_ARGUMENT, 'no argument "scale_a"'),
        ({"a": library.upload(a.host, 2)}, BAD_ARGUMENT, "a is not aligned to its elements"),
    ]:
        assert library.call("gemm n=4 k=4", **given | changes) == status
        assert message in library.message
    assert c.read()[0] == 19


def test_the_generic_call_serves_ones_own_kernel(tune, library):
    tune.run(*unruly(tune, "right"))
    x, y = (library.upload(np.arange(64, dtype=np.float32)) for _ in "xy")
    assert library.call("twice", x=x, y=y, n=64) == OK, library.message
    assert (y.read() == 2 * np.arange(64)).all()
    assert library.call("twice", x=x, y=y, n=63) == MISS


def test_python_allocates_the_outputs_of_any_operation(package, cupy):
    fields = dict(cin=2, cout=3, length=6, taps=2, layout="nlc")
    package.tune("conv1d", **fields, max_trials=1)
    x, w = cupy.asarray(np.ones((1, 6, 2), "f4")).swapaxes(1, 2), np.ones((3, 2, 2), "f4")
    y = package.call("conv1d", **fields, x=x, w=cupy.asarray(w))
    assert (y.shape, y.strides[1:], cupy.asnumpy(y).ravel().tolist()) == (
        (1, 3, 5),
        (4, 12),
        [4] * 15,
    )
    with pytest.raises(ValueError, match=r"w must be float32 with the shape \(3, 2, 2\)"):
        package.call("conv1d", **fields, x=x, w=cupy.asarray(w[1:]))
    with pytest.raises(package.Error, match="did you mean taps"):
        package.call("conv1d tasp=2", x=x)
