"""Tunes a user's own kernel against a Python function, as tuner/measure/outsider.h describes."""

import importlib
import inspect
import math
import os
import select
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from io import BufferedRWPair
from typing import Any

from . import _cupy
from ._arrays import Array, is_tensor
from ._command import tune
from ._native import Error
from ._own_kernel import Kernel
from ._own_space import Buffer, Fields, Space, fields_in

POLL_S = 0.05


def in_numpy(array: Array) -> Any:
    """NumPy lacks PyTorch's narrow floats, which become float32."""
    if is_tensor(array):
        array = array.detach().cpu()
        array = (
            array.float() if array.is_floating_point() and array.itemsize < 4 else array
        ).numpy()
    elif _cupy.is_array(array):
        array = sys.modules["cupy"].asnumpy(array)
    return importlib.import_module("numpy").asarray(array, order="C")


def receive(channel: BufferedRWPair, buffer: Buffer, shape: tuple[int, ...], like: Array) -> Array:
    """An array of the same kind as `like`, on its device."""
    module = sys.modules["torch"] if is_tensor(like) else importlib.import_module("numpy")
    dtype = getattr(module, buffer.dtype)
    data = bytearray(channel.read(math.prod(shape) * module.empty(0, dtype=dtype).itemsize))
    array = module.frombuffer(data, dtype=dtype).reshape(shape)
    if _cupy.is_array(like):
        with like.device:
            return sys.modules["cupy"].asarray(array)
    return array.to(like.device) if is_tensor(like) else array


def bytes_of(array: Array, buffer: Buffer) -> bytes:
    values = in_numpy(array)
    if buffer.dtype in ("bfloat16", "float8_e4m3fn"):
        torch = importlib.import_module("torch")
        return bytes(
            torch.from_numpy(values)
            .reshape(-1)
            .to(getattr(torch, buffer.dtype))
            .view(torch.uint8)
            .numpy()
        )
    return bytes(values.astype(buffer.dtype).tobytes())


def answer(
    channel: BufferedRWPair,
    space: Space,
    reference: Callable[..., Any],
    inputs: Mapping[str, Array],
) -> None:
    fields = fields_in(channel.readline().decode())
    sizes, like = (
        {name: int(fields[name]) for name in space.ranges},
        next(iter(inputs.values()), None),
    )
    arrays = []
    for buffer in space.read:
        has_own_shape = buffer.name in inputs and not sizes
        arrays.append(
            receive(
                channel,
                buffer,
                tuple(inputs[buffer.name].shape) if has_own_shape else buffer.shape(sizes),
                like,
            )
        )
    values = sizes | {name: float(fields[name]) for name in space.reals}
    results = reference(
        *arrays, **{name: values[name] for name in values if name in parameters_of(reference)}
    )
    results = results if isinstance(results, tuple | list) else [results]
    if len(results) != len(space.written):
        raise ValueError(f"it must return {', '.join(each.name for each in space.written)}")
    pieces = [b"\n"]
    for buffer, result in zip(space.written, results, strict=True):
        buffer.check_shape(in_numpy(result).shape, sizes)
        pieces.append(bytes_of(result, buffer))
    channel.writelines(pieces)


def parameters_of(function: Callable[..., Any]) -> Mapping[str, object]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # a built-in function
        return {}


def tune_against(
    space: Space,
    reference: Callable[..., Any],
    inputs: Mapping[str, Array],
    folder: str,
    flags: dict[str, Any],
) -> list[dict[str, Any]]:
    """The reference runs on this thread, while another waits for the command."""
    failure = None
    with ThreadPoolExecutor(1) as pool, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/reference")
        listener.listen()
        search = pool.submit(tune, "kernel", reference_socket=listener.getsockname(), **flags)
        while not search.done():
            if not select.select([listener], [], [], POLL_S)[0]:
                continue
            with listener.accept()[0] as peer, peer.makefile("rwb") as channel:
                try:
                    answer(channel, space, reference, inputs)
                except Exception as error:
                    failure = error
                    channel.write(f"{error!r}\n".encode())
    try:
        return search.result()
    except Error as error:
        raise error from failure


def tune_kernel(
    space: str | os.PathLike[str],
    fields: Fields | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    inputs: Mapping[str, Array] | None = None,
    **flags: object,
) -> Kernel:
    """Tunes a space for these fields, with the flags of `tune`, and returns its winner.

    `inputs` are the contents of buffers, at the largest sizes. `reference` takes the place of the
    space's own. It is called as the winner is, with arrays like the first of `inputs`, or else
    NumPy's, and with the floats and ranged sizes that it has parameters for.
    """
    kernel, inputs = (
        Kernel(space, fields, objective=str(flags.get("objective", "time"))),
        inputs or {},
    )
    described = kernel.space
    if strangers := set(inputs) - {each.name for each in described.buffers}:
        raise TypeError(f"{described.name} has no buffer {', '.join(sorted(strangers))}")
    described.sizes_of(inputs, described.ranges)
    with tempfile.TemporaryDirectory(prefix="tune-") as folder:
        files = {name: f"{folder}/{name}.npy" for name in inputs}
        for name, array in inputs.items():
            importlib.import_module("numpy").save(files[name], in_numpy(array))
        flags |= {"space": described.path, "set": described.settings, "inputs": files or None}
        if reference:
            results = tune_against(described, reference, inputs, folder, flags)
        else:
            results = tune("kernel", **flags)
    kernel.result = results[0]
    return kernel
