"""`tune run` and `tune_for`. Where a test needs no PyTorch, it writes the record itself."""

import json
import os
import pty
import re
import signal
import sys
import time

import pytest

from command import BUILD, flags
from processes import wait_until

QUICKLY = flags(max_trials=1, timeout="60s", budget="10m")

# A program that links libtune. Its arguments are counts and problems in turn.
ASKER = f"""
import ctypes, sys
cuda, tune = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("{BUILD}/libtune.so")
handle, kernel = ctypes.c_void_p(), ctypes.byref(ctypes.c_void_p())
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0))
assert not (cuda.cuCtxSetCurrent(handle) or tune.tune_open(None, ctypes.byref(handle)))
for count, problem in zip(sys.argv[1::2], sys.argv[2::2]):
    found = [tune.tune_find(handle, problem.encode(), kernel) for _ in range(int(count))]
    print(set(found), flush=True)
"""

MODEL = """
import json, os, sys
import torch
torch.set_default_device(None if os.environ["STAND_IN_CPU"] else "cuda")
torch.manual_seed(0)
layer, x = torch.nn.Linear(16, 8), torch.randn(4, 16)
for _ in range(3):
    layer(x).square().sum().backward()
torch.conv2d(x[None, None], x[None, None])
counts = sys.modules["libtune"].hook_counts() if "libtune" in sys.modules else None
total = round(layer.weight.grad.sum().item(), 2)
sys.stdout.write(json.dumps({"sum": total, "counts": counts}) + "\\n")
"""


MORE_OPERATORS = """
import os, sys
import torch
torch.set_default_device(None if os.environ["STAND_IN_CPU"] else "cuda")
x, one, window = torch.ones(32, 16), torch.ones(()), torch.hann_window(16)
torch._int_mm(x.char(), x.char().T)
torch._scaled_mm(*(each.to(torch.float8_e4m3fn) for each in (x, x.T)), one, one, out_dtype=x.dtype)
torch._grouped_mm(x.bfloat16(), x.bfloat16().view(2, 16, 16), torch.tensor([8, 32]).int())
x.cfloat().mH @ x.cfloat()
x.sum(0)
torch.nn.Conv1d(2, 2, 3)(x.view(1, 2, -1)).sum().backward()
bins = torch.ones(9, 5, dtype=torch.complex64, requires_grad=True)
torch.istft(bins, 16, window=window).sum().backward()
"""


def run(tune, *command, words=QUICKLY, status=0):
    """The command's lines of output, the account, and stderr."""
    done = tune.run("run", *words, "--json", "--", *command, status=status)
    assert done.stdout, done.stderr
    *lines, account = done.stdout.splitlines()
    return lines, json.loads(account), done.stderr


def searched(tune, counts, *words):
    """The keys that are tuned for a record of these problems, each without its type and layout."""
    record = tune.write("record", "".join(f"{n}\t{problem}\n" for problem, n in counts.items()))
    tune.program = BUILD / "tune"
    account = tune.json("run", "--record", record, *(words or QUICKLY))
    assert [each["status"] for each in account["tuned"]] == ["ok"] * len(account["tuned"])
    return [each["key"].split(" dtype")[0].removeprefix("gemm ") for each in account["tuned"]]


# ---- The command ----


def test_input_output_and_exit_status_pass_through(offline):
    with offline.start(
        "run", "--", "sh", "-c", 'cat; echo "$0" >&2; exit 7', "--missed", stdin=-1
    ) as process:
        out, err = process.communicate("in\n")
    assert (out, process.returncode) == ("in\n", 7)
    assert err.startswith("--missed\ntune: no process loaded the hooks")
    assert not offline.db.exists()
    offline.run("run", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)
    assert "cannot run nowhere" in offline.run("run", "--", "nowhere", status=127).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "usage: tune run"),
        (["--for", "soon", "--", "touch", "ran"], "--for must be a time"),
        (["--jobs", "0", "--", "touch", "ran"], "--jobs must be"),
        (["--budgt", "1s"], "did you mean --budget"),
    ],
)
def test_bad_flags_are_refused_before_the_command_runs(offline, words, message):
    assert message in offline.refusal("run", *words)
    assert not (offline.folder / "ran").exists()


def test_the_command_gets_the_users_environment_and_a_whole_path(offline):
    offline.env |= {"LD_LIBRARY_PATH": "/added:/own", "TUNE_USERS_LIBRARY_PATH": "/own"}
    out = offline.run(
        "run", "--db", "a.db", "sh", "-c", "echo $LD_LIBRARY_PATH $TUNE_DB $TUNE_TORCH"
    ).stdout
    assert out.split() == ["/own", str(offline.folder / "a.db"), "1"]


def test_the_time_limit_interrupts_the_whole_group_and_waits_for_it(offline):
    slow_to_end = "import time\ntry: time.sleep(200)\nfinally: time.sleep(0.5); open('ended', 'w')"
    launcher = f"import subprocess as s, time; s.Popen({[sys.executable, '-c', slow_to_end]})"
    launcher += "; time.sleep(200)"
    offline.start(
        "run", "--for", "3s", "--", sys.executable, "-c", launcher, stdout=None, stderr=None
    ).wait(100)
    assert (offline.folder / "ended").exists()
    offline.run("run", "--for", "100ms", "sleep", 200)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_what_was_recorded_before_a_signal_is_tuned_unless_told_to_stop(tune, number):
    script = ASKER + "import os, time; print(os.getpid(), flush=True); time.sleep(200)"
    with tune.start(
        "run", *QUICKLY, "--json", sys.executable, "-c", script, 100, "gemm m=4 n=4 k=4"
    ) as process:
        assert process.stdout.readline() == "{1}\n"
        command = int(process.stdout.readline())
        os.kill(command if number == signal.SIGKILL else process.pid, number)
        out, _ = process.communicate()
    assert process.returncode == 128 + number
    assert tune.count("winners") == (number != signal.SIGTERM)
    assert number == signal.SIGTERM or 89 <= json.loads(out)["operators"][0]["calls"] <= 100


def test_the_command_has_the_terminal_and_its_ctrl_c(offline):
    script = "import time; print('got', input(), flush=True); time.sleep(200)"
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(offline.program, ["tune", "run", sys.executable, "-c", script], offline.env)
    seen = bytearray()

    def shows(text):
        seen.extend(os.read(terminal, 999))
        return text in seen

    os.write(terminal, b"typed\n")
    wait_until(lambda: shows(b"got typed"))
    time.sleep(0.1)
    os.write(terminal, b"\x03")
    wait_until(lambda: shows(b"nothing to tune"))
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 130
    os.close(terminal)


def test_a_program_that_links_the_library_is_served_and_then_improved(tune):
    command = (
        "sh",
        "-c",
        'cd / && "$@" && "$@"',
        "sh",
        sys.executable,
        "-c",
        ASKER,
        5,
        "gemm m=4 n=4 k=4",
        1,
        "mine n=3",
    )
    lines, first, said = run(tune, *command)
    assert (lines, len(first["tuned"])) == (["{1}"] * 4, 1)
    assert str(tune.db) in said
    gemm, mine = first["operators"]
    assert (gemm["operator"], gemm["calls"], gemm["served"]) == ("libtune gemm", 10, 10)
    assert "a kernel of your own" in next(iter(mine["not_served"]))
    undisturbed = tune.count("trials WHERE detail = ''")  # others are measured again
    lines, second, _ = run(tune, *command)
    assert lines == ["{0}", "{1}"] * 2
    assert (second["tuned"][0]["resumed"], tune.count("trials")) == (undisturbed, 2)


# ---- What gets the budget ----


def test_the_most_room_comes_first_and_an_operations_problems_come_together(emulated):
    counts = {"gemm m=4 n=4 k=4": 10, "stft length=32 nfft=16": 50, "gemm m=8 n=8 k=8": 90}
    keys = searched(emulated, counts | {"gemm m=1 n=1 k=1": 0})
    assert [key[:4] for key in keys] == ["m=8 ", "m=4 ", "stft"]
    for slow in ("m=8 n=8 k=8", "m=4 n=4 k=4"):
        emulated.query(
            "UPDATE winners SET time_us = 1 + 9 *"
            " (SELECT instr(key, ?) FROM problems WHERE id = problem_id)",
            slow,
        )
        assert searched(emulated, counts, "--budget", "1ms", "--timeout", "60s") == [slow]


def test_sizes_that_varied_become_ranges_in_the_bands_that_were_seen(emulated):
    counts = {f"gemm m={m} n=4 k=4": 1 for m in (5, 7, 11, 1100, 1300)} | {"gemm m=6 n=4 k=4": 100}
    assert sorted(searched(emulated, counts)) == [
        f"m={m} n=4 k=4" for m in ("1025..2048", "4..16", 6)
    ]
    counts = {f"gemm m=4 n=2 k={k}": 1 for k in range(20, 30)}
    assert searched(emulated, counts) == ["m=4 n=2 k=16..64"]


def test_layers_stay_apart_unless_they_are_to_be_dynamic(emulated):
    counts = {f"gemm m=8 n={n} k=4": 1 for n in (4, 8)}
    assert sorted(searched(emulated, counts)) == ["m=8 n=4 k=4", "m=8 n=8 k=4"]
    assert searched(emulated, {"gemm m=8 n=2 k=4": 1}, *QUICKLY, "--dynamic") == [
        "m=4..16 n=2 k=4",
        "m=8 n=2 k=4",
    ]


def test_what_does_not_fit_is_skipped_and_named(tune):
    record = tune.write(
        "record", "1\tgemm m=400000 n=400000 k=16\n99999999\tgemm m=4 n=4 k=4\n1\tgemm m="
    )
    (row,) = tune.json("run", "--record", record, *QUICKLY)["operators"]
    assert row["not_served"] == {"it does not fit in the GPU's free memory": 1}


# ---- With PyTorch ----


def python(tune, *words, **variables):
    """What MODEL prints, and stderr."""
    before, tune.env = tune.env, tune.env | variables
    done = tune.run(*words, program=sys.executable)
    tune.env = before
    return json.loads(done.stdout), done.stderr


def test_an_unchanged_program_is_tuned_and_then_runs_on_winners(installed):
    tune, model = installed, installed.write("model.py", MODEL)
    name = "</script><b>model"
    (line,), account, said = run(tune, sys.executable, model, words=[*QUICKLY, "--name", name])
    assert json.loads(line)["counts"] == {"miss": 9, "unsupported": 1}
    rows = {row["operator"]: row for row in account["operators"]}
    assert [rows["addmm"][key] for key in ("calls", "before_us", "after_us", "saved_us")] == [
        3,
        1500,
        300,
        1200,
    ]
    assert rows["convolution"]["not_served"] == {"it is not 1-D": 1}
    assert "convolution: 1 not served: it is not 1-D" in said

    # The verdicts travel with the winners.
    tune.run("db", "export", "--out", "all.txt")
    tune.run("db", "import", "all.txt", "--db", "imported")
    tune.run("db", "merge", "imported", tune.db, "--db", "merged")
    assert (
        tune.run("db", "export", "--db", "merged").stdout == (tune.folder / "all.txt").read_text()
    )
    tuned, said = python(tune, model, TUNE_TORCH="1", TUNE_DB="merged")
    assert tuned == {"sum": json.loads(line)["sum"], "counts": {"tuned": 9, "unsupported": 1}}
    assert "tune:" not in said
    assert "Overriding" not in said
    page = tune.run("report").stdout
    assert ("it is not 1-D" in page, name in page, "b>model" in page) == (True, False, True)


def test_without_the_variable_nothing_is_loaded_and_with_it_nothing_can_break_the_import(installed):
    script = "import sys, torch; print(int('libtune' in sys.modules))"
    assert python(installed, "-c", script)[0] == 0
    installed.db.write_text("not a database" * 99)
    loaded, said = python(installed, "-c", script, TUNE_TORCH="1")
    assert (loaded, said.count("tune: the hooks are off")) == (1, 1)


@pytest.mark.parametrize("language", ["C++", pytest.param("Python", marks=pytest.mark.full)])
def test_a_winner_runs_only_where_it_was_timed_as_faster(
    hooks, package, tune, torch, monkeypatch, language
):
    w = torch.ones(4, 4)

    def outcomes(*sizes):
        before = package.hook_counts()
        assert all((torch.ones(m, 4) @ w == 4).all() for m in sizes)
        return package.hook_counts() - before

    def tune_for(times):
        monkeypatch.setenv("STAND_IN_TIMES", times)
        step = lambda: [torch.ones(m, 4) @ w for m in range(5, 14)]  # noqa: E731
        (row,) = package.tune_for(step, "10m", max_trials=1, timeout="60s")["operators"]
        return row

    hooks(language, 0)
    assert tune_for("500 100")["served"] == 9
    assert outcomes(4, 9, 15, 16, 17) == {"tuned": 4, "miss": 1}
    tune.query("UPDATE verdicts SET faster = 0 WHERE problem LIKE 'gemm m=16 %'")
    package.use_database()
    assert outcomes(9, 15, 16) == {"tuned": 1, "vendor": 2}
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        assert outcomes(9) == {"tuned": 1}
    torch.backends.cuda.matmul.allow_fp16_accumulation = True
    try:
        assert outcomes(9) == {"untimed": 1}
    finally:
        torch.backends.cuda.matmul.allow_fp16_accumulation = False
    assert tune_for("500 499")["not_served"] == {"PyTorch is as fast": 9}
    assert outcomes(9, 15) == {"vendor": 2}
    assert "TUNE_RUN" not in os.environ


def tune_quickly(package, step, **more):
    package.tune_for(step, "10m", max_trials=1, timeout="60s", **more)


def outcomes_of(package, call, *sizes):
    before = package.hook_counts()
    for each in sizes:
        call(*each)
    return package.hook_counts() - before


def test_dynamic_serves_sizes_around_one_that_has_a_kernel_of_its_own(hooks, package, torch):
    hooks("C++", 0)
    layers = torch.nn.Sequential(torch.nn.ConvTranspose1d(2, 1, 4, 2, 1), torch.nn.Conv1d(1, 1, 3))

    def step(batch=8, frames=30):
        layers(torch.ones(batch, 2, frames)).sum().backward()

    tune_quickly(package, step, dynamic=True)
    # The second layer's length passes 64, where the ranges of sizes that varied are cut.
    assert outcomes_of(package, step, (8, 30), (8, 25), (8, 37), (5, 30)) == {"tuned": 4 * 5}


def test_dynamic_follows_the_tokens_into_the_gradient_of_the_weights(hooks, package, torch):
    hooks("C++", 0)
    layer = torch.nn.Linear(16, 8)

    def step(tokens=48):
        layer(torch.ones(tokens, 16)).square().sum().backward()

    tune_quickly(package, step, dynamic=True)
    assert outcomes_of(package, step, [39], [60]) == {"tuned": 2 * 3}


@pytest.mark.parametrize("whole", [48, 49])
def test_a_range_of_slices_is_timed_on_slices(hooks, package, torch, whole):
    hooks("C++", 0)

    def step(length=24):
        torch.conv1d(torch.ones(2, 2, whole)[..., :length], torch.ones(2, 2, 3))

    tune_quickly(package, step, dynamic=True)
    assert outcomes_of(package, step, [19], [30]) == {"tuned": 2}


def test_a_range_is_timed_up_to_an_end_that_has_a_kernel_of_its_own(hooks, package, torch):
    hooks("C++", 0)

    def product(m):
        return torch.ones(m, 4) @ torch.ones(4, 4)

    tune_quickly(package, lambda: [product(m) for m in (40, 41, *[64] * 30)])
    assert outcomes_of(package, product, *zip(range(32, 65))) == {"tuned": 33}


@pytest.mark.full
def test_two_ranks_under_torchrun_record_and_then_run_tuned(installed):
    command = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={20000 + os.getpid() % 9999}",
        installed.write("model.py", MODEL),
    )
    lines, account, _ = run(installed, sys.executable, *command)
    assert (len(lines), len(account["tuned"])) == (2, 3)
    assert sum(row["served"] for row in account["operators"]) == 18
    installed.env["TUNE_TORCH"] = "1"
    lines = installed.run(*command, program=sys.executable).stdout.splitlines()
    assert [json.loads(line)["counts"]["tuned"] for line in lines] == [9, 9]


@pytest.mark.gpu
@pytest.mark.alone
def test_real_clocks_find_a_winner_faster_beside_a_program_that_holds_the_memory(
    hooks, package, torch, monkeypatch, capfd
):
    monkeypatch.delenv("STAND_IN_TIMES")
    x, w = (torch.randn(shape, dtype=torch.half) for shape in ((1023, 1027), (1027, 1025)))
    column = torch.randn(40000, 8, dtype=torch.half)

    def step():
        x @ w
        column @ column.T

    step()
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - (4 << 30), dtype=torch.uint8)
    hooks("C++", 0)
    (row,) = package.tune_for(step, "12s")["operators"]
    del ballast
    torch.cuda.empty_cache()
    assert (row["served"], row["saved_us"] > 0) == (1, True)
    assert "does not fit" in capfd.readouterr().err


@pytest.mark.full
def test_a_fault_in_the_timer_is_named_and_the_run_goes_on(installed):
    installed.env["STAND_IN_TIMES"] = "0 0"
    _, account, said = run(installed, sys.executable, "-c", MODEL)
    assert re.search(r"could not time aten::\w+ for gemm .*: float division by zero", said)
    assert [row["served"] for row in account["operators"]] == [0] * len(account["operators"])


def test_the_timer_makes_each_kind_of_call_again(installed, needs):
    needs(90)
    _, account, _ = run(installed, sys.executable, "-c", MORE_OPERATORS)
    served = {
        each["operator"].removeprefix("aten::")
        for each in account["operators"]
        if each["served"] == each["calls"]
    }
    expected = {"_int_mm", "_scaled_mm", "_grouped_mm", "mm", "convolution_backward", "istft"}
    expected.add("sum")
    assert served >= expected, json.dumps(account["operators"])
