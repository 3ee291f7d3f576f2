"""Times PyTorch's calls for `tune run`, with and without their winners. It runs in the command's
own Python, and answers requests on a socket, a line of JSON each way. tuner/program/timer.h lists
their members."""

import functools
import itertools
import json
import math
import socket
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _hooks, _route, _switches
from ._native import Error, Flag, Status, check, library
from ._torch import HookedArrays, aten_operator

SOCKET = 3
ROUNDS, ROUND_US, MOST_LAUNCHES, MOST_SETS = 5, 500, 16, 8
CLOCKS_PER_LAUNCH = 400_000  # far longer than the host takes to queue one

# For each argument, the size that each of its last dimensions has. An `out` follows the others.
# After a +, a dimension of size 1 stays so, since it is broadcast.
AXES = {
    "mm": ("m k", "k n", "m n"),
    "addmm": ("+m n", "m k", "k n", "", "", "m n"),
    "bmm": ("batch m k", "batch k n", "batch m n"),
    "baddbmm": ("+batch m n", "batch m k", "batch k n", "", "", "batch m n"),
    "_int_mm": ("m k", "k n", "m n"),
    "_scaled_mm": ("m k", "k n", "+m -", "", "n", "", "", "", "m n"),
    "_scaled_mm_v2": ("m k", "k n", "+m -", *[""] * 5, "n", "", "", "", "m n"),
    "_grouped_mm": ("m k",),
    "convolution": ("batch - length",),
    "convolution_backward": ("batch - outputs", "batch - length"),
    "sum": ("batch length -",),
    "stft": ("batch length",),
    "istft": ("batch - frames",),
}

# How far the two results may be apart, in L2 norm. It would catch a call that was misread.
TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 1e-2, torch.float64: 1e-9}
TOLERANCES |= {torch.complex128: 1e-9, torch.int32: 0}

Launch = Callable[[], Tensor | tuple[Tensor, ...]]

# ---- Making a call again ----


def resized(shape: list[int], strides: list[int], axes: str, sizes: dict[str, int]) -> None:
    """The dimensions keep their order in memory. One that was padded stays so, and as well
    aligned, since a packed tensor may pose another problem."""
    before, is_addend = list(shape), axes.startswith("+")
    for place, axis in zip(
        range(len(shape) - 1, -1, -1), axes.strip("+").split()[::-1], strict=False
    ):
        if not is_addend or shape[place] > 1:
            shape[place] = sizes.get(axis, shape[place])
    if shape == before:
        return
    step = step_before = 1
    for place in sorted(range(len(shape)), key=lambda i: (strides[i], before[i] > 1, -i)):
        stride = strides[place]
        if stride > step_before and before[place] > 1:
            unit = math.gcd(stride, 16)
            step += unit - step % unit
        if stride:
            strides[place], step, step_before = step, step * shape[place], stride * before[place]


def read_tensor(words: Iterator[int], axes: str, sizes: dict[str, int]) -> Tensor:
    dtype, alignment, rank = (
        getattr(torch, _route.DTYPE_NAMES[next(words)]),
        next(words),
        next(words),
    )
    shape, strides = ([next(words) for _ in range(rank)] for _ in range(2))
    resized(shape, strides, axes, sizes)
    offset = alignment % 16 // dtype.itemsize
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    drawn_as = dtype if dtype.itemsize > 1 and dtype != torch.int32 else torch.float16
    largest = 127 if dtype == torch.int8 else 1
    memory = torch.empty(offset + span, dtype=drawn_as, device=_hooks.KEY.lower())
    return memory.uniform_(-largest, largest).to(dtype).as_strided(shape, strides, offset)


def route_at_random(a: Tensor, b: Tensor, offsets: Tensor) -> None:
    """The groups divide A's rows or, if only B is a matrix, its columns; if both are, the terms."""
    count = a.shape[0] if b.ndim == 3 else b.shape[-1] if a.ndim == 3 else a.shape[1]
    unit = 1 if b.ndim == 3 else 8  # the kernels need those others aligned
    groups = torch.randint(len(offsets), (count // unit,), device=offsets.device)
    offsets.copy_(unit * groups.bincount(minlength=len(offsets)).cumsum(0))


def make_invertible(spectrum: Tensor, nfft: int, window: Tensor | None) -> None:
    """A real signal has real bins at 0 and nfft / 2. For others, cuFFT's result is undefined."""
    for index in {0, (nfft + 1) % 2 * (nfft // 2)}:
        spectrum[..., index, :] = spectrum[..., index, :].real.clone()
    if window is not None:
        window.uniform_(0.25, 1)


def read_arguments(request: dict[str, Any]) -> list[Any]:
    operator = aten_operator(request["operator"])
    name = operator.overloadpacket.__name__
    axes = dict(enumerate(AXES[name]))
    words, arguments = iter(request["words"][_route.HEAD_WORDS :]), list[Any]()
    for number, (kind, formal) in enumerate(zip(words, operator._schema.arguments, strict=False)):
        whole = bool if "bool" in str(formal.type) else int
        if kind in (_route.TENSOR, _route.CONJUGATE):
            tensor = read_tensor(words, axes.get(number, ""), request.get("sizes", {}))
            arguments.append(tensor.conj() if kind == _route.CONJUGATE else tensor)
        elif kind == _route.LIST:
            arguments.append([whole(next(words)) for _ in range(next(words))])
        elif kind == _route.INTEGER:
            arguments.append(request.get("sizes", {}).get(formal.name, whole(next(words))))
        else:
            arguments.append(float(next(words)) if kind == _route.REAL else None)
    if name == "istft":
        make_invertible(arguments[0], arguments[1], arguments[4])
    if name == "_grouped_mm" and arguments[2] is not None:
        route_at_random(*arguments[:3])
    return arguments


def backward_launcher(name: str, arguments: Sequence[Any]) -> Launch:
    """Autograd's graph depends on the way that the hooks are set to take, so each has its own."""
    x, forward = arguments[0].requires_grad_(), launcher(name, arguments)
    dy = torch.randn_like(forward())

    @functools.cache
    def recorded(way: int) -> Tensor:
        with torch.enable_grad():
            return forward()

    return lambda: torch.autograd.grad(recorded(_hooks.state.flags), x, dy, retain_graph=True)


def launcher(name: str, arguments: Sequence[Any]) -> Launch:
    operator = aten_operator(name)
    pairs = list(zip(operator._schema.arguments, arguments, strict=True))
    arguments = [[x] if str(formal.type) == "List[Tensor]" else x for formal, x in pairs]
    named = {formal.name: value for formal, value in pairs if formal.kwarg_only}
    launch = functools.partial(operator._op, *arguments[: len(pairs) - len(named)], **named)
    if pairs[-1][0].name != "output_mask":
        return launch
    # Some of PyTorch's kernels also return gradients that were not asked for.
    return lambda: tuple(itertools.compress(launch(), arguments[-1]))


def launchers(request: dict[str, Any], first: list[Any]) -> list[Launch]:
    """On enough sets of arguments that a launch does not find them in the L2 cache."""
    cache = torch.cuda.get_device_properties().L2_cache_size
    held = sum(each.untyped_storage().nbytes() for each in first if isinstance(each, Tensor))
    more = [read_arguments(request) for _ in range(min(2 * cache // held, MOST_SETS - 1))]
    make = backward_launcher if request["words"][2] & Flag.BACKWARD else launcher
    return [make(request["operator"], each) for each in (first, *more)]


# ---- Timing ----


def sample(launches: Sequence[Callable[[], object]]) -> tuple[float, float]:
    """The GPU's and the host's microseconds for a launch. The GPU waits until all are queued, so
    that neither time includes the other. As in a program, a small kernel runs before each."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    small, host_s = torch.zeros(1024, device=_hooks.KEY.lower()), []
    torch.cuda._sleep(CLOCKS_PER_LAUNCH * len(launches))
    start.record()
    for launch in launches:
        small.zero_()
        began = time.perf_counter()
        launch()
        host_s.append(time.perf_counter() - began)
    end.record()
    end.synchronize()
    return 1e3 * start.elapsed_time(end) / len(launches), 1e6 * statistics.median(host_s)


@functools.cache
def spacer_us() -> float:
    return min(sample([lambda: None] * MOST_LAUNCHES)[0] for _ in range(ROUNDS))


def take(way: Flag, flags: int) -> None:
    assert _hooks.state.hooks
    _hooks.state.flags = way | flags & Flag.ALLOW_FFT
    _hooks.state.hooks.configure(_hooks.state.routers[-1], _hooks.state.flags)


def race(launches: list[Launch], ways: dict[str, Flag], flags: int) -> dict[str, float]:
    """The ways take turns, so that they see the same clocks."""
    take(Flag.NEVER, flags)
    count = min(math.ceil(ROUND_US / sample(launches[:1])[0]) + 1, MOST_LAUNCHES)
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
    for turn in range(ROUNDS if len(ways) > 1 else 2):
        for name, way in ways.items():
            take(way, flags)
            samples[name].append(
                sample([launches[(turn * count + i) % len(launches)] for i in range(count)])
            )
    figures = {}
    for name, taken in samples.items():
        whole_us = statistics.median_low(gpu for gpu, _ in taken)
        figures[f"{name}_us"] = max(whole_us - spacer_us(), whole_us / 10)
        figures[f"{name}_host_us"] = min(host for _, host in taken)
    return figures


def agree(ours: Tensor, theirs: Tensor) -> bool:
    steps = [
        [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]
        for x in (ours, theirs)
    ]
    if (ours.shape, ours.dtype, steps[0]) != (theirs.shape, theirs.dtype, steps[1]):
        return False
    wide = torch.promote_types(ours.dtype, torch.float32)
    apart, whole = (torch.linalg.vector_norm(x.to(wide)).item() for x in (ours - theirs, theirs))
    return bool(apart <= TOLERANCES.get(ours.dtype, 5e-3) * whole)


def results_of(launch: Launch) -> list[Tensor]:
    made = launch()
    return list(made) if isinstance(made, tuple) else [made]


def winner_agrees(launch: Launch, flags: int) -> bool:
    take(Flag.NEVER, flags)
    theirs = [each.clone() for each in results_of(launch)]
    take(Flag.ALWAYS, flags)
    served = _hooks.hook_counts()["tuned"]
    ours = results_of(launch)
    was_served = _hooks.hook_counts()["tuned"] > served
    return was_served and all(map(agree, ours, theirs))


def answer(request: dict[str, Any]) -> dict[str, Any]:
    flags = request["words"][2]
    _switches.write(flags)
    arguments = read_arguments(request)
    call = _route.Call(request["operator"], HookedArrays(), arguments, flags | Flag.ALWAYS)
    described = library().tune_route_describe(_hooks.state.routers[-1], *call.words.buffer_info())
    check(Status.OK if described else Status.BAD_DATABASE)
    reply: dict[str, Any] = json.loads(described)
    launches, ways = launchers(request, arguments), {"pytorch": Flag.NEVER}
    if reply["fingerprint"]:
        reply["agrees"] = winner_agrees(launches[0], flags)
        ways["tune"] = Flag.ALWAYS
    else:
        launches[0]()
    return reply | race(launches, ways, flags)


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    with socket.socket(fileno=SOCKET).makefile("rw") as channel:
        for request in map(json.loads, channel):
            try:
                if request.get("reopen") and not _hooks.enable():
                    raise Error("the hooks did not load")
                torch.cuda.set_device(request["device"])
                reply = answer(request) if "words" in request else {}
            except Exception as error:  # it costs one call its verdict, and `tune run` says why
                is_full = "out of memory" in str(error) or "ALLOC_FAILED" in str(error)
                cause = (str(error) or repr(error)).splitlines()[0]
                reply = {"failure": cause, "out_of_memory": is_full}
            if request.get("rest"):
                torch.cuda.empty_cache()
            print(json.dumps(reply), file=channel, flush=True)
