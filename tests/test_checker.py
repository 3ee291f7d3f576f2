"""The checker rejects each kind of planted fault, and passes the same kernel without one."""

import pytest

from command import flags
from spaces import planted

WRONG = {
    "writes_nothing": "c[0][0] was not written",
    "one_nan": "c[18][20] is nan",
    "one_unwritten": "c[18][20] was not written; 1 of 399",
    "all_zeros": "c[0][0] is 0, not",
    "drops_one_term": "1 of 399 elements are wrong",
    "uses_tf32": "random data",
    "reads_c_anyway": "399 of 399 elements are wrong",
    "ignores_alpha": "alpha=0.8125",
    "ignores_lda": "lda=",
    "writes_an_input": "the input a was overwritten",
    "writes_before_the_output": "memory next to c was overwritten",
    "writes_the_padding": "c[0][21] was written",
    "leaves_a_counter": "workspace was not left zero",
}


def test_each_fault_is_rejected_after_a_right_candidate(tune):
    result = tune.json(
        *planted(tune, "none", *WRONG, "reads_past_the_end"), *flags(m=19, n=21, k=23)
    )
    outcomes = tune.outcomes()
    assert result["config"]["fault"] == "none"
    assert outcomes["reads_past_the_end"][0] == "crash"
    for fault, detail in WRONG.items():
        assert outcomes[fault][0] == "wrong", fault
        assert detail in outcomes[fault][1]


@pytest.mark.parametrize(("dtype", "k"), [("bf16", 14336), ("f32", 500000)])
def test_one_dropped_term_in_a_long_sum(tune, dtype, k):
    tune.run(*planted(tune, "none", "drops_one_term"), *flags(m=2, n=3, k=k, dtype=dtype))
    assert {fault: each[0] for fault, each in tune.outcomes().items()} == {
        "none": "ok",
        "drops_one_term": "wrong",
    }


def test_sums_kept_in_16_bits(tune):
    tune.run(*planted(tune, "none", "sums_in_16_bits"), *flags(m=8, n=8, k=4096, dtype="f16"))
    assert tune.outcomes()["sums_in_16_bits"][0] == "wrong"


def test_a_read_before_the_start_is_caught_before_it_is_stored(tune):
    result = tune.json(*planted(tune, "reads_before_the_start"), *flags(m=4, n=4, k=4), status=1)
    assert result["status"] == "no_result"
    assert (result["trials"]["ok"], result["trials"]["crash"]) == (0, 1)
    assert tune.query("SELECT count(*) FROM winners") == [(0,)]


def test_an_output_that_accumulates_starts_afresh_for_each_candidate(tune):
    result = tune.json(
        *planted(tune, "none", "all_zeros", "ignores_lda", "reads_c_anyway"),
        *flags(m=5, n=6, k=7, beta=1),
    )
    assert result["trials"]["wrong"] == 2
    assert tune.outcomes()["reads_c_anyway"][0] in ("ok", "pruned")
    assert result["rel_error"] < 1e-6
