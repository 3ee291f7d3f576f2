"""What --out names is written through, and stays what it is."""

import os
import stat

import pytest

from command import flags
from spaces import planted

COMMANDS = {
    "text": (("db", "export", "--out", "out"), "out", '{"tune_database"'),
    "csv": (("db", "export", "--format", "csv", "--out", "out"), "out", "time_ms"),
    "report": (("report", "--out", "out"), "out", "</html>"),
    "c": (("export", "--format", "c", "--out", "out"), "out.h", "out_load"),
}


@pytest.fixture(params=COMMANDS)
def command(request, tune):
    """Its words, the file that it writes, and something that is in that."""
    tune.run(*planted(tune, "none"), *flags(m=4, n=4, k=4))
    words, name, mark = COMMANDS[request.param]
    return words, tune.folder / name, mark


def test_links_stay_and_a_file_keeps_its_permissions(tune, command):
    words, path, mark = command
    target = tune.folder / "target"
    path.symlink_to(target)
    tune.run(*words)
    assert path.is_symlink()
    assert mark in target.read_text()

    path.unlink()
    target.write_text("old")
    path.hardlink_to(target)
    tune.run(*words)
    assert mark in target.read_text()

    target.unlink()
    path.chmod(0o600)
    tune.run(*words)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_named_pipe_is_written_through(tune, command):
    words, path, mark = command
    os.mkfifo(path)
    with tune.start(path, program="cat") as reader:
        try:
            tune.run(*words)
            assert path.is_fifo()
            assert mark in reader.communicate(timeout=60)[0]
        finally:
            reader.kill()


def test_a_failure_leaves_what_a_link_leads_to(tune):
    target = tune.write("target", "old")
    (tune.folder / "link").symlink_to(target)
    assert "nothing to report" in tune.run("report", "--out", "link", status=1).stderr
    assert target.read_text() == "old"
