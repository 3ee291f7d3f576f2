"""`make bench-host`: what the host's side costs, each figure beside its limit. These depend on a
quiet machine, so they are no tests. It uses the GPU, or else the emulator."""

import itertools
import json
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

from command import BUILD, EXAMPLES, Tune, flags, real_gpu
from library import OK, Library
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
    """On a product so small that the GPU keeps up, in rounds too short to fill the queue. The ways
    take turns."""
    if not real_gpu():
        return
    import libtune
    import torch
    from libtune import _hooks, _native

    def host_us(call, hook_flags):
        libtune.disable()
        if hook_flags is not None:
            libtune.enable()
            _hooks.state.hooks.configure(_hooks.state.routers[-1], hook_flags)
        rounds = timeit.repeat(partial(call, x, x), torch.cuda.synchronize, number=200, repeat=10)
        return 1e6 * min(rounds) / 200

    tune.run("gemm", *flags(m=64, n=64, k=64, dtype="f16", budget="2s"))
    libtune.use_database(tune.db, yield_to_vendor=False)
    x = torch.ones(64, 64, dtype=torch.half, device="cuda")
    ways = [(torch.mm, each) for each in (None, _native.Flag.NEVER, _native.Flag.ALWAYS)]
    turns = [[host_us(*way) for way in (*ways, (libtune.matmul, None))] for _ in range(10)]
    own, passed, tuned, explicit = map(min, zip(*turns, strict=True))
    yield "what a hook adds to a torch.mm that it passes on, µs", passed - own, 1
    yield "a tuned torch.mm, µs, with PyTorch's own as the limit", tuned, own
    yield "libtune.matmul, µs", explicit, 30


def own_kernel(tune):
    """Both calls allocate their result."""
    if not real_gpu():
        return
    import libtune
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def rows_of_softmax(x, y, columns: tl.constexpr):
        places = tl.program_id(0) * columns + tl.arange(0, columns)
        tl.store(y + places, tl.softmax(tl.load(x + places)))

    def with_triton(x):
        y = torch.empty_like(x)
        rows_of_softmax[(len(x),)](x, y, 64)
        return y

    libtune.use_database(tune.db)
    x, fields = torch.randn(8, 64, device="cuda"), {"rows": 8, "columns": 64}
    ours = libtune.tune_kernel(
        EXAMPLES / "softmax.lua", fields, reference=with_triton, inputs={"x": x}
    )
    rounds = [
        timeit.repeat(partial(call, x), torch.cuda.synchronize, number=200, repeat=50)
        for call in (ours, with_triton)
    ]
    yield (
        "a kernel of one's own, µs, with Triton's as the limit",
        *(1e6 * min(each) / 200 for each in rounds),
    )


def budget(tune):
    words = unruly(tune, *(f"right {wait}" for wait in range(3000)))
    yield "a search with --budget 10s, s", tune.json(*words, "--budget", "10s")["elapsed_s"], 11


def scale(tune):
    """With 250,000 trials of 2,500 problems."""
    tune.run("gemm", *flags(m=8, n=8, k=8, max_trials=2))
    tune.clone_trials(100)
    tune.clone_runs(2499)
    for words in [
        ("db", "export", "--out", "all.txt"),
        ("db", "import", "all.txt", "--db", "imported"),
        ("db", "merge", tune.db, "--db", "merged"),
        ("report", "--out", "report.html"),
    ]:
        yield (
            f"{' '.join(words[: 1 + (words[0] == 'db')])} of 250,000 trials, MB",
            tune.usage(*words)[2],
            300,
        )
    tune.write("shapes.csv", "m,n,k\n" + "".join(f"{m + 1},9,9\n" for m in range(1000)))
    started = time.monotonic()
    tune.run("db", "check", "--shapes", "shapes.csv", status=1)
    yield "db check of 1,000 missing rows, s", time.monotonic() - started, 5
    yield from launches_during_merge(tune)


def launches_during_merge(tune):
    """Each launch is of a size that the library has not seen."""
    large, tune.db = tune.db, tune.folder / "serving"
    tune.env["TUNE_DB"] = str(tune.db)
    tune.run("gemm", *flags(m="1..20000", n=4, k=4, max_trials=1, timeout="60s"))
    library, longest = Library(BUILD / "libtune.so", tune.db), 0
    for words in [("db", "merge", large), ("db", "prune")]:
        library.close()
        with tune.start(*words) as writer:
            for m in itertools.takewhile(lambda _: writer.poll() is None, range(1, 20001)):
                started = time.monotonic()
                assert library.find(f"gemm m={m} n=4 k=4")[0] == OK, library.message
                longest = max(longest, time.monotonic() - started)
                time.sleep(0.002)
            assert writer.wait() == 0
    yield "the longest search for a winner during a merge or prune, ms", 1e3 * longest, 50


def main():
    print(real_gpu() or "the emulator")
    over = 0
    for part in (calls, python, own_kernel, budget, scale):
        if part.__name__ not in (sys.argv[1:] or [part.__name__]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            tune = Tune(Path(folder), Path(folder, "cache"), emulated=not real_gpu())
            tune.program = BUILD / "tune"
            for name, figure, limit in part(tune):
                print(f"{name:<62}{figure:>10.2f}   limit {limit:g}{', OVER' * (figure > limit)}")
                over += figure > limit
    sys.exit(over > 0)


if __name__ == "__main__":
    main()
