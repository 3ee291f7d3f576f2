"""--objective energy. The emulated board draws more for a launch with more shared memory."""

import base64
import ctypes
import json
import re
import zlib

import pytest

from command import flags
from library import MISS, OK

SPACE = """
    return { name = "heat", reference = { config = { hot = 1 } },
      buffers = function() return { { name = "y", type = "i32", count = 1, role = "out" } } end,
      families = { { name = "f", template = "heat.cu", params = { { "hot", { 0, 1 } } },
        launch = function(c)
          return { { entry = "heat", grid = 1, block = 1, shared = 40000 * c.hot, args = { "y" } } }
        end } } }
"""
KERNEL = """
    extern "C" __global__ void heat(volatile int *y) {
        for (int i = 0; i < @(hot == 1 and 100000 or 1000000); i++) *y = 7;
    }
"""


def heat(command):
    command.write("heat.cu", KERNEL)
    return "kernel", "--space", command.write("heat.lua", SPACE), "--timing", "chained"


def test_each_objective_has_a_winner_of_its_own(emulated):
    words = heat(emulated)
    fastest = emulated.json(*words)
    assert (fastest["config"]["hot"], fastest["objective"]) == (1, "time")
    frugal = emulated.json(*words, "--objective", "energy")
    assert (frugal["config"]["hot"], frugal["key"]) == (0, "heat +energy")
    assert frugal["fastest"]["config"]["hot"] == 1
    assert frugal["energy_j"] < frugal["fastest"]["energy_j"] / 3
    assert 30 < 1e6 * frugal["energy_j"] / frugal["time_us"] < 300  # watts
    assert [row["config"]["hot"] for row in emulated.rows("list")] == [1, 0]

    text = emulated.run("db", "export").stdout
    assert text.startswith('{"tune_database":2}')
    emulated.run("db", "import", emulated.write("all.txt", text), "--db", "copy.db")
    assert emulated.run("db", "export", "--db", "copy.db").stdout == text

    page = emulated.run("report").stdout
    entry = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page, re.S)[1])[1]
    trials = json.loads(zlib.decompress(base64.b64decode(entry["details"] + "==")))["trials"]
    assert entry["energy_j"] == frugal["energy_j"] == min(trial[4] for trial in trials)


def test_programs_get_the_winner_for_energy_only_if_they_ask(tune, library, monkeypatch):
    def config(problem):
        status, kernel = library.find(problem)
        library.c.tune_kernel_config.restype = ctypes.c_char_p
        return library.c.tune_kernel_config(kernel).decode() if status == OK else status

    words = heat(tune)
    tune.run(*words, "--config", "hot=1")
    assert config("heat +energy") == MISS
    tune.run(*words, *flags(config="hot=0", objective="energy"))
    library.close()
    assert (config("heat"), config("heat +energy")) == ("family=f,hot=1", "family=f,hot=0")
    library.close()
    monkeypatch.setenv("TUNE_OBJECTIVE", "energy")
    assert config("heat") == "family=f,hot=0"


def test_a_counter_that_cannot_be_read_is_named(emulated):
    emulated.env["EMULATED_WITHOUT_METER"] = "1"
    done = emulated.run(*heat(emulated), "--objective", "energy", status=3)
    assert "energy counter cannot be read: Not Supported" in done.stderr
    assert not emulated.db.exists()


@pytest.mark.gpu
@pytest.mark.alone
def test_a_real_board_draws_a_plausible_power(tune):
    result = tune.json("gemm", *flags(dtype="bf16", objective="energy", max_trials=2))
    assert 20 < 1e6 * result["energy_j"] / result["time_us"] < 2000
