"""A run survives its candidates, its user and its neighbours.

Where speed decides a test, its kernels differ by tens of milliseconds: other tests share the
processor and the GPU."""

import os
import signal

import pytest

from command import real_gpu
from processes import processes_in, wait_until
from spaces import unruly

EXHAUSTIVE = ("--strategy", "exhaustive")


def kinds(tune):
    return {name: outcome for name, (outcome, _) in tune.outcomes().items()}


def test_a_fault_costs_one_candidate(tune):
    behaviours = {
        "right 30000": "ok",
        "crashes": "crash",
        "right 20000": "ok",
        "hangs": "timeout",
        "is_wrong": "wrong",
        "does_not_compile": "compile_error",
        "cannot_launch": "launch_error",
        "right 10": "ok",
    }
    result = tune.json(*unruly(tune, *behaviours), *EXHAUSTIVE, "--jobs", 1, "--timeout", "1s")
    assert kinds(tune) == behaviours
    assert result["config"]["behaviour"] == "right 10"
    assert "unruly.cu:9" in tune.outcomes()["does_not_compile"][1]


def test_a_third_of_the_space_misbehaves_and_the_best_is_still_found(tune):
    right = [f"right {microseconds}" for microseconds in (*range(31000, 19000, -1000), 100)]
    bad = [f"{manner} {wait}" for manner in ("crashes", "hangs", "is_wrong") for wait in (1, 2)]
    result = tune.json(
        *unruly(tune, *right[:6], *bad, *right[6:]), "--budget", "200s", "--timeout", "1s"
    )
    assert result["config"]["behaviour"] == "right 100"
    assert result["trials"]["ok"] == len(right)


@pytest.mark.full
def test_a_compilation_is_stopped_at_its_limit(tune):
    words = *unruly(tune, "compiles_for_ever", "right"), *EXHAUSTIVE
    tune.run(*words, "--compile-timeout", "6s")
    assert kinds(tune) == {"compiles_for_ever": "timeout", "right": "ok"}
    assert tune.json(*words, "--compile-timeout", "1s")["trials"]["timeout"] == 1


def test_a_timeout_stands_until_the_limit_changes(tune):
    words = *unruly(tune, "right 100000"), *EXHAUSTIVE
    first, second = (tune.json(*words, "--timeout", "20ms", status=1) for _ in range(2))
    assert (first["trials"]["timeout"], second["trials"]["timeout"]) == (1, 0)
    assert tune.json(*words, "--timeout", "5s")["status"] == "ok"


def test_a_short_timeout_spares_the_reference(tune):
    words = *unruly(tune, "right 100000"), *EXHAUSTIVE
    fixture = tune.folder / "unruly.lua"
    fixture.write_text(fixture.read_text().replace('derive("right")', 'derive("right 400000")'))
    assert tune.json(*words, "--timeout", "20ms", status=1)["trials"]["timeout"] == 1


def test_a_short_timeout_spares_the_set_up(emulated):
    emulated.env |= {"EMULATED_FIRST_GRAPH_STALL_MS": "400"}
    words = *unruly(emulated, "right 100000"), *EXHAUSTIVE, "--timeout", "20ms"
    assert emulated.json(*words, status=1)["trials"]["timeout"] == 1


@pytest.mark.parametrize(("shared", "outcome"), [(False, "timeout"), (True, "ok")])
def test_the_limit_follows_the_best_time_unless_the_gpu_is_shared(emulated, shared, outcome):
    emulated.env |= {"EMULATED_NEIGHBOUR": "1"} if shared else {}
    emulated.run(*unruly(emulated, "right 1", "right 1200000"), *EXHAUSTIVE, "--jobs", 1)
    assert kinds(emulated) == {"right 1": "ok", "right 1200000": outcome}


def test_a_broken_template_leaves_no_trace_however_long_it_takes_to_show(tune):
    tune.run(*unruly(tune, "right"))  # so that the GPU is ready long before the verdict
    tune.db.unlink()
    words = unruly(tune, "does_not_compile", "compiles_for_ever")
    assert "unruly.cu:9" in tune.refusal(*words, *EXHAUSTIVE, "--compile-timeout", "4s")


def test_shared_memory_is_counted(tune):
    large = 100 if "sm_90" in (real_gpu() or "") else 60
    tune.run(*unruly(tune, "right 0 48", f"right 0 {large}", "right 0 300"), *EXHAUSTIVE)
    assert kinds(tune) == {"right 0 48": "ok", f"right 0 {large}": "ok", "right 0 300": "pruned"}
    assert "307200 bytes of shared memory" in tune.outcomes()["right 0 300"][1]


@pytest.mark.parametrize("strategy", ["model", "local", "random", "exhaustive"])
def test_the_space_runs_out(tune, strategy):
    words = unruly(tune, "right 1", "right 2", "right 3")
    result = tune.json(*words, "--max-trials", 50, "--strategy", strategy)
    assert (result["status"], result["trials"]["ok"]) == ("ok", 3)


def test_an_identical_kernel_is_not_run_again(tune):
    tune.run(*unruly(tune, "right 5", "also_right 5"), *EXHAUSTIVE, "--jobs", 1)
    assert tune.outcomes()["also_right 5"] == (
        "pruned",
        "the same cubin and plan as family=unruly,behaviour=right 5",
    )


@pytest.mark.alone
def test_order_does_not_decide(tune):
    tune.run(
        *unruly(tune, "right 60000", "right 500", "right 60001", prune=False),
        *EXHAUSTIVE,
        "--jobs",
        1,
    )
    (first,), _, (last,) = tune.query("SELECT time_us FROM trials ORDER BY id")
    # The kernels spin on a clock, so a busy processor hardly changes their times.
    assert first == pytest.approx(last, rel=0.2)
    assert tune.json("best", "kernel", "--space", "space.lua")["config"]["behaviour"] == "right 500"


@pytest.mark.parametrize(("prune", "samples"), [(True, 1), (False, 2)])
def test_a_clear_loser_is_dropped_early_unless_the_space_objects(tune, prune, samples):
    tune.run(*unruly(tune, "right 1", "right 90000", prune=prune), *EXHAUSTIVE, "--jobs", 1)
    assert tune.query("SELECT samples FROM trials WHERE config LIKE '%90000'") == [(samples,)]


@pytest.mark.alone
def test_a_run_resumes_and_repeats_nothing_until_the_template_changes(tune):
    words = (*unruly(tune, "right 1", "is_wrong", "right 50", "right 90"), *EXHAUSTIVE)
    counts = [tune.json(*words, "--max-trials", 3) for _ in range(3)]
    assert [(sum(run["trials"].values()), run["resumed"]) for run in counts] == [
        (3, 0),
        (1, 3),
        (0, 4),
    ]
    assert counts[2]["status"] == "ok"
    with (tune.folder / "unruly.cu").open("a") as template:
        template.write("// edited\n")
    assert tune.json(*words)["resumed"] == 0
    assert tune.json(*words, "--no-resume")["resumed"] == 0


@pytest.mark.alone
def test_a_history_that_would_use_up_the_budget_gives_only_its_fastest_trials(tune):
    words = unruly(tune, "right 50000", "right 1", "is_wrong", "right 90000")
    tune.run(*words, *EXHAUSTIVE, "--jobs", 1)
    result = tune.json(*words, "--budget", "1ms")
    assert (result["resumed"], result["config"]["behaviour"]) == (2, "right 1")


def test_a_stored_winner_gives_way_only_to_a_faster_one(tune):
    words = unruly(tune, "right 100000", "right 20000", "right 1")
    for chosen, stored, winner in [(20000, True, 20000), (100000, False, 20000), (1, True, 1)]:
        result = tune.json(*words, "--config", f"behaviour=right {chosen}")
        assert (result["config"]["behaviour"], result["stored"]) == (f"right {chosen}", stored)
        assert tune.query("SELECT config FROM winners") == [
            (f"family=unruly,behaviour=right {winner}",)
        ]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_what_was_measured_and_leaves_no_process(tune, how):
    words = unruly(tune, *(f"right {wait}" for wait in range(3000)))
    with tune.start(*words, "--budget", "5m", "--jobs", 2, start_new_session=True) as process:
        wait_until(lambda: tune.count("trials") >= 2)
        before, helpers = tune.count("trials"), processes_in(tune.folder, "--helper")
        os.killpg(process.pid, how)
        out, _ = process.communicate(timeout=60)
    assert process.returncode == (-how if how == signal.SIGKILL else 130)
    wait_until(lambda: not processes_in(tune.folder))
    assert helpers
    assert tune.count("trials") >= before
    assert tune.query("PRAGMA integrity_check") == [("ok",)]
    if how == signal.SIGINT:
        assert f"trials  {tune.count('trials')} in" in out
        assert tune.query("SELECT count(*) FROM winners") == [(1,)]


def test_a_small_space_is_timed_though_it_all_compiled_during_the_problem_before(tune):
    tune.write("shapes.csv", "n\n1\n2\n3")
    rows = tune.rows(*unruly(tune, "right 1"), "--shapes", "shapes.csv")
    assert [row["trials"]["ok"] for row in rows] == [1, 1, 1]


def test_the_budget_ends_a_search(tune):
    words = unruly(tune, *(f"right {wait}" for wait in range(3000)))
    result = tune.json(*words, "--budget", "2s")
    assert result["elapsed_s"] > 1
    assert 0 < result["trials"]["ok"] < 3000


def test_a_problem_too_large_says_what_it_needs(tune):
    result = tune.json("gemm", "--m", 400000, "--n", 400000, "--k", 16, status=1)
    assert result["message"].startswith("out of GPU memory")
    assert "takes about 2560" in result["message"]
