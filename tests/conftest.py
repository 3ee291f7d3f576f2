"""Tests that need a GPU use the real one if there is one, and otherwise tests/emulator. Those
marked `gpu` need what only a real one has."""

import contextlib
import fcntl
import importlib.util
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import libtune
import pytest
from libtune import _native

from command import BUILD, ROOT, Tune, real_gpu
from library import Library, load_driver
from stand_ins import numpy_as_cupy


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not real_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a real GPU"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if (
        os.environ.get("TUNE_TEST_TORCH")
        and report.skipped
        and "torch" in report.longrepr[2].lower()
    ):
        report.outcome, report.longrepr = "failed", f"TUNE_TEST_TORCH is set: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def place_on_the_machine(request, tmp_path_factory):
    """Tests run side by side, but for those marked `alone` where the GPU is real. One that waits
    holds up the queue, so that the others cannot keep it out."""
    by_itself = request.node.get_closest_marker("alone") and real_gpu()
    folder = tmp_path_factory.getbasetemp().parent
    with (folder / "queue.lock").open("w") as queue, (folder / "machine.lock").open("w") as machine:
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(machine, fcntl.LOCK_EX if by_itself else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def german(tmp_path_factory):
    """The environment of a locale whose decimal mark is a comma."""
    folder = tmp_path_factory.mktemp("locales")
    env = {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8"}
    sources = os.environ | {"I18NPATH": str(BUILD / "deps/usr/share/i18n")}
    if subprocess.call(["localedef", "-ide_DE", "-fUTF-8", folder / env["LC_ALL"]], env=sources):
        pytest.skip("needs the package locales")
    assert subprocess.check_output(["/usr/bin/locale", "decimal_point"], env=env) == b",\n"
    return env


@pytest.fixture
def tune(tmp_path, cache):
    """With a GPU, real or emulated."""
    return Tune(tmp_path, cache, emulated=not real_gpu())


@pytest.fixture
def needs(tune, monkeypatch):
    """needs(90) skips the test on a real GPU that lacks that capability's instructions, and makes
    the emulated one such a GPU, of five multiprocessors."""

    def require(capability):
        if real_gpu():
            has = int(re.search(r"sm_(\d+)", real_gpu())[1])
            if has < capability or (capability == 90 and has != 90):
                pytest.skip(f"needs sm_{capability}")
            return
        for name, value in [("CAPABILITY", capability), ("MULTIPROCESSORS", 5)]:
            tune.env[f"EMULATED_{name}"] = str(value)
            monkeypatch.setenv(f"EMULATED_{name}", str(value))
        tune.program = BUILD / "tune"  # the sanitizers make emulated tensor cores very slow

    return require


@pytest.fixture
def emulated(tmp_path, cache):
    return Tune(tmp_path, cache, emulated=True)


@pytest.fixture
def offline(tmp_path, cache):
    """With the real NVRTC and no GPU."""
    command = Tune(tmp_path, cache, emulated=False)
    command.env["CUDA_VISIBLE_DEVICES"] = ""
    return command


@pytest.fixture
def library(tune):
    """libtune on the database of `tune`, which it opens at its first use."""
    opened = Library(BUILD / "libtune.so", tune.db)
    yield opened
    opened.close()


@pytest.fixture
def package(tune, monkeypatch):
    """The Python package on the database of `tune`, with nothing counted yet."""
    load_driver()
    for name in ("TUNE_DB", "TUNE_CACHE", "TUNE_LOCKS", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, tune.env.get(name, ""))
    libtune.use_database(yield_to_vendor=False)
    libtune.set_f32_precision("f32")
    libtune.counts.clear()
    return libtune


@pytest.fixture
def learn(package, tune, monkeypatch):
    """learn(call) records what the call misses, and tunes that."""

    def record_and_tune(call):
        monkeypatch.setenv("TUNE_RECORD", str(tune.folder / "missed"))
        package.use_database(yield_to_vendor=False)
        with contextlib.suppress(package.Error):
            call()
        results = package.tune(missed=tune.folder / "missed", max_trials=1, timeout="60s")
        package.counts.clear()
        return results

    return record_and_tune


@pytest.fixture
def cupy(monkeypatch):
    if not real_gpu():
        monkeypatch.setitem(sys.modules, "cupy", numpy_as_cupy())
    return pytest.importorskip("cupy")


@pytest.fixture
def torch(monkeypatch):
    """With new tensors on the GPU."""
    module = pytest.importorskip("torch")
    from libtune import _torch

    if not real_gpu():
        monkeypatch.setattr(_torch.TorchArrays, "device", lambda self, array: 0)
        monkeypatch.setattr(_torch, "raw_stream", lambda device: 0)
    module.manual_seed(0)
    module.set_default_device("cuda" if real_gpu() else None)
    yield module
    module.set_default_device(None)


@pytest.fixture
def installed(tune, tmp_path_factory, monkeypatch):
    """`tune`, in whose commands Python has the package installed, and winners time as faster."""
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    compiled = tmp_path_factory.getbasetemp().parent / "hooks"  # shared, to be compiled once
    compiled.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        Path(tune.env["TUNE_CACHE"], "hooks").symlink_to(compiled)
    folders = ROOT / "runtime/python", ROOT / "tests/site", tune.env.get("PYTHONPATH", "")
    tune.env["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    for name, value in [("STAND_IN_TIMES", "500 100"), ("STAND_IN_CPU", "" if real_gpu() else "1")]:
        tune.env[name] = value
        monkeypatch.setenv(name, value)
    tune.program = BUILD / "tune"
    return tune


@pytest.fixture
def hooks(installed, package, torch, monkeypatch):
    """hooks("C++") or hooks("Python") switches those on, and has them launch any winner."""
    from libtune import _hooks

    monkeypatch.setattr(_hooks, "KEY", "CUDA" if real_gpu() else "CPU")
    monkeypatch.setattr(_hooks, "state", _hooks.State())

    def switch_on(language="C++", flags=_native.Flag.ALWAYS):
        package.disable()
        monkeypatch.setenv("CXX", "c++" if language == "C++" else "no-such-compiler")
        _hooks.state.routers.clear()
        assert package.enable()
        assert _hooks.state.hooks.language == language
        _hooks.state.flags |= flags
        _hooks.open_database()

    yield switch_on
    package.disable()


@pytest.fixture
def learn_hooked(hooks, package, tune, monkeypatch):
    """learn_hooked(call) tunes exactly what the hooks miss, and returns the problems."""

    def record_and_tune(call):
        record = tune.folder / "missed"
        record.unlink(missing_ok=True)
        with monkeypatch.context() as patch:
            patch.setenv("TUNE_RECORD", str(record))
            hooks()
            call()
        package.disable()
        problems = {line.split("\t")[1]: None for line in record.read_text().splitlines()}
        for op, some in itertools.groupby(sorted(problems), lambda text: text.split()[0]):
            rows = [dict(pair.split("=") for pair in text.split()[1:]) for text in some]
            tune.try_table(op, rows, 1, reference="plain")
        return list(problems)

    return record_and_tune


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
