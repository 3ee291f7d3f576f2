"""Runs build/tune as a user would, on a database and in a folder of its own."""

import contextlib
import csv
import functools
import itertools
import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CUDA = os.environ.get("CUDA_HOME", "/usr/local/cuda")
EMULATOR = BUILD / "emulator"
FIXTURES = ROOT / "tests" / "fixtures"
EXAMPLES = ROOT / "spaces" / "examples"
MEASURER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime, used.ru_maxrss, file=sys.stderr)
"""


@functools.cache
def real_gpu():
    """What `tune doctor` says about the GPU, or None."""
    done = subprocess.run([BUILD / "tune", "doctor", "--json"], capture_output=True, text=True)
    checks = {check["check"]: check for check in map(json.loads, done.stdout.splitlines())}
    return checks["gpu"]["detail"] if checks["gpu"]["ok"] else None


def random_problems(on_the_emulator):
    """Numbered groups of seeds, each for one command. Starting one on a real GPU takes seconds.
    Only `make test-full` goes beyond the first few."""
    count = int(os.environ.get("TUNE_TEST_PROBLEMS", 300 if real_gpu() else on_the_emulator))
    starts = [0, 15, 30, *range(45, count, 51)] if real_gpu() else range(count)
    groups = [range(*ends) for ends in itertools.pairwise([*starts, count])]
    return [
        pytest.param(number, seeds, marks=[pytest.mark.full] * (number >= 5))
        for number, seeds in enumerate(groups)
        if seeds.start < count
    ]


def on_hopper_first(architectures):
    """As parameters, of which only `make test-full` takes those other than sm_90a."""
    return [
        pytest.param(each, marks=[pytest.mark.full] * (each != "sm_90a")) for each in architectures
    ]


def flags(**fields):
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in fields.items())
    return [word for pair in pairs for word in pair]


class Tune:
    def __init__(self, folder, cache, emulated):
        self.folder = folder
        self.db = folder / "tune.db"
        # The sanitizers' memory layout and the real driver's do not always get along.
        self.program = BUILD / ("tune-sanitized" if emulated else "tune")
        self.env = dict(os.environ, TUNE_DB=str(self.db), TUNE_CACHE=str(cache))
        self.env["TUNE_LOCKS"] = str(folder)  # one whose times matter is marked `alone`
        self.env["ASAN_OPTIONS"] = "handle_segv=0:handle_sigill=0:exitcode=99"
        if emulated:
            self.env["LD_LIBRARY_PATH"] = f"{EMULATOR}:{self.env.get('LD_LIBRARY_PATH', '')}"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def start(self, *words, program=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [program or self.program, *map(str, words)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **options)

    def run(self, *words, status=0, program=None):
        with self.start(*words, program=program) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.kill()
        assert status in (process.returncode, None), out + err
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def usage(self, *words):
        """Its output, processor seconds and peak megabytes. A child inherits its parent's peak, so
        a small process stands between."""
        done = self.run("-c", MEASURER, self.program, *words, program=sys.executable)
        seconds, kilobytes = done.stderr.split()[-2:]
        return done.stdout, float(seconds), int(kilobytes) / 1000

    def rows(self, *words, status=0):
        lines = self.run(*words, "--json", status=status).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def json(self, *words, status=0):
        (row,) = self.rows(*words, status=status)
        return row

    def refusal(self, *words):
        """The one message that bad input gets. It must leave no database behind."""
        done = self.run(*words, status=2)
        assert done.stdout == ""
        assert done.stderr.count("tune: ") == 1
        assert not self.db.exists()
        return done.stderr[done.stderr.index("tune: ") :]

    def query(self, sql, *values):
        with contextlib.closing(sqlite3.connect(self.db, timeout=60)) as db, db:
            return db.execute(sql, values).fetchall()

    def count(self, table):
        """Of its rows, while another process may still be creating the database."""
        has_schema = self.db.exists() and self.query("PRAGMA user_version") != [(0,)]
        return self.query(f"SELECT count(*) FROM {table}")[0][0] if has_schema else 0

    def clone_trials(self, count):
        """Makes the two trials of the one run into that many."""
        self.query(
            f"WITH RECURSIVE n(i) AS (SELECT 3 UNION SELECT i + 1 FROM n WHERE i < {count})"
            " INSERT INTO trials SELECT NULL, 1, i, family, config || ',more=' || i, fingerprint,"
            " outcome, detail, time_us + abs(random() % 999) / 7.0, 1, 0, 0, 0, 0, 0, 0, 0, i"
            " FROM n, trials WHERE id = 1"
        )

    def clone_runs(self, copies):
        """Copies the one run of a GEMM, with its trials and winner, to other values of m."""

        def copy(table, **changes):
            names = [row[1] for row in self.query(f"PRAGMA table_info({table})")]
            values = ", ".join(({"id": "NULL"} | changes).get(name, name) for name in names)
            self.query(
                f"WITH RECURSIVE n(i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i <= {copies})"
                f" INSERT INTO {table} SELECT {values} FROM n, {table}"
            )

        def resized(column):
            return f"replace({column}, ' m=', ' m=' || i || '00')"

        copy("problems", id="i", key=resized("key"), shape=resized("shape"))
        copy("runs", id="i", problem_id="i", uid="uid || i", problem=resized("problem"))
        copy("trials", run_id="i")
        copy("winners", problem_id="i", run_id="i")

    def try_random_candidates(self, op, config, trials, seed=0, **problem):
        """Every one must be right. Returns the result."""
        (result,) = self.try_all(op, trials, seed, *flags(**problem), config=config)
        return result

    def try_table(self, op, rows, trials, seed=0, reference="vendor", config=""):
        """The same for several problems. Returns their results."""
        with (self.folder / "shapes.csv").open("w") as file:
            table = csv.DictWriter(file, sorted(set().union(*rows)))
            table.writeheader()
            table.writerows(rows)
        words = flags(shapes="shapes.csv", cache="warm", reference=reference)
        results = self.try_all(op, trials, seed, *words, config=config)
        assert [result["status"] for result in results] == ["ok"] * len(rows), results
        return results

    def try_all(self, op, trials, seed, *words, config=""):
        # The emulator traps a deadlock, and runs tensor cores a hundred times slower than the rest.
        may_be_slow = op != "stft"
        limit = "60s" if may_be_slow else "30s"
        search = flags(
            strategy="random", seed=seed, timeout=limit, max_trials=trials, timing="brief"
        )
        search += flags(config=config) if config else []
        done = self.run(op, *words, *search, "--json", status=None)
        harmless = ("ok", "pruned") + ("timeout",) * (may_be_slow and not real_gpu())
        sql = (
            "SELECT problem, config, detail FROM trials JOIN runs ON runs.id = run_id"
            f" WHERE outcome NOT IN {harmless}"
        )
        failures = self.query(sql) if self.db.exists() else []
        assert not failures, failures
        results = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == 0, [each for each in results if "message" in each] or done.stderr
        return results

    def build_profiler(self):
        """Of the kernel that `tune export` last wrote."""
        strict = "-Wall", "-Wextra", "-Werror", "-isystem", f"{CUDA}/include", "-Wl,-z,lazy"
        sources = "kernel/profile.c", "kernel/launcher.c"
        self.run(
            *strict, *sources, f"-L{CUDA}/lib64/stubs", "-lcuda", "-o", "profile", program="cc"
        )
        return self.folder / "profile"

    def outcomes(self):
        """The outcome and detail of each trial, by the value of its last parameter."""
        rows = self.query("SELECT config, outcome, detail FROM trials ORDER BY id")
        return {config.split("=")[-1]: (outcome, detail) for config, outcome, detail in rows}
