"""Bad flags, spaces, templates, tables and databases get one clear message."""

import pytest

from command import BUILD, ROOT

DRY = ("--dry-run", "--arch", "sm_80")

SPACE = """\
return {
  op = "gemm",
  families = {
    {
      name = "mine",
      template = "mine.cu",
      params = { { "block", { 32, 64 } } },
      constraints = {
        ["it fits"] = function(block) return block <= 1024 end,
      },
      launch = function(c, p)
        return { { entry = "gemm", grid = ceil_div(p.m, 8), block = { c.block }, args = { "c" } } }
      end,
    },
  },
}
"""
TEMPLATE = """\
//% local twice = 2 * block
__global__ void gemm(float *c) {
    c[0] = @(twice);
}
"""


def test_help_and_version(offline):
    assert offline.run("--version").stdout.startswith("tune 0.")
    assert "tune compare" in offline.run("--help").stdout
    for command in (
        "gemm",
        "kernel",
        "best",
        "list",
        "compare",
        "export",
        "space",
        "replay",
        "doctor",
        "db",
    ):
        assert "--help" in offline.run(command, "--help").stdout
    assert "--align-a N" in offline.run("gemm", "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gem", 'unknown command "gem"; did you mean gemm?'),
        ("gemm --bugdet 1s", "unknown flag --bugdet; did you mean --budget?"),
        ("gemm --m", "--m needs a value"),
        ("gemm --m 4", "m is given but n is not"),
        ("gemm --m -4 --n 1 --k 1", "m must be from 1"),
        ("gemm --seed 1 --seed 2", "--seed is given twice"),
        ("gemm --json=yes", "--json takes no value"),
        ("gemm 512", 'unexpected "512"'),
        ("gemm --budget soon", "--budget must be a time"),
        ("gemm --budget -1s", "--budget must be a time"),
        ("gemm --max-trials 0", "--max-trials must be a whole number from 1"),
        ("gemm --strategy best", "one of model, local, random, exhaustive"),
        ("gemm --arch sm_80", "--arch goes with --dry-run"),
        ("gemm --dry-run --arch sm_60", 'unknown architecture "sm_60"'),
        ("gemm --space absent.lua", "absent.lua: No such file"),
        ("gemm --config tile_mm=8", "did you mean tile_m?"),
        ("gemm --config tile_m=7", "simt has no tile_m=7; it has 8, 16"),
        ("gemm --config family=simd", 'no family "simd"; it has simt'),
        ("gemm --config tile_m", 'expected name=value, not "tile_m"'),
        ("gemm --only f32", "--only chooses among the rows of --shapes"),
        ("kernel", "needs --space FILE"),
        (f"kernel --space {ROOT}/spaces/gemm.lua", "gemm.lua:3: this space is for `gemm`"),
        (f"kernel --space {ROOT}/spaces/examples/saxpy.lua --set m=1", 'saxpy has no field "m"'),
        ("best", "usage: tune best OP"),
        ("list --budget 1s", "this command does not take --budget"),
        ("db", "usage: tune db check|export|import|merge|prune"),
    ],
)
def test_bad_flags(tune, words, message):
    assert message in tune.refusal(*words.split())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("op = ", "op == ", "mine.lua:2: unknown name"),
        ('"gemm",\n', '"gemm"\n', "mine.lua:3: '}' expected"),
        ('op = "gemm"', 'op = "gem"', 'mine.lua:2: "gem" is not a built-in operation'),
        (
            "constraints",
            "constrants",
            'mine.lua:8: family "mine" has an unknown field "constrants"; did you mean constr',
        ),
        ("mine.cu", "other.cu", 'mine.lua:6: cannot find the template "other.cu"'),
        (
            '{ { "block", { 32, 64 } } }',
            "{ block = { 32 } }",
            "mine.lua:7: params must be an ordered list",
        ),
        ("32, 64", "32, 32", 'mine.lua:7: the parameter "block" lists 32 twice'),
        (
            "function(block) return block",
            "function(blokc) return blokc",
            'mine.lua:9: the constraint "it fits" reads "blokc"',
        ),
        (
            "block <= 1024",
            "block % 32",
            'mine.lua:9: the constraint "it fits" must return true or false',
        ),
        ("c.block", "c.blok", 'mine.lua:12: the candidate has no "blok"; did you mean block?'),
        ("p.m, 8", "p.rows, 8", 'mine.lua:12: the problem has no field "rows"'),
        ("p.m, 8", "p.m % 8, 8", "mine.lua:12: m is known only at launch: use divides"),
        (
            "p.m, 8",
            "p.m < 8 and 1 or 2, 8",
            "mine.lua:12: m is known only at launch: compare smallest",
        ),
        ("p.m, 8", "p.n, 0", "mine.lua:12: a divisor must be positive"),
        ("{ c.block }", "{ c.block / 7 }", "mine.lua:11: block must be a whole number"),
        ('{ "c" }', '{ "d" }', 'mine.lua:11: no buffer is named "d"'),
        ('{ "c" }', "{ 4 }", "mine.lua:11: argument 1 needs a type"),
        (
            'entry = "gemm"',
            'entry = "absent"',
            'mine.lua:11: error: identifier "absent" is undefined',
        ),
        ("return {\n", 'io.open("/etc/passwd") return {\n', 'mine.lua:1: unknown name "io"'),
        ("return {\n", 'include("mine.cu") return {\n', "mine.lua:1: cannot include"),
        ("return {\n", 'include("mine.lua") return {\n', "mine.lua includes itself"),
        ("return {\n", "error({}) return {\n", "mine.lua:1: table"),
        (
            "return {\n",
            'local s = ("x"):rep(1 << 30) return {\n',
            "mine.lua: Lua needs more than 256 MB",
        ),
        (
            "return {\n",
            "while true do pcall(function() while true do end end) end return {\n",
            "mine.lua:1: Lua ran for more than 5 seconds",
        ),
        (
            "return block <=",
            'return ("a"):rep(99):find(("a*"):rep(30) .. "b") <=',
            "mine.lua:9: Lua ran for more than 5 seconds",
        ),
    ],
)
def test_a_broken_space(offline, old, new, message):
    offline.write("mine.cu", TEMPLATE)
    offline.write("mine.lua", SPACE.replace(old, new, 1))
    assert message in offline.refusal(
        "gemm", "--space", "mine.lua", "--m", "1..64", "--n", 8, "--k", 8, *DRY
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@(twice)", "@(twise)", 'mine.cu:3: unknown name "twise"'),
        ("@(twice)", "@(twice", "mine.cu:3: @( is not closed"),
        ("@(twice)", "@(nil)", "mine.cu:3: @(...) gave nil"),
        ("@(twice)", "@(twice +)", "mine.cu:3: unexpected symbol"),
        ("local twice =", "if true then local twice =", "to close 'if' at line 1"),
        ("c[0]", "d[0]", "mine.cu:3: error"),
        ("__global__", '#include "broken.h"\n__global__', "broken.h:2: error"),
    ],
)
def test_a_broken_template_leaves_the_database_untouched(tune, old, new, message):
    tune.write("broken.h", "// fine\nnot C++;")
    tune.write("mine.cu", TEMPLATE.replace(old, new, 1))
    tune.write("mine.lua", SPACE)
    assert message in tune.refusal("gemm", "--space", "mine.lua", "--m", 8, "--n", 8, "--k", 8)


def test_files_from_windows_editors_work(offline):
    (offline.folder / "mine.cu").write_bytes(TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"))
    (offline.folder / "mine.lua").write_bytes(SPACE.replace("\n", "\r\n").encode("utf-16"))
    assert offline.json("gemm", "--space", "mine.lua", *DRY)["trials"]["ok"] == 2


def test_an_empty_space_names_the_constraint(offline):
    offline.write("mine.cu", TEMPLATE)
    offline.write("mine.lua", SPACE.replace("1024", "16"))
    done = offline.run("gemm", "--space", "mine.lua", *DRY, status=1)
    assert "no candidate is valid for gemm m=2048" in done.stderr
    assert '"it fits" rejected' in done.stderr


def test_the_doctor_names_each_of_the_vendors_libraries_once(tune):
    tune.program = BUILD / "tune"  # a GPU stays open until the process ends
    found = {row["check"]: row["detail"] for row in tune.rows("doctor")}["vendor"]
    assert [each.split()[0] for each in found.split(", ")] == ["cuBLAS", "cuDNN", "cuFFT"]


def test_without_a_gpu_nothing_is_timed(offline):
    done = offline.run("gemm", status=3)
    assert (done.stdout, "no GPU" in done.stderr, "--dry-run" in done.stderr) == ("", True, True)
    assert {row["check"]: row["ok"] for row in offline.rows("doctor", status=3)}["nvrtc"]
    assert not offline.db.exists()


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (None, "file is not a database"),
        ("CREATE TABLE theirs (x)", "not a tune database"),
        ("PRAGMA application_id = 1953853029; PRAGMA user_version = 99", "a later release"),
    ],
)
def test_a_database_that_is_not_ours_is_left_alone(tune, setup, message):
    for statement in setup.split(";") if setup else []:
        tune.query(statement)
    if not setup:
        tune.db.write_text("some notes that happen to have this name\n" * 9)
    before = tune.db.read_bytes()
    for words in (["gemm"], ["list"]):
        error = tune.run(*words, status=2).stderr
        assert f"{tune.db}: " in error
        assert message in error
    assert tune.db.read_bytes() == before
