"""`tune db`: export, import, merge, check and prune."""

import itertools
import json

import pytest

from command import BUILD, flags
from spaces import planted


@pytest.fixture
def three(tune):
    """Three databases. The first and the last have different winners for one problem."""
    for name, m, kernels in [("a", 4, ["old"]), ("b", 5, ["other", "one_nan"]), ("c", 4, ["new"])]:
        tune.run(*planted(tune, *kernels), *flags(m=m, n=4, k=4, db=name))
    return "abc"


def test_a_merge_is_the_same_in_any_order_and_does_not_rank_rounds(tune, three):
    tune.db = tune.folder / "a"
    tune.query("UPDATE winners SET time_us = 1e-9")
    texts = set()
    for number, order in enumerate(itertools.permutations(three)):
        for name in (*order, order[0]):
            tune.run("db", "merge", name, "--db", f"all{number}")
        texts.add(tune.run("db", "export", "--db", f"all{number}").stdout)
    assert len(texts) == 1
    winners = tune.rows("list", "--db", "all0")
    assert sorted(row["config"]["fault"] for row in winners) == ["new", "other"]


def test_an_export_comes_back_whole_and_launches(tune, library, three):
    tune.run("db", "export", "--db", "b", "--out", "b.txt")
    text = (tune.folder / "b.txt").read_text()
    assert len([json.loads(line) for line in text.splitlines()]) == 6
    (tune.folder / "windows.txt").write_text("\ufeff" + text, newline="\r\n")
    assert "1 runs, 2 trials and 1 winners" in tune.run("db", "import", "windows.txt").stdout
    assert tune.run("db", "export").stdout == text
    assert library.find("gemm m=5 n=4 k=4")[0] == 0


def test_a_damaged_export_adds_nothing(tune, three):
    text = tune.run("db", "export", "--db", "b").stdout
    for damaged, message in [
        (text[: text.rindex("{")], "cut short"),
        (text[: len(text) // 2], "expected a record"),
        (text.replace('"tune_database":1', '"tune_database":99'), "a later release"),
        (text.replace('"blob":"7f', '"blob":"00'), "damaged"),
        (text.replace('"outcome":"ok"', '"outcome":"fine"'), "CHECK"),
        ("m,n,k", "not from `tune db export`"),
    ]:
        tune.write("bad.txt", damaged)
        assert message in tune.run("db", "import", "bad.txt", status=2).stderr
        assert not tune.db.exists()
    assert "missing" in tune.refusal("db", "merge", "a", "missing")


def test_check_finds_a_changed_cubin(tune):
    assert "missing" in tune.refusal("db", "check")
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=4))
    assert tune.json("db", "check") == {"sound": True, "winners": 1}
    tune.query("UPDATE winners SET cubin = zeroblob(length(cubin))")
    assert "gemm m=4 n=4 k=4" in tune.run("db", "check", status=2).stderr


def test_prune_keeps_the_fastest_trials_and_every_winner(tune):
    tune.run(*planted(tune, "one", "one_nan"), *flags(m=4, n=4, k=4))
    tune.run("gemm", *flags(m=4, n=4, k=4, config="family=simt", max_trials=3))
    before = tune.query("SELECT * FROM family_bests")
    assert "would drop 3 trials" in tune.run("db", "prune", "--keep", 1, "--dry-run").stdout
    assert tune.query("SELECT count(*) FROM trials") == [(5,)]
    tune.run("db", "prune", "--keep", 1)
    assert tune.query("SELECT count(*) FROM trials") == [(2,)]
    assert tune.query("SELECT * FROM family_bests") == before
    assert tune.json("db", "check")["winners"] == 1


@pytest.mark.full
def test_memory_does_not_grow_with_the_trials(emulated):
    tune = emulated  # a real driver takes more memory than all of this
    tune.run(*planted(tune, "one", "two"), *flags(m=4, n=4, k=4))
    tune.program = BUILD / "tune"
    tune.clone_trials(50000)
    for words in [
        ("db", "export", "--out", "all.txt"),
        ("db", "export", "--format", "t4", "--out", "all.json"),
        ("db", "import", "all.txt", "--db", "imported"),
        ("db", "merge", tune.db, "--db", "merged"),
        ("report", "--out", "all.html"),
    ]:
        assert tune.usage(*words)[2] < 40, words
    for name in ("imported", "merged"):
        assert (
            tune.run("db", "export", "--db", name).stdout == (tune.folder / "all.txt").read_text()
        )


def test_many_missing_rows_cost_little_more_than_one(tune):
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=4))
    tune.program = BUILD / "tune"
    tune.clone_runs(1000)
    seconds = []
    for count in (1, 300):
        tune.write("shapes.csv", "m,n,k\n" + "".join(f"{m + 1},9,9\n" for m in range(count)))
        output, spent, _ = tune.usage("best", "gemm", "--shapes", "shapes.csv", "--json")
        assert output.count('"nearest"') == count
        seconds.append(spent)
    assert seconds[1] < 10 * seconds[0] + 0.3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8"])
def test_texts_may_be_joined_and_saved_in_any_way(tune, three, encoding):
    texts = [tune.run("db", "export", "--db", name).stdout for name in "ab"]
    (tune.folder / "both.txt").write_text("".join(texts), encoding, newline="\r")
    assert "2 runs, 3 trials and 2 winners" in tune.run("db", "import", "both.txt").stdout
