"""`make release-fixture`: writes the files of this release's folder in tests/fixtures that the
code itself can make. Its program and keys are left to the author."""

import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import libtune

from command import EXAMPLES, FIXTURES, ROOT, Tune, flags, real_gpu
from interface import interface

THIS_RELEASE = FIXTURES / f"release-{libtune.__version__.rpartition('.')[0]}"
LAYER = dict(cin=8, cout=8, length=64, taps=3, dtype="f16")
SEARCHES = [
    ("gemm", dict(m="1..64", n=64, k=64, dtype="f16", layout="nt", activation="gelu")),
    ("gemm", dict(m=16, n=64, k=128, dtype="f16", layout="nt", b_dtype="i4", experts=2)),
    ("conv1d", LAYER | dict(transposed=1, stride=2)),
    ("conv1d", LAYER | dict(direction="weight_grad", bias=1)),
    ("conv1d", dict(length=999, taps=31, up=3, stride=2)),
    ("stft", dict(length=999, nfft=64, direction="inverse")),
    ("stft", dict(length="400..999", nfft=80, output="log_mel", mels=8)),
    ("kernel", dict(space=EXAMPLES / "saxpy.lua", set="n=1003")),
    ("kernel", dict(space=EXAMPLES / "saxpy.lua", set="n=1003", objective="energy")),
]
PROGRAM = """
import os, torch
x = torch.ones(16, 16, device="cpu" if os.environ.get("STAND_IN_CPU") else "cuda")
x @ x
"""


def store_one_of_each_kind(tune, folder):
    """Ranges, directions, a kernel of one's own, an energy, and a program with its verdict."""
    briefly = flags(max_trials=2, timeout="60s")
    for op, fields in SEARCHES:
        tune.run(op, *flags(**fields), *briefly)
    program = sys.executable, tune.write("program.py", PROGRAM)
    tune.run("run", *briefly, *flags(budget="10m", name="program"), "--", *program)
    (folder / "list.jsonl").write_text(tune.run("list", "--json").stdout)
    tune.query("VACUUM INTO ?", str(tune.folder / "whole.db"))
    (folder / "tune.db.xz").write_bytes(lzma.compress((tune.folder / "whole.db").read_bytes()))


def archive_source(folder):
    listing = "git", "ls-files", "runtime/tune.h", "spaces", "templates", ":!*.py"
    with tarfile.open(folder / "source.tar.xz", "w:xz") as archive:
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
            entry = tarfile.TarInfo(name)
            entry.size = (ROOT / name).stat().st_size
            with (ROOT / name).open("rb") as file:
                archive.addfile(entry, file)


def main():
    os.environ["PYTHONPATH"] += f":{ROOT / 'tests/site'}"
    THIS_RELEASE.mkdir(exist_ok=True)
    archive_source(THIS_RELEASE)
    with tempfile.TemporaryDirectory() as folder:
        commands = (Tune(Path(folder), Path(folder), emulated) for emulated in (True, False))
        (THIS_RELEASE / "interface.json").write_text(json.dumps(interface(*commands), indent=0))
    if not real_gpu():
        sys.exit("tune.db.xz and list.jsonl are not written, since they need a GPU")
    with tempfile.TemporaryDirectory() as folder:
        store_one_of_each_kind(Tune(Path(folder), Path(folder), emulated=False), THIS_RELEASE)


if __name__ == "__main__":
    main()
