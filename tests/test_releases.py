"""What was written against a release, or stored with it, works today. Each release has a folder in
tests/fixtures, which that release wrote and which never changes."""

import json
import lzma
import re
import tarfile

import libtune
import pytest

from command import BUILD, CUDA, FIXTURES, ROOT, flags
from freeze import store_one_of_each_kind
from interface import interface
from library import EXACT, MISS, OK
from spaces import FAMILIES, unruly

RELEASES = sorted(FIXTURES.glob("release-*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    """Its folder. Its header, spaces and templates are unpacked in the test's own."""
    with tarfile.open(request.param / "source.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return request.param


def test_the_version_is_the_headers(offline):
    version = re.search('TUNE_VERSION "(.+)"', (ROOT / "runtime/tune.h").read_text())[1]
    assert libtune.__version__ == version
    assert offline.run("--version").stdout.split() == ["tune", version]


def test_a_program_built_on_its_header_runs_on_this_library(tune, needs, release):
    """It first records its misses, and then runs on their winners."""
    needs(80)
    includes = "-Iruntime", "-isystem", f"{CUDA}/include"
    linking = f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltune", f"-L{CUDA}/lib64/stubs", "-lcuda"
    tune.run(*includes, release / "program.c", *linking, "-Wl,-z,lazy", program="cc")
    tune.env["TUNE_RECORD"] = "missed"
    printed = tune.run(program=tune.folder / "a.out").stdout
    printed += (tune.folder / "missed").read_text()
    tune.run(*flags(missed="missed", max_trials=1, timeout="60s"))
    printed += tune.run(program=tune.folder / "a.out").stdout
    assert printed == (release / "program.txt").read_text()


def test_its_header_is_a_part_of_this_one(offline, release):
    """A struct may grow at its end, and so may an enum. Nothing else may move."""
    header = (offline.folder / "runtime/tune.h").read_text()
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    values = sorted(set(re.findall(r"\b(TUNE_\w+)(?= =|,\n|\n})", code)))
    for body, name in re.findall(r"typedef struct \w+ \{(.*?)\} (\w+);", code, re.DOTALL):
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            values += [f"offsetof({name}, {member})", f"sizeof(({name} *)0)->{member}"]
    values += ["sizeof(tune_argument)", "sizeof(tune_workspace)"]
    lines = "".join(f'printf("{value} %ld\\n", (long)({value}));' for value in values)
    prototypes = "".join(re.findall(r"^TUNE_API [^;]*;", code, re.MULTILINE))
    offline.write(
        "a.c", f"#include <stdio.h>\n#include <tune.h>\n{prototypes}int main(){{{lines}}}"
    )
    printed = []
    for folder in (offline.folder, ROOT):
        offline.run(f"-I{folder}/runtime", "a.c", program="cc")
        printed.append(offline.run(program=offline.folder / "a.out").stdout)
    assert "offsetof(tune_gemm_args, workspace)" in printed[0]
    assert printed[0] == printed[1]


def test_its_flags_json_fields_and_python_names_remain(emulated, offline):
    today = interface(emulated, offline)
    for release in RELEASES:
        for part, then in json.loads((release / "interface.json").read_text()).items():
            assert sorted(set(then) - set(today[part])) == [], release.name


@pytest.mark.parametrize(
    "words",
    [
        ("kernel", *flags(space="spaces/examples/saxpy.lua", set="n=1003")),
        ("kernel", *flags(space="spaces/examples/reduce.lua", set="n=1..999")),
        ("kernel", "--space", "spaces/examples/stencil.lua", "--set=width=50", "--set=height=20"),
        ("gemm", *flags(space="spaces/examples/sgemm.lua", m=33, n=17, k=65, beta=1)),
    ],
    ids=lambda words: words[2],
)
def test_its_example_spaces_tune(tune, release, words):
    done = tune.run(*words, "--max-trials", 2, "--json")
    assert json.loads(done.stdout)["trials"]["ok"] == 2
    assert "warning" not in done.stderr


@pytest.mark.full
def test_copies_of_its_families_compile_on_the_shared_pieces_of_today(offline, release):
    for path in (ROOT / "templates/common").iterdir():
        offline.write(f"templates/common/{path.name}", path.read_text())
    its_own = [
        row for row in FAMILIES if (offline.folder / f"spaces/{row[0]}/{row[1]}.lua").exists()
    ]
    assert {"simt", "wgmma", "stockham"} <= {family for _, family, _ in its_own}
    for op, family, problem in its_own:
        how = flags(space=f"spaces/{op}.lua", arch="sm_90a", config=f"family={family}")
        result = offline.json(op, *flags(**problem), *how, "--dry-run", "--max-trials", 1)
        assert result["trials"]["ok"] == 1, family


def test_its_problems_have_the_same_keys(library, release):
    for line in (release / "keys.tsv").read_text().splitlines():
        problem, key = line.split("\t")
        assert library.lookup(problem, "NVIDIA H200")[0] == MISS, library.message
        assert library.message.endswith(f" no winner for {key} on NVIDIA H200")


def check_database(tune, library, release):
    tune.db.write_bytes(lzma.decompress((release / "tune.db.xz").read_bytes()))
    listed = map(json.loads, (release / "list.jsonl").read_text().splitlines())
    tables = tune.query("SELECT name FROM sqlite_schema WHERE type = 'table'")
    counts = {name: tune.count(name) for (name,) in tables}
    for then, now in zip(listed, tune.rows("list"), strict=True):
        assert then.pop("problem").items() <= now["problem"].items()
        assert then.items() <= now.items()
        status, info = library.lookup(then["key"], then["gpu"])
        assert (status, info.match, info.problem.decode()) == (OK, EXACT, then["key"])
    assert tune.json("db", "check")["sound"]
    tune.run(*unruly(tune, "right 1"))
    assert tune.count("trials") == counts["trials"] + 1
    assert [name for name, count in counts.items() if tune.count(name) < count] == []


def test_its_database_opens_whole(tune, library, release):
    check_database(tune, library, release)


@pytest.mark.full
@pytest.mark.alone
def test_the_database_for_a_release_has_rows_of_each_kind(installed, needs, library):
    needs(80)
    store_one_of_each_kind(installed, installed.folder)
    assert all(map(installed.count, ("winners", "verdicts", "programs", "energies")))
    check_database(installed, library, installed.folder)
