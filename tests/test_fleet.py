"""Many GPUs, through MPI and through --device all; and many programs on one GPU."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from command import BUILD, ROOT, flags, real_gpu
from processes import processes_in, wait_until
from spaces import unruly

pytestmark = pytest.mark.alone
with_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and (BUILD / "tune-mpi").exists()), reason="needs Open MPI"
)


def on_ranks(tune, count):
    """Makes `tune` start tune-mpi. Returns the words that go before the command's."""
    tune.program = "mpirun"
    tune.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    local = "--mca", "btl", "self,vader", "--mca", "pml", "ob1"
    return "--oversubscribe", "--bind-to", "none", *local, "-n", count, BUILD / "tune-mpi"


@pytest.fixture(params=["alone", "all", pytest.param("mpi", marks=[with_mpi, pytest.mark.full])])
def job(request, tune):
    """job(sizes, *behaviours) gives the words that tune a problem of each size, in each way."""
    tune.env["EMULATED_DEVICES"] = "2"
    before = on_ranks(tune, 2) if request.param == "mpi" else ()
    after = ("--device", "all") if request.param == "all" else ()

    def words(sizes, *behaviours):
        tune.write("shapes.csv", "\n".join(["name,n", *(f"size {n},{n}" for n in sizes)]))
        how = flags(shapes="shapes.csv", jobs=1, strategy="exhaustive")
        return *before, *unruly(tune, *behaviours), *how, *after

    return words


@with_mpi
@pytest.mark.full
def test_four_ranks_compile_a_table_without_a_gpu(offline):
    shapes = ROOT / "spaces" / "workloads" / "gemm.csv"
    how = flags(shapes=shapes, only="tensor-small", arch="sm_90a", max_trials=1)
    rows = offline.rows(*on_ranks(offline, 4), "gemm", "--dry-run", *how)
    assert len({row["name"] for row in rows}) == len(rows) == 8
    assert {row["status"] for row in rows} == {"compiled"}
    assert not offline.db.exists()


def test_every_problem_is_stored_and_a_second_run_repeats_no_trial(tune, job):
    words = job(range(1, 4), "right 1", "is_wrong")
    assert sorted(row["name"] for row in tune.rows(*words)) == ["size 1", "size 2", "size 3"]
    assert (tune.count("winners"), tune.count("trials"), tune.count("progress")) == (3, 6, 0)
    # Ranks that share a real GPU may flag a trial, which is then measured again.
    flagged = len(tune.query("SELECT id FROM trials WHERE detail LIKE '%another program%'"))
    assert not flagged or real_gpu()
    assert tune.run(*words).stdout.count("2 more from earlier runs") == 3 - flagged
    assert (tune.count("winners"), tune.count("trials")) == (3, 6 + flagged)


def test_a_killed_job_goes_on_where_it_stopped(tune, job):
    words = job(range(1, 7), "right 20000")
    with tune.start(*words) as process:
        wait_until(lambda: tune.count("progress") >= 1)
        ranks = (
            processes_in(tune.folder, str(BUILD / "tune-mpi")) if tune.program == "mpirun" else []
        )
        for each in set(ranks) - {process.pid} or {process.pid}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(each, signal.SIGKILL)
        process.communicate(timeout=60)
    wait_until(lambda: not processes_in(tune.folder))
    finished = "SELECT count(*) FROM runs JOIN problems p ON p.id = problem_id WHERE key = ?"
    keys = [key for (key,) in tune.query("SELECT key FROM progress")]
    assert keys
    assert len(tune.rows(*words)) == tune.count("winners") == 6
    assert [tune.query(finished, key) for key in keys] == [[(1,)]] * len(keys)


def test_bad_input_ends_the_whole_job_with_one_message(tune, job):
    assert "unruly.cu:9" in tune.refusal(*job(range(1, 5), "does_not_compile"))
    assert "did you mean" in tune.refusal(*job([1], "right"), "--bugdet", "1s")


def test_a_dead_followers_problem_goes_to_another(emulated):
    emulated.env["EMULATED_DEVICES"] = "2"
    emulated.write("shapes.csv", "n\n1\n2")
    words = unruly(emulated, *(f"right {wait}" for wait in range(3000)))
    how = flags(shapes="shapes.csv", device="all", budget="5m", jobs=1)
    with emulated.start(*words, *how, "--json") as process:
        wait_until(lambda: emulated.count("runs") == 2)
        os.kill(processes_in(emulated.folder, "follower")[0], signal.SIGKILL)
        assert any("drops out" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    assert (process.returncode, json.loads(out)["status"]) == (130, "ok")

    words = *unruly(emulated, "right 50000"), *flags(shapes="shapes.csv", device="all")
    with emulated.start(*words, "--json") as process:
        wait_until(lambda: len(processes_in(emulated.folder, "worker")) == 2)
        os.kill(processes_in(emulated.folder, "follower")[0], signal.SIGKILL)
        out, _ = process.communicate(timeout=60)
    assert (process.returncode, len(out.splitlines())) == (0, 2)


def test_a_tuner_waits_for_its_turn_on_the_gpu_and_still_searches(emulated):
    words = *unruly(emulated, "right 1", "right 2"), "--no-resume", "--timeout", "1s"
    emulated.run(*words)
    (lock,) = emulated.folder.glob("tune-gpu-*")
    holder = subprocess.Popen(["flock", lock, "-c", "echo held; cat"], stdin=-1, stdout=-1)
    with holder:
        holder.stdout.readline()
        process = emulated.start(*words, "--budget", "3s")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=3)
        assert emulated.count("trials") == 2
    process.communicate(timeout=60)
    assert process.returncode == 0
    assert emulated.query("SELECT outcome FROM trials") == [("ok",)] * 4


BUSY = """
import torch
x = torch.ones(8192, 8192, device="cuda")
print(flush=True)
for _ in range(2000):
    x @ x
torch.cuda.synchronize()
"""


def test_times_taken_beside_another_program_are_flagged_and_taken_again(tune):
    words = unruly(tune, "right 1")
    if real_gpu():
        pytest.importorskip("torch")
    with subprocess.Popen([sys.executable, "-c", BUSY if real_gpu() else ""], stdout=-1) as other:
        other.stdout.readline()
        tune.env["EMULATED_NEIGHBOUR"] = "1"
        assert "another program" in tune.run(*words).stdout
        del tune.env["EMULATED_NEIGHBOUR"]
        other.kill()
    assert tune.json("list")["disturbed"]
    again = tune.json(*words)
    assert (again["disturbed"], again["resumed"], again["trials"]["ok"]) == (False, 0, 1)
    assert not tune.json("list")["disturbed"]
