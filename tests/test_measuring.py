"""The conditions of timing, and the memory that tuning takes."""

import csv

import pytest
from ops.gemm import check_product

from command import flags
from spaces import planted, unruly


def test_trials_of_the_two_timings_are_not_mixed(emulated):
    tune = emulated  # on a shared GPU, a trial may be measured again
    words = *unruly(tune, "works"), "--strategy", "exhaustive"
    chained = tune.json(*words, "--timing", "chained")
    assert (chained["timing"], chained["cache"], chained["resumed"]) == ("chained", "warm", 0)
    export = "db", "export", "--format", "csv", "--cache", "warm"
    only_kind = tune.run(*export).stdout
    assert "interleaved timing" in tune.run(*export, "--timing", "interleaved", status=1).stderr

    usual = tune.json(*words)
    assert (usual["timing"], usual["resumed"]) == ("interleaved", 0)
    assert tune.json(*words)["resumed"] == tune.json(*words, "--timing", "chained")["resumed"] == 1
    assert tune.run(*export, "--timing", "chained").stdout == only_kind
    assert len(list(csv.DictReader(tune.run(*export).stdout.splitlines()))) == 1
    assert "interleaved" in tune.run(*words, "--timing", "alone", status=2).stderr


def test_a_brief_timing_verifies_but_keeps_the_stored_winner(emulated):
    emulated.run(*unruly(emulated, "right 3000"))
    result = emulated.json(*unruly(emulated, "is_wrong", "right"), "--timing", "brief")
    assert (result["timing"], result["trials"]["wrong"], result["stored"]) == ("brief", 1, False)
    assert "right 3000" in emulated.json("list")["config"].values()


def peak_bytes(emulated, *words):
    """On a GPU whose memory is too short for the usual checks."""
    peak = emulated.folder / "peak"
    emulated.env |= {"EMULATED_PEAK": str(peak), "EMULATED_MEGABYTES": "33"}
    result = emulated.json(*words, "--max-trials", 3, "--timeout", "60s")
    verified, pruned = result["trials"]["ok"], result["trials"]["pruned"]
    assert (result["status"], verified + pruned) == ("ok", 3)
    assert verified >= 2  # two candidates may compile to the same kernel
    return int(peak.read_text()) - (32 << 20) * (words[0] == "gemm"), result


@pytest.mark.parametrize(
    ("problem", "buffer_bytes"),
    [
        (dict(m=400, n=300, k=8, dtype="bf16", beta=1, bias=1, ldc=304), 254_000),
        (dict(m=5, n=7, k=3000, batch=3, layout="tn"), 432_000),
        (dict(m="3..400", n=300, k=8), 502_000),
    ],
)
def test_where_memory_is_short_four_times_the_buffers_do(emulated, problem, buffer_bytes):
    used, result = peak_bytes(emulated, "gemm", *flags(**problem, config="family=simt,stream_k=0"))
    assert buffer_bytes < used < 4 * buffer_bytes
    assert result["vendor"]
    assert "note" not in result


def test_a_signal_that_cannot_be_cut_gets_the_plain_reference(emulated):
    problem = dict(length=400_000, taps=3, dtype="f16")
    _, result = peak_bytes(emulated, "conv1d", *flags(**problem))
    assert "the reference is a plain f64 kernel" in result["note"]


def test_where_memory_is_short_the_winner_still_faces_every_check(emulated):
    emulated.env["EMULATED_MEGABYTES"] = "33"
    for fault in ("ignores_lda", "reads_past_the_end"):
        emulated.run(*planted(emulated, fault), *flags(m=512, n=512, k=8), status=1)
    assert [outcome for outcome, _ in emulated.outcomes().values()] == ["wrong", "crash"]


@pytest.mark.gpu
@pytest.mark.alone
def test_a_problem_of_two_gigabytes_is_verified(tune, library, needs):
    needs(80)
    problem = dict(n=32768, k=64, dtype="bf16", layout="nt")
    assert tune.try_random_candidates("gemm", "", 2, m="8..32768", **problem)["vendor"]
    check_product(library, 9, **problem)
