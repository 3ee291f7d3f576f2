"""Other people's kernels for the workloads, timed as tune times its own."""

import functools
import importlib
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from bench import Row
from torch import Tensor

TYPES = {"f32": torch.float32, "tf32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
MOST_SETS, MOST_LAUNCHES, SAMPLES = 512, 256, 15

Launch = Callable[[], Any]


def graph_us(launches: list[Launch], samples: int) -> float:
    """For a launch and the small kernel before it. Each sample follows an untimed run, which hides
    the host's delay, and ends with a rest."""
    graph, times, (small, other) = torch.cuda.CUDAGraph(), [], uniform(2, 1024)
    with torch.cuda.graph(graph):
        for launch in launches:
            torch.neg(other, out=small)
            launch()
    for _ in range(samples):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * float(start.elapsed_time(end)) / len(launches))
        time.sleep(0.02)
    return statistics.median(times)


def time_us(make: Callable[[], tuple[Launch, Tensor]], read_bytes: float, error: float) -> float:
    """`make` gives a launch on new inputs, and the first rows of its true result. A graph of about
    a millisecond cycles through inputs that total four times the L2 cache."""
    count = math.ceil(4 * torch.cuda.get_device_properties(0).L2_cache_size / read_bytes)
    cycle = []
    for _ in range(min(count, MOST_SETS)):
        launch, expected = make()
        got = launch()[: len(expected)]
        if not (got - expected).norm() < error * expected.norm():
            sys.exit("a peer's result is wrong")
        cycle.append(launch)
    launches = min(1000 / graph_us(cycle, 1), MOST_LAUNCHES)
    whole_us = graph_us(cycle * math.ceil(launches / len(cycle)), SAMPLES)
    return whole_us - graph_us([lambda: None] * MOST_LAUNCHES, SAMPLES)


def uniform(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, device="cuda").uniform_(-1, 1).to(dtype)


def inductor_us(p: Row) -> float:
    """torch.compile with max_autotune, which may also choose cuBLAS, or pad for it."""
    torch.compiler.reset()
    torch.backends.cuda.matmul.fp32_precision = "tf32" if p["dtype"] == "tf32" else "ieee"
    options = {"max_autotune": True, "triton.enable_persistent_tma_matmul": True}
    product = torch.compile(lambda a, b: a @ b, options=options, dynamic=False)
    kind, batch = TYPES[p["dtype"]], [p["batch"]] * (p["batch"] > 1)

    def operand(rows: int, columns: int, letter: str) -> Tensor:
        if letter == "t":
            return uniform(*batch, columns, rows, dtype=kind).mT
        return uniform(*batch, rows, columns, dtype=kind)

    def make() -> tuple[Launch, Tensor]:
        a, b = operand(p["m"], p["k"], p["layout"][0]), operand(p["k"], p["n"], p["layout"][1])
        return functools.partial(product, a, b), a[:1].double() @ (b[:1] if batch else b).double()

    return time_us(make, p["batch"] * (p["m"] + p["n"]) * p["k"] * kind.itemsize, 1e-2)


def deep_gemm_us(p: Row) -> float:
    deep_gemm, (m, n, k) = importlib.import_module("deep_gemm"), (p[name] for name in "mnk")

    def make() -> tuple[Launch, Tensor]:
        a, b = (uniform(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
        of_a, of_b = 2 + uniform(k // 128, m).T, 2 + uniform(n // 128, k // 128)
        c = uniform(m, n, dtype=torch.bfloat16)

        def launch() -> Tensor:
            deep_gemm.fp8_gemm_nt((a, of_a), (b, of_b), c, compiled_dims="nk")
            return c

        weights = b.float() * of_b.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return launch, (a[:1].float() * of_a[:1].repeat_interleave(128, 1)) @ weights.T

    return time_us(make, (m + n) * k, 1e-2)


def humming_us(p: Row) -> float:
    """Its result is compared with that of the weights before they were rounded to 4 bits."""
    humming, (m, n, k) = importlib.import_module("humming.layer"), (p[name] for name in "mnk")
    kind, config = TYPES[p["dtype"]], {"dtype": "int4", "group_size": p["scale_group"]}

    def make() -> tuple[Launch, Tensor]:
        layer = humming.HummingLayer(n, k, config, torch_dtype=kind).cuda()
        a, weights, c = (uniform(*shape, dtype=kind) for shape in [(m, k), (n, k), (m, n)])
        layer.load_from_unquantized(weights)
        layer.transform()
        return functools.partial(layer, a, c), a[:1].float() @ weights.float().T

    return time_us(make, 2 * m * k + n * k / 2, 0.15)


def cupy_resampling_us(batch: int, length: int, up: int, down: int) -> float:
    """Its filter is designed beforehand. It cannot be captured, so events time single calls."""
    cupy, signal = (importlib.import_module(name) for name in ("cupy", "cupyx.scipy.signal"))
    longer = max(up, down)
    taps = signal.firwin(20 * longer + 1, 1 / longer, window=("kaiser", 5.0)).astype("float32")
    x = cupy.from_dlpack(uniform(batch, length))
    resample = functools.partial(signal.resample_poly, x, up, down, axis=1, window=taps)
    profiler = importlib.import_module("cupyx.profiler")
    times = profiler.benchmark(resample, n_repeat=SAMPLES, name="resample_poly")
    return 1e6 * float(statistics.median(times.gpu_times[0]))
