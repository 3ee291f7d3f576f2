"""A Triton matmul, autotuned over its tiles, and timed as tune times a kernel."""

import functools
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from bench import Row

TYPES = {
    "f32": torch.float32,
    "tf32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
}
CONFIGS = [
    triton.Config(
        {"rows": rows, "columns": columns, "depth": depth}, num_warps=warps, num_stages=stages
    )
    for rows, columns, depth, warps, stages in itertools.product(
        (16, 32, 64, 128), (32, 64, 128, 256), (32, 64, 128), (4, 8), (3, 4)
    )
    if (rows * columns <= 128 * 128 if warps == 4 else rows * columns >= 128 * 128)
    and (stages == 4 or rows * columns >= 128 * 128)
]


def that_fit(configs: list[triton.Config], arguments: Row, **_: object) -> list[triton.Config]:
    """Tiles that overflow shared memory take the longest to compile, so they are left out."""
    room = torch.cuda.get_device_properties(0).shared_memory_per_block_optin

    def needed(config: triton.Config) -> int:
        tile = config.kwargs
        stage = (tile["rows"] + tile["columns"]) * tile["depth"] * arguments["a"].element_size()
        return int((config.num_stages - 1) * stage)

    return [config for config in configs if needed(config) <= room]


@triton.autotune(  # type: ignore[misc]
    CONFIGS,
    key=["m", "n", "k", "a_down", "b_down", "precision"],
    prune_configs_by={"early_config_prune": that_fit},
    do_bench=functools.partial(triton.testing.do_bench, warmup=2, rep=10),
)
@triton.jit  # type: ignore[misc]
def product(  # type: ignore[no-untyped-def]
    a, b, c, m, n, k, a_down, a_across, b_down, b_across,
    precision: tl.constexpr, rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr,
):  # fmt: skip
    """Tiles go down bands of eight tile rows, so that neighbours share operands in the L2."""
    band, place = (
        tl.program_id(0) // (8 * tl.cdiv(n, columns)),
        tl.program_id(0) % (8 * tl.cdiv(n, columns)),
    )
    height = tl.minimum(tl.cdiv(m, rows) - 8 * band, 8)
    row = ((8 * band + place % height) * rows + tl.arange(0, rows))[:, None]
    column = (place // height * columns + tl.arange(0, columns))[None, :]
    a += tl.program_id(1) * m * k + row * a_down
    b += tl.program_id(1) * k * n + column * b_across
    sums = tl.zeros((rows, columns), tl.float32)
    tl.assume(k > 0)  # or ptxas serialises the widest products of layout nt
    for first in range(0, k, depth):
        i = first + tl.arange(0, depth)
        left = tl.load(a + i[None, :] * a_across, (row < m) & (i[None, :] < k), 0)
        right = tl.load(b + i[:, None] * b_down, (i[:, None] < k) & (column < n), 0)
        sums = tl.dot(left, right, sums, input_precision=precision)
    out = c + tl.program_id(1) * m * n + row * n + column
    tl.store(out, sums.to(c.dtype.element_ty), (row < m) & (column < n))


def graph_us(launches: list[Callable[[], torch.Tensor]], samples: int) -> float:
    """Each sample follows an untimed run, which hides the host's delay, and ends with a rest."""
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for launch in launches:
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


def time_us(cycle: list[Callable[[], torch.Tensor]]) -> float:
    """As in tune, a graph repeats the cycle for about a millisecond. A shorter one would charge
    the kernel for the graph's own launch."""
    launches = min(1000 / graph_us(cycle, 1), 256)
    return graph_us(cycle * math.ceil(launches / len(cycle)), 15)


def triton_us(problem: Row, finalists: int = 6) -> float:
    """The autotuner's own timing is brief, so its best few get a final round, as tune's do."""
    batch, m, n, k = (problem[name] for name in ("batch", "m", "n", "k"))
    kind, precision = TYPES[problem["dtype"]], "ieee" if problem["dtype"] == "f32" else "tf32"

    def operand(rows: int, columns: int, letter: str) -> torch.Tensor:
        shape = (batch, columns, rows) if letter == "t" else (batch, rows, columns)
        stored = torch.empty(shape, dtype=kind, device="cuda").uniform_(-1, 1)
        return stored.mT if letter == "t" else stored

    def grid(tile: Row) -> tuple[int, int]:
        return triton.cdiv(m, tile["rows"]) * triton.cdiv(n, tile["columns"]), batch

    def launch(
        config: triton.Config | None, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
    ) -> torch.Tensor:
        kernel, options = (product.fn, config.all_kwargs()) if config else (product, {})
        kernel[grid](a, b, c, m, n, k, *a.stride()[1:], *b.stride()[1:], precision, **options)
        return c

    def verified_us(config: triton.Config) -> float:
        a, b, c = sets[0]
        expected = a[0, :64].double() @ b[0].double()
        if not (launch(config, a, b, c.zero_())[0, :64] - expected).norm() < 1e-2 * expected.norm():
            sys.exit(f"Triton's result is wrong for {problem}")
        return time_us([functools.partial(launch, config, *arrays) for arrays in sets])

    read = batch * (m + n) * k * kind.itemsize
    count = math.ceil(4 * torch.cuda.get_device_properties(0).L2_cache_size / read)
    layout_a, layout_b = problem["layout"]
    sets = [
        (operand(m, k, layout_a), operand(k, n, layout_b), operand(m, n, "n"))
        for _ in range(min(count, 512))
    ]
    launch(None, *sets[0])
    timings = product.configs_timings
    return min(map(verified_us, sorted(timings, key=timings.get)[:finalists]))
