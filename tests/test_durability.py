"""The database through kills, a full disk, many writers and damage."""

import concurrent.futures
import contextlib
import random
import subprocess
import time

import pytest

from command import BUILD
from processes import processes_in, wait_until
from spaces import unruly

TRIALS = "SELECT uid, number, config FROM trials JOIN runs ON runs.id = run_id"


@pytest.fixture
def quick(emulated):
    """The words for a run that takes a moment, and has been run once."""
    emulated.program = BUILD / "tune"
    how = "--no-resume", "--strategy", "exhaustive", "--timeout", "60s"
    words = *unruly(emulated, "right 1", "is_wrong"), *how
    emulated.run(*words)
    return words


def assert_sound(tune):
    assert tune.json("db", "check")["sound"]
    assert tune.query("PRAGMA journal_mode") == [("delete",)]


@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=pytest.mark.full)])
def test_kills_lose_no_committed_trial(emulated, quick, kills):
    journal = emulated.folder / "tune.db-journal"
    emulated.env["EMULATED_DEVICES"] = "4"
    started = time.monotonic()
    emulated.run(*quick)
    usual = 2 * (time.monotonic() - started)

    def last_write():
        with contextlib.suppress(FileNotFoundError):
            return journal.stat().st_mtime_ns
        return 0

    def kill_one(number):
        """One in two is killed at a random moment, and the other as soon as anyone is writing."""
        before = last_write()
        with emulated.start(*quick, "--device", number % 4) as process:
            time.sleep(random.Random(number).uniform(0, usual) * (number % 2))
            while number % 2 == 0 and last_write() <= before and process.poll() is None:
                time.sleep(0.0005)
            seen = set(emulated.query(TRIALS) if number % 2 else [])
            process.kill()
        return seen, process.returncode == -9

    seen, killed = set(), 0
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        while killed < kills:
            for trials, died in pool.map(kill_one, range(killed, killed + min(kills, 20))):
                seen |= trials
                killed += died
            assert_sound(emulated)
            assert seen <= set(emulated.query(TRIALS))
    wait_until(lambda: not processes_in(emulated.folder))
    assert emulated.json(*quick)["stored"]


def test_sixteen_writers_create_one_database(emulated, quick):
    emulated.db.unlink()
    emulated.env["EMULATED_DEVICES"] = "16"
    processes = [
        emulated.start(*quick, "--set", f"n={i % 12 + 1}", "--device", i) for i in range(16)
    ]
    for process in processes:
        output = process.communicate(timeout=280)
        assert process.returncode == 0, output
    assert (emulated.count("winners"), emulated.count("trials")) == (12, 32)
    assert_sound(emulated)


FULL_DISK = """
    #define _GNU_SOURCE
    #include <errno.h>
    #include <stdlib.h>
    #include <sys/syscall.h>
    #include <unistd.h>

    ssize_t pwrite64(int file, const void *data, size_t bytes, off64_t at) {
        static long written;
        if ((written += bytes) > atol(getenv("ROOM"))) return errno = ENOSPC, -1;
        return syscall(SYS_pwrite64, file, data, bytes, at);
    }
"""


def test_a_full_disk_is_named_and_costs_nothing_that_was_stored(emulated, quick):
    emulated.write("full.c", FULL_DISK)
    subprocess.run(["cc", "-shared", "-fPIC", "full.c", "-o", "full.so"], cwd=emulated.folder)
    emulated.env["TUNE_CACHE"] = "/dev/full/cache"
    before = set(emulated.query(TRIALS))
    for room in (0, 20_000, 45_000, 70_000):
        emulated.env |= {"LD_PRELOAD": str(emulated.folder / "full.so"), "ROOM": str(room)}
        done = emulated.run(*quick, "--set", "n=7", status=2)
        assert f"{emulated.db}: database or disk is full" in done.stderr
        del emulated.env["LD_PRELOAD"]
        assert_sound(emulated)
        assert before <= set(emulated.query(TRIALS))
    assert "cannot write" in emulated.run("db", "export", "--out", "/dev/full/x", status=1).stderr
    with open("/dev/full", "w") as full, emulated.start("list", stdout=full) as process:
        assert "No space left" in process.communicate()[1]


@pytest.mark.parametrize("damage", ["cut short", "zeroed pages", "random pages"])
def test_a_corrupt_database_is_refused_by_name_and_left_alone(emulated, quick, damage):
    whole = emulated.db.read_bytes()
    rest = {"cut short": b"", "zeroed pages": bytes(len(whole) - 8192)}
    damaged = whole[:8192] + rest.get(damage, random.Random(0).randbytes(len(whole) - 8192))
    emulated.db.write_bytes(damaged)
    for words in (quick, ("list",), ("db", "check"), ("db", "prune"), ("report",)):
        assert str(emulated.db) in emulated.run(*words, status=2).stderr
        assert emulated.db.read_bytes() == damaged


def test_a_problem_whose_winner_was_not_stored_is_not_taken_as_finished(emulated, quick):
    emulated.write("shapes.csv", "n\n1\n2")
    words = *unruly(emulated, "right 1"), "--shapes", "shapes.csv"
    emulated.query(
        "CREATE TRIGGER no BEFORE INSERT ON winners BEGIN SELECT raise(ABORT, 'no'); END"
    )
    emulated.run(*words, status=2)
    emulated.query("DROP TRIGGER no")
    assert [row["stored"] for row in emulated.rows(*words)] == [True, True]
