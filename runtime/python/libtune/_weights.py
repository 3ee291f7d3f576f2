"""Packs narrow weights, from plain ones or from a checkpoint. docs/weights.md has the format."""

import ctypes
import math
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

from . import _cupy
from ._arrays import Array, dtype_name
from ._call import tensors_of
from ._native import CPackArgs, check, library

BDtype = Literal["i4", "i8", "e2m1"]
Layout = Literal["gptq", "gptq_v2", "awq", "compressed-tensors", "mxfp4"]

FLOATS = {"float32": 0, "float16": 1, "bfloat16": 2}  # as in tune_dtype
ACTIVATION_TYPES = {"float16": "f16", "bfloat16": "bf16"}
RESULTS = "b", "b_scales", "b_offsets"

# Each layout's number in tune_checkpoint, and its names for the codes, scales, zeros and g_idx.
LAYOUTS = {
    "gptq": (1, ("qweight", "scales", "qzeros", "g_idx")),
    "gptq_v2": (2, ("qweight", "scales", "qzeros", "g_idx")),
    "awq": (3, ("qweight", "scales", "qzeros", "g_idx")),
    "compressed-tensors": (
        4,
        ("weight_packed", "weight_scale", "weight_zero_point", "weight_g_idx"),
    ),
    "mxfp4": (5, ("blocks", "scales", "zeros", "g_idx")),
}


class PackedWeights(NamedTuple):
    """What `linear` takes in place of a weight. Each array's first dimension is the experts."""

    b: Array
    b_scales: Array
    b_offsets: Array | None
    b_dtype: BDtype
    scale_group: int
    columns: int  # of both halves, with a gate
    k: int
    gate: bool


def on_host(array: Array) -> Array:
    if _cupy.is_array(array):
        return sys.modules["numpy"].ascontiguousarray(sys.modules["cupy"].asnumpy(array))
    return array.detach().cpu().contiguous()


def address(array: Array) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data)


def empty_on_host(like: Array, shape: Sequence[int], dtype: str) -> Array:
    if _cupy.is_array(like):
        return sys.modules["numpy"].empty(shape, dtype)
    torch = sys.modules["torch"]
    return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")


def beside(like: Array, array: Array) -> Array:
    if not _cupy.is_array(like):
        return array.to(like.device)
    with like.device:
        return sys.modules["cupy"].asarray(array)


def pack(
    checkpoint: int, sources: Sequence[Array | None], fields: dict[str, Any], columns: int
) -> PackedWeights:
    """`sources` are as in tune_pack_args, each with the experts in front. `fields` lack n."""
    like: Array = sources[0]
    floats: Array = sources[1] if checkpoint else like
    if fields["dtype"] not in ACTIVATION_TYPES:
        raise ValueError(
            f"narrow weights serve float16 or bfloat16, not {fields['dtype']}; give dtype"
        )
    if fields["gate"] and columns % 2:
        raise ValueError(f"a gate needs an even number of columns, not {columns}")
    named = fields | {
        "dtype": ACTIVATION_TYPES[fields["dtype"]],
        "n": columns // (1 + fields["gate"]),
        "m": 1,
    }
    problem = " ".join(["gemm", *(f"{name}={value}" for name, value in named.items())]).encode()
    tensors, experts = tensors_of(problem.decode()), len(like)
    made = [
        empty_on_host(like, (experts, *tensors[name].shape[1:]), tensors[name].dtype)
        if name in tensors
        else None
        for name in RESULTS
    ]

    def pack_expert(expert: int) -> None:
        held = [None if x is None else on_host(x[expert]) for x in sources]
        held += [None if x is None else x[expert] for x in made]
        head = ctypes.sizeof(CPackArgs), checkpoint, FLOATS.get(dtype_name(floats.dtype), 0)
        args = CPackArgs(*head, *(None if x is None else address(x) for x in held))
        check(library().tune_pack_weights(problem, ctypes.byref(args)))

    with ThreadPoolExecutor() as pool:
        list(pool.map(pack_expert, range(experts)))
    b, scales, offsets = (None if x is None else beside(like, x) for x in made)
    return PackedWeights(
        b,
        scales,
        offsets,
        fields["b_dtype"],
        fields["scale_group"],
        columns,
        fields["k"],
        bool(fields["gate"]),
    )


def pack_weights(
    weight: Array,
    b_dtype: BDtype = "i4",
    *,
    dtype: object = None,
    scale_group: int = 128,
    symmetric: bool = False,
    gate: bool = False,
) -> PackedWeights:
    """Rounds a linear layer's weight, columns x k or experts x columns x k, to the nearest codes.
    `dtype` is that of the activations, and by default the weight's. It waits for the GPU."""
    if weight.ndim not in (2, 3) or dtype_name(weight.dtype) not in FLOATS or 0 in weight.shape:
        raise ValueError(
            "the weight must be one or several matrices of float32, float16 or bfloat16"
        )
    fields = {"dtype": dtype_name(dtype or weight.dtype), "b_dtype": b_dtype, "k": weight.shape[-1]}
    fields |= {"scale_group": scale_group, "symmetric": int(symmetric), "gate": int(gate)}
    return pack(
        0,
        [weight[None] if weight.ndim == 2 else weight, None, None, None],
        fields,
        weight.shape[-2],
    )


def shapes_of(
    layout: str, bits: int, codes: Array, scales: Array
) -> tuple[int, int, list[tuple[int, ...]]]:
    """The columns, k, and the shapes that one expert's codes, scales, zeros and g_idx must have."""
    per_word = 32 // bits
    columns, groups = scales.shape[-2:][:: -1 if layout in ("gptq", "gptq_v2", "awq") else 1]
    words = -(-columns // per_word)
    if layout == "mxfp4":
        return columns, 32 * groups, [(columns, groups, 16), (columns, groups), (), ()]
    if layout == "compressed-tensors":
        k = codes.shape[-1] * per_word
        return columns, k, [(columns, k // per_word), (columns, groups), (words, groups), (k,)]
    k = codes.shape[-2] * (1 if layout == "awq" else per_word)
    of_codes = (k, words) if layout == "awq" else (k // per_word, columns)
    return columns, k, [of_codes, (groups, columns), (groups, words), (k,)]


def is_symmetric(layout: str, zeros: Array | None, bits: int) -> bool:
    """Some layouts store a symmetric layer's zero points too. In "gptq", each is one too small."""
    middle = 2 ** (bits - 1) - (layout == "gptq")
    word = ctypes.c_int32(sum(middle << shift for shift in range(0, 32, bits))).value
    return zeros is None or (layout.startswith("gptq") and bool((zeros == word).all()))


def pack_checkpoint(
    layout: Layout,
    tensors: Mapping[str, Array],
    prefix: str = "",
    *,
    bits: int = 4,
    dtype: object = None,
    gate: bool = False,
) -> PackedWeights:
    """Packs the layer whose tensors have the layout's own names after `prefix`, such as
    "model.layers.0.mlp.up_proj.". They may have the experts in front. `dtype` is that of the
    activations, and by default the scales'."""
    if layout not in LAYOUTS:
        raise ValueError(f"the layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    if bits not in (4, 8):
        raise ValueError(f"no kernel serves {layout} with {bits} bits; they take 4 or 8")
    number, names = LAYOUTS[layout]
    codes, scales = tensors[prefix + names[0]], tensors[prefix + names[1]]
    if min(codes.ndim, scales.ndim) < 2 or 0 in (*codes.shape, *scales.shape):
        raise ValueError(f"{prefix}{names[0]} and {names[1]} must be matrices")
    columns, k, shapes = shapes_of(layout, bits, codes, scales)
    experts, sources = tuple(scales.shape[:-2]), list[Array | None]()
    types = [["uint8"]] * 4 if layout == "mxfp4" else [["int32"], [*FLOATS], ["int32"], ["int32"]]
    for name, shape, allowed in zip(names, shapes, types, strict=True):
        x = tensors.get(prefix + name) if shape else None
        if x is not None and (
            tuple(x.shape) != (*experts, *shape) or dtype_name(x.dtype) not in allowed
        ):
            raise ValueError(
                f"in {layout} with {bits} bits, {prefix}{name} must be {' or '.join(allowed)}"
                f" with the shape {(*experts, *shape)}, not {dtype_name(x.dtype)} with"
                f" {tuple(x.shape)}"
            )
        sources.append(None if x is None else x.reshape(-1, *shape))
    groups = math.prod(shapes[1]) // columns
    if k % groups:
        raise ValueError(f"{prefix}{names[1]} has {groups} groups, which do not divide k={k}")
    symmetric = is_symmetric(layout, sources[2], bits)
    fields = {
        "dtype": dtype_name(dtype or ("bfloat16" if layout == "mxfp4" else scales.dtype)),
        "k": k,
    }
    fields |= {"b_dtype": "e2m1" if layout == "mxfp4" else f"i{bits}", "scale_group": k // groups}
    return pack(number, sources, fields | {"symmetric": int(symmetric), "gate": int(gate)}, columns)
