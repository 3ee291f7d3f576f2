"""Spaces at scale, priors, replay, and the export of trials."""

import json

import pytest

from command import FIXTURES, flags
from spaces import unruly

HOPPER = ("--arch", "sm_90a")
RECORDED = FIXTURES / "stencil-h200.csv"


def digits_space(tune, count, constraints):
    """Each of `count` parameters, d1 and so on, is a digit."""
    tune.write("digits.cu", "__global__ void k(float *y) { *y = @(d1); }")
    space = f"""
        local buffers = {{ {{ name = "y", type = "f32", count = 1, role = "out" }} }}
        local steps = {{ {{ entry = "k", grid = 1, block = 1, args = {{ "y" }} }} }}
        local params = {{}}
        for i = 1, {count} do params[i] = {{ "d" .. i, range(0, 9) }} end
        return {{ name = "digits", reference = "none",
          buffers = function() return buffers end,
          families = {{ {{ name = "only", template = "digits.cu", params = params,
            constraints = {{ {constraints} }},
            launch = function() return steps end }} }} }}
        """
    return "kernel", "--space", tune.write("digits.lua", space), *HOPPER


# Both leave one in a thousand. The second can run only once all nine are bound.
EARLY = """
    ["d2 is d1"] = function(d1, d2) return d1 == d2 end,
    ["d5 is d4"] = function(d4, d5) return d4 == d5 end,
    ["d9 is d7"] = function(d7, d9) return d7 == d9 end"""
LATE = """
    ["a checksum"] = function(d1, d2, d3, d4, d5, d6, d7, d8, d9)
      return (d1 + d2 + d9) % 10 + (d3 + d4 + d8) % 10 + (d5 + d6 + d7) % 10 == 0
    end"""


@pytest.mark.parametrize("constraints", [EARLY, LATE], ids=["early", "late"])
@pytest.mark.parametrize("strategy", ["model", "random", "exhaustive"])
def test_a_vast_space_gives_its_first_candidate_at_once(offline, constraints, strategy):
    words = digits_space(offline, 9, constraints)
    output, _, megabytes = offline.usage(
        *words, "--dry-run", "--max-trials", 1, "--strategy", strategy, "--json"
    )
    assert json.loads(output)["trials"]["ok"] == 1
    assert megabytes < 256


def test_space_counts_explains_lists_and_samples(offline):
    (family,) = offline.json("space", *digits_space(offline, 9, EARLY))["families"]
    assert (family["raw"], family["valid"], family["sampled"]) == (10**9, 10**6, False)
    assert [each["removed"] for each in family["constraints"]] == [9 * 10**8, 9 * 10**7, 9 * 10**6]
    assert (
        '90,000,000   90.0% of those left  "d5 is d4"'
        in offline.run("space", *digits_space(offline, 9, EARLY), "--why").stdout
    )

    (family,) = offline.json("space", *digits_space(offline, 20, EARLY))["families"]
    assert family["sampled"]
    assert family["valid"] == pytest.approx(10**17, rel=0.2)

    words = digits_space(offline, 2, '["descending"] = function(d1, d2) return d1 > d2 end')
    assert offline.run("space", *words, "--list", "--config", "d1=2").stdout.split() == [
        "family=only,d1=2,d2=0",
        "family=only,d1=2,d2=1",
    ]


def test_a_vast_space_with_nothing_valid_ends_with_the_budget(offline):
    words = digits_space(offline, 20, '["never"] = function(d20) return d20 < 0 end')
    assert '"never" rejected' in offline.run(*words, "--dry-run", "--budget", "1s", status=1).stderr


def test_a_preference_gives_way_to_config(offline):
    words = ("space", "gemm", *HOPPER, *flags(m=4, n=4, k=64), "--list", "--config")
    assert {row["tile_m"] for row in offline.rows(*words, "family=simt")} == {8}
    assert {row["split_k"] for row in offline.rows(*words, "family=simt,tile_m=128")} == {1}


def test_preferences_never_leave_a_problem_without_candidates(offline):
    space = """
        local simt = include("spaces/gemm/simt.lua")
        simt.preferences["no tile will do"] = function(tile_m) return tile_m == 7 end
        return { op = "gemm", families = { simt } }
        """
    words = "space", "gemm", *HOPPER, *flags(m=4, n=4, k=64)
    picky = offline.json(*words, "--space", offline.write("picky.lua", space))
    assert picky["valid"] == offline.json(*words, "--config", "family=simt")["valid"] > 0


def test_the_nearest_winner_is_tried_first(tune):
    words = unruly(tune, *(f"right {wait}" for wait in range(200)))
    for n, wait in [(32, 7), (4096, 150)]:
        tune.run(*words, "--set", f"n={n}", "--config", f"behaviour=right {wait}")
    first = (*words, "--max-trials", 1)
    assert tune.json(*first, "--set", "n=3000")["config"]["behaviour"] == "right 150"
    assert tune.json(*first, "--set", "n=40")["config"]["behaviour"] == "right 7"
    assert tune.json(*first, "--set", "n=41", "--no-priors")["config"]["behaviour"] != "right 7"
    assert (
        "twice n=4096\tfamily=unruly,behaviour=right 150\n"
        in tune.run("db", "export", "--format", "priors").stdout
    )


def test_shipped_winners_are_the_starting_point(offline):
    lines = (FIXTURES.parent.parent / "db" / "priors.tsv").read_text().splitlines()
    (shipped,) = (line.split("\t")[2] for line in lines if "m=1760 n=128 k=1760 dtype=f32" in line)
    words = ("gemm", *flags(m=1760, n=128, k=1760), "--dry-run", *HOPPER, "--max-trials", 1)
    assert shipped in offline.run(*words).stdout
    assert shipped not in offline.run(*words, "--no-priors").stdout


def test_a_prior_of_a_like_type_comes_before_one_of_like_sizes(offline):
    layer = flags(batch=4, cin=128, cout=128, length=16384, taps=7, pad=9, dilation=3, dtype="bf16")
    first = offline.json("conv1d", *layer, "--dry-run", *HOPPER, "--max-trials", 1)
    assert first["config"]["family"] == "halo"


def test_trials_export_as_a_recorded_space_and_as_t4(tune):
    tune.run(
        *unruly(tune, "right 20000", "is_wrong", "does_not_compile", "right 1"),
        "--strategy",
        "exhaustive",
        "--jobs",
        1,
    )
    tune.run("db", "export", "--format", "csv", "--cache", "warm", "--out", "recorded.csv")
    lines = (tune.folder / "recorded.csv").read_text().splitlines()
    assert lines[0] == "family,behaviour,time_ms"
    assert "unruly,is_wrong," in lines
    assert tune.json("replay", "recorded.csv", "--max-trials", 4)["fraction_of_optimum"] == 1

    t4 = json.loads(tune.run("db", "export", "--cache", "warm", "--format", "t4").stdout)
    results = {each["configuration"]["behaviour"]: each for each in t4["results"]}
    assert (t4["schema_version"], t4["metadata"]["timeunit"]) == ("1.0.0", "milliseconds")
    assert (results["is_wrong"]["invalidity"], results["is_wrong"]["correctness"]) == (
        "correctness",
        0,
    )
    assert results["does_not_compile"]["invalidity"] == "compile"
    times = results["right 20000"]["times"]
    assert set(times) == {
        "compilation_time",
        "compilation",
        "runtimes",
        "framework",
        "search_algorithm",
        "validation",
    }
    assert 10 < times["runtimes"][0] < 200
    assert (
        "names the database itself" in tune.run("db", "export", "--out", tune.db, status=2).stderr
    )


def fraction(tune, *words):
    return tune.json("replay", RECORDED, *words)["fraction_of_optimum"]


def test_the_model_beats_chance_on_a_recorded_space(offline):
    model = fraction(offline, "--max-trials", 30)
    assert model == fraction(offline, "--max-trials", 30)
    assert model > fraction(offline, "--max-trials", 30, "--strategy", "random")
    assert fraction(offline, "--max-trials", 60, "--in-flight", 16) > 0.99
    assert fraction(offline, "--max-trials", 10000, "--strategy", "exhaustive", "--repeats", 1) == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,b\n1,2", "r.csv:1: the header needs the parameters, then time_ms"),
        ("a,time_ms\n1,fast", "r.csv:2: column 2: a time must be a positive number"),
        ("a,time_ms\n1,2\n1,3", "r.csv:3: this candidate is listed twice"),
        ("a,time_ms\n1,\n2,", "r.csv: no candidate has a time"),
    ],
)
def test_a_bad_recording(offline, table, message):
    offline.write("r.csv", table)
    assert message in offline.refusal("replay", "r.csv")


def test_a_sample_without_a_valid_candidate_is_not_a_count_of_none(offline):
    needle = LATE.replace("== 0", "< 0")
    done = offline.run("space", *digits_space(offline, 9, needle))
    assert "a sample has no valid candidate; there may be some" in done.stdout
    assert "0 valid" not in done.stdout


def test_code_that_spills_is_run_until_its_family_has_a_result(emulated):
    emulated.write(
        "k.cu",
        """
        #pragma message "Compiling entry function 'k', @(spills) bytes spill stores"
        extern "C" __global__ void k(int *y) { *y = @(spills); }
        """,
    )
    space = """
        local function family(name, spills)
          local step = { entry = "k", grid = 1, block = 1, args = { "y" } }
          return { name = name, template = "k.cu", params = { { "spills", spills } },
            launch = function() return { step } end }
        end
        return { name = "k", reference = "none",
          buffers = function() return { { name = "y", type = "i32", count = 1, role = "out" } } end,
          families = { family("clean", { 0 }), family("spilling", range(200, 900, 100)) } }
    """
    words = flags(space=emulated.write("k.lua", space), strategy="exhaustive", budget="5m", jobs=1)
    emulated.run("kernel", *words)
    outcomes = emulated.outcomes()
    assert [outcomes[spills][0] for spills in ("0", "200")] == ["ok", "ok"]
    assert outcomes["900"] == ("pruned", "it spills 900 bytes of registers")
