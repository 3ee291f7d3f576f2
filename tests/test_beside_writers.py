"""A launch never waits for a program that is writing to the database."""

import contextlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from command import BUILD, flags
from library import MISS, OK, RANGE
from processes import wait_until
from spaces import planted

WRITER = """
import sqlite3, sys
db = sqlite3.connect("tune.db", isolation_level=None)
db.executescript("PRAGMA cache_size = 1; BEGIN EXCLUSIVE;" + sys.argv[1])
print(flush=True)
input()
"""


@contextlib.contextmanager
def writing(tune, sql=""):
    """Holds the lock, with these changes made and not committed, until it is killed."""
    with tune.start("-c", WRITER, sql, program=sys.executable, stdin=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == "\n"
        try:
            yield
        finally:
            writer.kill()


@pytest.fixture
def ranged(tune):
    tune.run(*planted(tune, "none"), *flags(m="1..8", n=4, k=4))


def launches(library, m):
    status, c = library.gemm(np.ones((m, 4)), np.ones((4, 4)), np.zeros((m, 4)))
    assert status != OK or (c == 4).all()
    return status


def test_a_locked_database_opens_and_serves_new_sizes(tune, library, ranged):
    with writing(tune):
        assert [launches(library, m) for m in (3, 9)] == [OK, MISS]
        assert library.lookup("gemm m=5 n=4 k=4")[1].match == RANGE
    tune.run(*planted(tune, "none"), *flags(m=9, n=4, k=4))
    assert launches(library, 9) == OK, "a miss beside a writer is not remembered"


def test_the_standby_serves_while_the_file_is_half_changed(tune, library, ranged):
    shutil.copy(tune.db, f"{tune.db}-standby")
    with writing(tune, "UPDATE winners SET cubin = zeroblob(1000000); DELETE FROM problems"):
        assert launches(library, 3) == OK


def test_a_long_merge_leaves_a_standby_while_it_writes(tune, library, ranged):
    tune.program = BUILD / "tune"
    ours, tune.db = tune.db, tune.folder / "large"
    tune.run(*planted(tune, "one", "two"), *flags(m=99, n=4, k=4, db=tune.db))
    tune.clone_trials(150000)
    standby = ours.with_name("tune.db-standby")
    with tune.start("db", "merge", "large") as merge:
        wait_until(standby.exists)
        assert [launches(library, m) for m in range(1, 9)] == [OK] * 8
        assert "150000 trials" in merge.communicate(timeout=200)[0]
    assert not standby.exists()


def test_a_killed_writers_journal_gets_advice_for_one_who_cannot_write(tune, ranged):
    with writing(tune, "UPDATE winners SET cubin = zeroblob(1000000)"):
        pass
    tune.db.chmod(0o444)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else ["env"]
    done = tune.run(*as_user[1:], BUILD / "tune", "list", program=as_user[0], status=2)
    assert "a writer was killed, and undoing its change needs write access" in done.stderr
    tune.db.chmod(0o644)
    assert tune.json("db", "check")["sound"]


def test_the_gpus_lock_works_as_on_nfs(emulated):
    emulated.write(
        "nfs.c",
        """
        #include <errno.h>
        #include <fcntl.h>
        int flock(int file, int how) {
            errno = EBADF;
            return (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY ? -1 : 0;
        }
        """,
    )
    emulated.run("-shared", "-fPIC", "nfs.c", "-o", "nfs.so", program="cc")
    emulated.program, emulated.env["LD_PRELOAD"] = BUILD / "tune", str(emulated.folder / "nfs.so")
    for m in (4, 5):
        assert emulated.json(*planted(emulated, "none"), *flags(m=m, n=4, k=4))["stored"]
        (lock,) = emulated.folder.glob("tune-gpu-*")
        assert lock.stat().st_mode & 0o777 == 0o666
        lock.chmod(0o444)  # as release 0.1 left it
