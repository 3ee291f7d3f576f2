"""libtune: what it finds, what it refuses, and where it launches."""

import contextlib
import ctypes
import subprocess
import sys
import threading
from ctypes import byref, c_void_p

import numpy as np
import pytest

from command import BUILD, ROOT, flags, real_gpu
from library import (
    BAD_ARGUMENT,
    BAD_DATABASE,
    BAD_PLAN,
    EXACT,
    MISS,
    NEAREST,
    NO_CONTEXT,
    OK,
    RANGE,
    SIBLING,
    cuda,
    load_driver,
)
from processes import wait_until
from spaces import planted, unruly

PROBLEM = "gemm m=8 n=12 k=256"
A, B = np.arange(8 * 256.0).reshape(8, 256) % 5, np.arange(256 * 12.0).reshape(256, 12) % 3


@pytest.fixture
def split(tune, library):
    """A kernel with a workspace, and its buffers."""
    tune.run("gemm", *flags(m=8, n=12, k=256, config="split_k=2"), "--max-trials", 1)
    status, kernel = library.find(PROBLEM)
    assert status == OK, library.message
    arrays = (library.upload(each.astype(np.float32)) for each in (A, B, np.zeros((8, 12))))
    return kernel, dict(zip("abc", arrays, strict=True))


def test_only_tune_symbols_are_exported_and_no_toolkit_is_linked():
    def words(*command):
        return subprocess.check_output([*command, BUILD / "libtune.so"], text=True).splitlines()

    symbols = [line.split()[-1] for line in words("nm", "-D", "--defined-only")]
    assert "tune_launch" in symbols
    assert all(symbol.startswith("tune_") for symbol in symbols)
    needed = " ".join(line for line in words("readelf", "-d") if "NEEDED" in line)
    assert "libsqlite3" in needed
    assert not any(name in needed for name in ("cuda", "nvrtc", "cublas", "lua", "jansson"))


def test_a_missing_database_misses_and_is_not_created(tune, library):
    assert library.find(PROBLEM)[0] == MISS
    assert "does not exist" in library.message
    assert not tune.db.exists()


def test_a_foreign_file_is_refused(tune, library):
    tune.db.write_text("not a database, but long enough to be taken for one's header" * 4)
    assert library.open() == BAD_DATABASE
    assert str(tune.db) in library.message


def test_lookup_says_how_it_matched(tune, library):
    for m in ("8", "1..64", "4..16"):
        tune.run(*planted(tune, "none"), *flags(m=m, n=12, k=16))
    for m, match, key in [
        (8, EXACT, "8"),
        (9, RANGE, "4..16"),
        (40, RANGE, "1..64"),
        (127, NEAREST, ""),
    ]:
        status, info = library.lookup(f"gemm m={m} n=12 k=16")
        assert (status, info.match, info.launchable) == (OK, match, match != NEAREST)
        assert info.problem.decode().startswith(f"gemm m={key}")
        assert info.vendor_time_us > 0
        assert library.find(f"gemm m={m} n=12 k=16")[0] == (MISS if match == NEAREST else OK)
    assert library.lookup("gemm m=8 n=12 k=16 layout=nt")[0] == MISS
    assert library.lookup("gemm m=8 n=12 k=16 beta=1")[0] == MISS
    assert library.lookup("gemm m=8 n=12")[0] == BAD_ARGUMENT

    tune.query("UPDATE gpus SET name = 'NVIDIA H200'")
    status, info = library.lookup("gemm m=8 n=12 k=16", "NVIDIA H200 NVL")
    assert (status, info.match, info.launchable, info.gpu) == (OK, SIBLING, 0, b"NVIDIA H200")
    assert library.lookup("gemm m=8 n=12 k=16", "h200")[1].match == EXACT
    assert library.lookup("gemm m=8 n=12 k=16", "NVIDIA L4")[0] == MISS


@pytest.mark.parametrize(("multiprocessors", "launchable"), [("2", True), ("3", False)])
def test_a_siblings_winner_launches_only_on_as_many_multiprocessors(
    emulated, multiprocessors, launchable
):
    emulated.run(*planted(emulated, "none"), *flags(m=4, n=4, k=4))
    emulated.env.update(EMULATED_GPU="NVIDIA E100 NVL", EMULATED_MULTIPROCESSORS=multiprocessors)
    best = emulated.json("best", "gemm", *flags(m=4, n=4, k=4))
    assert (best["match"], best["launchable"]) == ("sibling", launchable)
    emulated.run(4, 4, 4, program=BUILD / "examples" / "gemm", status=0 if launchable else 1)


def test_bad_arguments_launch_nothing(library, split):
    kernel, buffers = split
    for changes, message in [
        ({"m": 9}, "m=9, but the kernel is valid from 8 to 8"),
        ({"lda": 131}, "lda=131, but the kernel is valid from 256"),
        ({"lda": 257}, "needs a multiple of 4"),
        ({"beta": 1.0}, "only when beta is zero"),
        ({"alpha": 2}, "alpha must be made with tune_real"),
        ({"gamma": 2.0}, 'no argument "gamma"'),
        ({"a": library.upload(A.astype(np.float32), offset=4)}, "a is not aligned to the 16 bytes"),
    ]:
        assert library.launch(kernel, **(buffers | changes)) == BAD_ARGUMENT
        assert message in library.message
    assert library.launch(kernel, a=buffers["a"], c=buffers["c"]) == BAD_ARGUMENT
    assert "the argument b is missing" in library.message
    assert not buffers["c"].read().any()


def test_a_misaligned_pointer_needs_a_winner_that_allows_it(tune, library, split):
    assert library.gemm(A, B, np.zeros((8, 12)), offset_a=4)[0] == MISS
    assert "align_a=4" in library.message
    tune.run("gemm", *flags(m=8, n=12, k=256), "--align-a", 4, "--max-trials", 1)
    library.close()
    status, got = library.gemm(A, B, np.zeros((8, 12)), offset_a=4)
    assert status == OK
    assert (got == A @ B).all()


def test_the_problem_supplies_scalars_and_the_caller_may_supply_a_dirty_workspace(library, split):
    _, buffers = split
    _, kernel = library.find(PROBLEM + " alpha=2")
    dirt = library.upload(np.full(library.c.tune_workspace_size(kernel), 0xAB, np.uint8))
    assert library.launch(kernel, workspace=dirt, **buffers) == OK
    assert (buffers["c"].read() == 2 * A @ B).all()


def test_the_first_launch_may_be_captured(library, split):
    kernel, buffers = split
    stream, graph, ready = c_void_p(), c_void_p(), c_void_p()
    cuda("cuStreamCreate", byref(stream), 0)
    cuda("cuStreamBeginCapture_v2", stream, 0)
    status = library.launch(kernel, stream=stream, **buffers)
    cuda("cuStreamEndCapture", stream, byref(graph))
    assert status == OK, library.message
    assert not buffers["c"].read().any()
    cuda("cuGraphInstantiateWithFlags", byref(ready), graph, ctypes.c_uint64(0))
    for _ in range(2):
        cuda("cuGraphLaunch", ready, stream)
    assert (buffers["c"].read() == A @ B).all()


@contextlib.contextmanager
def capturing():
    """Gives a stream that is being captured, and then its graph."""
    stream, graph = c_void_p(), c_void_p()
    cuda("cuStreamCreate", byref(stream), 1)
    cuda("cuStreamBeginCapture_v2", stream, 0)
    yield stream, graph
    cuda("cuStreamEndCapture", stream, byref(graph))
    cuda("cuStreamDestroy_v2", stream)


def free_memory():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    cuda("cuCtxSynchronize")
    cuda("cuMemGetInfo_v2", byref(free), byref(total))
    return free.value


@pytest.mark.alone
def test_destroyed_graphs_give_their_workspace_back(tune, library):
    size = 512 if real_gpu() else 16
    config = "split_k=4,combine=workspace"
    tune.run("gemm", *flags(m=size, n=size, k=256, config=config, max_trials=1))
    kernel = library.find(f"gemm m={size} n={size} k=256")[1]
    buffers = {name: library.upload(np.ones(size * max(size, 256), np.float32)) for name in "abc"}

    def instance():
        with capturing() as (stream, graph):
            assert library.launch(kernel, stream=stream, **buffers) == OK, library.message
        ready = c_void_p()
        cuda("cuGraphInstantiateWithFlags", byref(ready), graph, ctypes.c_uint64(0))
        cuda("cuGraphDestroy", graph)
        return ready

    def run_and_destroy(graphs):
        for ready in graphs:
            cuda("cuGraphLaunch", ready, None)
            cuda("cuCtxSynchronize")
            cuda("cuGraphExecDestroy", ready)

    def is_back_to(level):
        assert library.launch(kernel, **buffers) == OK
        return free_memory() >= level

    run_and_destroy([instance()])
    is_back_to(0)
    before = free_memory()
    run_and_destroy(instance() for _ in range(1000 if real_gpu() else 30))
    wait_until(lambda: is_back_to(before))
    together = [instance() for _ in range(10)]
    assert not is_back_to(before), "a graph's instance keeps its own workspace"
    run_and_destroy(together)
    wait_until(lambda: is_back_to(before))
    assert (buffers["c"].read()[: size * size] == 256).all()


def test_closing_does_not_break_another_threads_capture(library, split):
    kernel, buffers = split
    assert library.launch(kernel, **buffers) == OK
    cuda("cuCtxSynchronize")
    with capturing() as (stream, graph):
        closer = threading.Thread(target=library.c.tune_close, args=(library.handle,))
        library.handle = c_void_p()
        closer.start()
        closer.join()
        cuda("cuMemsetD8Async", c_void_p(buffers["c"].address), 0, ctypes.c_size_t(4), stream)
    cuda("cuGraphDestroy", graph)


def test_a_thread_without_a_context_is_told_so(library, split):
    statuses = []
    thread = threading.Thread(target=lambda: statuses.append(library.launch(split[0], **split[1])))
    thread.start()
    thread.join()
    assert statuses == [NO_CONTEXT]


@pytest.mark.gpu
def test_one_database_serves_two_contexts(tune, library):
    tune.run(*unruly(tune, "right 0 60"))
    _, kernel = library.find("twice n=64")
    other = c_void_p()
    cuda("cuCtxCreate_v2", byref(other), 0, 0)
    for context in (other, load_driver()[1]):
        cuda("cuCtxSetCurrent", context)
        x, y = (library.upload(np.arange(64, dtype=np.float32)) for _ in "xy")
        assert library.launch(kernel, x=x, y=y) == OK, library.message
        assert (y.read() == 2 * np.arange(64)).all()


def test_an_empty_product_launches_nothing(library):
    assert library.gemm(np.zeros((0, 4)), np.zeros((4, 4)), np.zeros((0, 4)))[0] == OK


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "f64"])
def test_a_product_with_no_terms_scales_c(library, dtype):
    a, b, c = (
        np.zeros((2, 19, 0)),
        np.zeros((2, 0, 21)),
        np.arange(2 * 19 * 21.0).reshape(2, 19, 21) % 64,
    )
    status, got = library.gemm(a, b, c, dtype, beta=-1.5, pad=3)
    assert status == OK, library.message
    assert (got == -1.5 * c).all()
    assert (library.gemm(a, b, c * np.nan, dtype)[1] == 0).all()


def test_a_damaged_plan_is_refused(tune, library, split):
    library.close()
    tune.query("UPDATE winners SET plan = substr(plan, 1, length(plan) - 5)")
    assert library.find(PROBLEM)[0] == BAD_PLAN
    assert "is damaged: its plan or cubin has changed" in library.message


def test_numbers_do_not_follow_the_programs_locale(tune, german):
    script = """import locale, libtune
locale.setlocale(locale.LC_ALL, "")
role = libtune._call.tensors_of("gemm alpha=0.5")["c"].role
print(locale.str(0.5), role, libtune.lookup("gemm beta=0.5", "L4"))
"""
    tune.env |= german | {"PYTHONPATH": str(ROOT / "runtime/python")}
    assert tune.run("-c", script, program=sys.executable).stdout == "0,5 1 None\n"
