"""Narrow weights: packing, each checkpoint layout by its own definition, and the Python calls."""

import numpy as np
import pytest

from packed import E2M1, unpack

COLUMNS, K = 48, 256


def weights_of(packed):
    """As experts x columns x k, by the documented format."""
    p = dict(n=packed.columns // (1 + packed.gate), k=packed.k, gate=packed.gate)
    p |= dict(b_dtype=packed.b_dtype, scale_group=packed.scale_group)
    p["dtype"] = "bf16" if "bfloat16" in str(packed.b_scales.dtype) else "f16"
    buffers = (None if x is None else x.cpu().double().numpy() for x in packed[:3])
    return unpack(p, *buffers).swapaxes(1, 2)


def words(codes, bits, order=None):
    """Packs the last dimension. Place i of a word, from the low bits up, has code order[i]."""
    per_word = 32 // bits
    each = codes.reshape(*codes.shape[:-1], -1, per_word)[..., order or list(range(per_word))]
    return (each << bits * np.arange(per_word)).sum(-1).astype(np.uint32).view(np.int32)


def checkpoint(layout, bits, group, symmetric=False):
    """A random layer's tensors as the layout's makers store them, and its weights."""
    generator = np.random.default_rng(bits + group)
    codes = generator.integers(0, 2**bits, (COLUMNS, K))
    zeros = generator.integers(0, 2**bits, (COLUMNS, K // group))
    zeros = np.full_like(zeros, 2 ** (bits - 1)) if symmetric else zeros
    scales = generator.uniform(-0.1, 0.1, zeros.shape).astype(np.float16)
    weights = (codes - zeros.repeat(group, 1)) * scales.astype(float).repeat(group, 1)
    if layout.startswith("gptq"):
        tensors = dict(qweight=words(codes, bits).T, scales=scales.T)
        tensors["qzeros"] = words((zeros.T - (layout == "gptq")) % 2**bits, bits)
        tensors["g_idx"] = np.arange(K, dtype=np.int32) // group
    elif layout == "awq":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        tensors = dict(qweight=words(codes.T, 4, order), qzeros=words(zeros.T, 4, order))
        tensors["scales"] = scales.T
    elif layout == "compressed-tensors":
        tensors = dict(weight_packed=words(codes, bits), weight_scale=scales)
        tensors |= {} if symmetric else {"weight_zero_point": words(zeros.T, bits).T}
    else:
        exponents = generator.integers(118, 130, zeros.shape)
        pairs = (codes[:, ::2] + 16 * codes[:, 1::2]).reshape(COLUMNS, -1, 16)
        tensors = dict(blocks=pairs.astype(np.uint8), scales=exponents.astype(np.uint8))
        weights = E2M1[codes] * 2.0 ** (exponents - 127).repeat(32, 1)
    return tensors, weights.astype(np.float16)


def as_tensors(torch, arrays, prefix=""):
    return {prefix + name: torch.tensor(np.ascontiguousarray(x)) for name, x in arrays.items()}


@pytest.mark.parametrize(
    ("layout", "bits", "group", "symmetric"),
    [
        ("gptq", 4, 128, False),
        ("gptq", 4, 32, True),
        ("gptq", 8, 256, False),
        ("gptq", 8, 64, True),
        ("gptq_v2", 4, 64, False),
        ("gptq_v2", 8, 128, True),
        ("awq", 4, 64, False),
        ("compressed-tensors", 4, 128, True),
        ("compressed-tensors", 4, 32, False),
        ("compressed-tensors", 8, 256, False),
        ("mxfp4", 4, 32, True),
    ],
)
def test_a_checkpoint_keeps_its_weights(package, torch, layout, bits, group, symmetric):
    arrays, expected = checkpoint(layout, bits, group, symmetric)
    tensors = as_tensors(torch, arrays, "up.")
    for gate in (False, True):
        packed = package.pack_checkpoint(
            layout, tensors, "up.", bits=bits, dtype=torch.float16, gate=gate
        )
        assert (packed.b_offsets is None, packed.scale_group) == (symmetric, group)
        np.testing.assert_array_equal(weights_of(packed)[0], expected)
    stacked = {name: torch.stack([x, x]) for name, x in tensors.items()}
    packed = package.pack_checkpoint(layout, stacked, "up.", bits=bits, dtype=torch.float16)
    np.testing.assert_array_equal(weights_of(packed), [expected, expected])
    last_expert = package.linear(torch.eye(K).half(), packed, offsets=torch.tensor([0, K]).int())
    np.testing.assert_array_equal(last_expert.cpu().T, expected)


def test_what_cannot_be_packed_is_refused_by_name(package, torch):
    gptq, mxfp4 = (as_tensors(torch, checkpoint(name, 4, 32)[0]) for name in ("gptq", "mxfp4"))
    huge = mxfp4 | {"scales": mxfp4["scales"] + 60}
    weight = torch.ones(6, 128, dtype=torch.half)
    for call, message in [
        (
            lambda: package.pack_checkpoint("gptq", gptq | {"g_idx": gptq["g_idx"].flip(0)}),
            "act-order",
        ),
        (lambda: package.pack_checkpoint("gptq", gptq, bits=3), "with 3 bits"),
        (lambda: package.pack_checkpoint("gptq", gptq, bits=8), "qzeros must be int32 with"),
        (lambda: package.pack_checkpoint("awq", gptq), "qweight must be int32 with"),
        (lambda: package.pack_checkpoint("marlin", gptq), "not 'marlin'"),
        (lambda: package.pack_checkpoint("mxfp4", huge, dtype=torch.half), "that f16 cannot hold"),
        (lambda: package.pack_weights(weight / 0), "group 0 of column 0"),
        (lambda: package.pack_weights(weight.float()), "not float32; give dtype"),
        (lambda: package.pack_weights(weight[:5], gate=True), "even number"),
        (lambda: package.pack_weights(weight, scale_group=48), "32, 64 or a multiple of 128"),
        (lambda: package.pack_weights(weight[:, :96]), "does not divide k=96"),
        (lambda: package.pack_weights(weight, "i3"), "b_dtype must be"),
        (lambda: package.linear(weight[:, :96], package.pack_weights(weight)), "take 128 inputs"),
    ]:
        with pytest.raises((ValueError, package.Error), match=message):
            call()


@pytest.mark.parametrize(
    ("b_dtype", "symmetric", "step"),
    [("i4", False, 2 / 15), ("i4", True, 1 / 7), ("i8", False, 2 / 255), ("e2m1", True, 1 / 3)],
)
def test_plain_weights_go_to_the_nearest_code(package, torch, b_dtype, symmetric, step):
    weight = torch.rand(3, 21, 96) * 2 - 1
    weight[0, 0] = 0
    packed = package.pack_weights(
        weight, b_dtype, dtype=torch.half, scale_group=32, symmetric=symmetric
    )
    errors = weights_of(packed) - weight.cpu().numpy()
    assert np.abs(errors).max() <= step / 2 + 2**-9
    assert not errors[0, 0].any()


@pytest.mark.parametrize(("b_dtype", "experts", "gate"), [("i4", 1, 1), ("i8", 3, 0), (None, 3, 1)])
def test_a_layer_gives_one_result_before_and_after_tuning(
    package, learn, needs, torch, b_dtype, experts, gate
):
    needs(80)
    x, bias = torch.randn(2, 5, 128).half(), torch.randn(experts, 42).half()
    weight = dense = torch.randn(experts, 42, 128).half() / 8
    if b_dtype:
        weight = package.pack_weights(weight, b_dtype, gate=gate)
        dense = torch.tensor(weights_of(weight))
    offsets, owners = (
        (torch.tensor([3, 3, 10]).int(), [0] * 3 + [2] * 7) if experts > 1 else (None, [0] * 10)
    )
    y = (dense[owners].double() @ x.reshape(10, 128, 1).double()).squeeze(-1) + bias[owners]
    expected = (y[:, :21].relu() * y[:, 21:] if gate else y.relu()).reshape(2, 5, -1).half()

    def layer(x=x):
        own = bias if experts > 1 else bias[0]
        return package.linear(x, weight, own, activation="relu", gate=gate, offsets=offsets)

    torch.testing.assert_close(layer(), expected, rtol=2e-3, atol=5e-3)
    learn(layer)
    for call in (layer, torch.compile(layer, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(call(), expected, rtol=2e-3, atol=5e-3)
    assert package.counts == {"tuned": 2}
    layer(leaf := x.clone().requires_grad_()).sum().backward()
    assert (leaf.grad.abs().sum() > 0, package.counts["gradient"]) == (True, 1)


def test_the_module_saves_and_loads_and_checks_its_packing(package, torch):
    def module(**options):
        plain = torch.nn.Linear(128, 32, dtype=torch.bfloat16)
        return package.PackedLinear(package.pack_weights(plain.weight, **options), plain.bias)

    first, second, x = module(), module(), torch.randn(3, 128).bfloat16()
    second.load_state_dict(first.state_dict())
    assert torch.equal(first(x), second(x))
    assert "b_dtype=i4" in repr(first)
    with pytest.raises(ValueError, match="packing has gate=0, and this layer has 1"):
        module(gate=True).load_state_dict(first.state_dict())


def test_cupy_arrays_are_packed_and_multiplied(package, learn, needs, cupy):
    needs(80)
    weight = np.random.default_rng(0).integers(-7, 8, (16, 128)).astype(np.float16)
    packed = package.pack_weights(cupy.asarray(weight), symmetric=True)
    x = cupy.asarray(np.eye(4, 128, dtype=np.float16))
    package.tune("gemm", m=4, n=16, k=128, dtype="f16", b_dtype="i4", symmetric=1, max_trials=1)
    np.testing.assert_array_equal(cupy.asnumpy(package.linear(x, packed)), weight.T[:4])
