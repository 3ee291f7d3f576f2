"""`make bench-host`: what the host's side costs, each figure beside its limit. These depend on a
quiet machine, so they are no tests. It uses the GPU, or else the emulator."""

import json
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

from command import BUILD, Tune, flags, real_gpu
from spaces import unruly


def calls(tune):
    """In a database of ten thousand winners. On a GPU, the driver's own launch is taken off."""
    config = "family=mma,split_k=1"
    tune.run("gemm", *flags(m=64, n=64, k=64, dtype="f16", config=config, max_trials=1))
    tune.clone_runs(9999)
    tune.env["EMULATED_SKIPS_LAUNCHES"] = "1"
    words = ["--bare"] if real_gpu() else []
    runs = [json.loads(tune.run(*words, program=BUILD / "programs/overhead").stdout) for _ in "123"]
    least = {name: min(run[name] for run in runs) for name in runs[0]}
    yield "tune_open and tune_find, µs", least["open_and_find"], 10_000
    yield "tune_launch, µs", least["tune_launch"] - least.get("cuLaunchKernel", 0), 1
    yield "tune_gemm, µs", least["tune_gemm"] - least.get("cuLaunchKernel", 0), 2


def python(tune):
    """On a product so small that the GPU keeps up, in rounds too short to fill the queue."""
    if not real_gpu():
        return
    import libtune
    import torch

    tune.run("gemm", *flags(m=64, n=64, k=64, dtype="f16", budget="2s"))
    libtune.use_database(tune.db, yield_to_vendor=False)
    x = torch.ones(64, 64, dtype=torch.half, device="cuda")
    for name, call in {"torch.mm": torch.mm, "libtune.matmul": libtune.matmul}.items():
        rounds = timeit.repeat(partial(call, x, x), torch.cuda.synchronize, number=200, repeat=100)
        yield f"{name}, µs", 1e6 * min(rounds) / 200, 30


def budget(tune):
    words = unruly(tune, *(f"right {wait}" for wait in range(3000)))
    yield "a search with --budget 10s, s", tune.json(*words, "--budget", "10s")["elapsed_s"], 11


def report(tune):
    tune.run("gemm", *flags(m=8, n=8, k=8, max_trials=2))
    tune.clone_trials(1000)
    tune.clone_runs(99)
    started = time.monotonic()
    tune.run("report", "--out", "report.html")
    yield "a report of 100,000 trials, s", time.monotonic() - started, 5


def main():
    print(real_gpu() or "the emulator")
    over = 0
    for part in (calls, python, budget, report):
        if part.__name__ not in (sys.argv[1:] or [part.__name__]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            tune = Tune(Path(folder), Path(folder, "cache"), emulated=not real_gpu())
            tune.program = BUILD / "tune"
            for name, figure, limit in part(tune):
                print(f"{name:<52}{figure:>10.2f}   limit {limit:g}{', OVER' * (figure > limit)}")
                over += figure > limit
    sys.exit(over > 0)


if __name__ == "__main__":
    main()
