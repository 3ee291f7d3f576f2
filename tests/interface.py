"""What scripts and Python programs rely on, as data. A release keeps its own as interface.json."""

import inspect
import json
import re

import libtune

from command import EXAMPLES, flags

COMMANDS = (
    *("gemm", "conv1d", "stft", "kernel", "best", "list", "compare", "export", "explain", "report"),
    *("space", "replay", "doctor", "db check", "db export", "db import", "db merge", "db prune"),
    *("run", "import"),
)


def flag_lines(tune):
    """Each command's flags, and each of their words and defaults."""
    for command in COMMANDS:
        for line in tune.run(*command.split(), "--help").stdout.splitlines():
            if flag := re.match(r"  (--\S+)", line):
                yield f"{command} {flag[1]}"
                words = re.search(r" WORD .*: ((?:\w+, )+\w+) \(", line)
                for word in words[1].split(", ") if words else []:
                    yield f"{command} {flag[1]} {word}"
                if default := re.search(r" \((\S+)\)$", line):
                    yield f"{command} {flag[1]} default {default[1]}"


def paths_in(value, path):
    if isinstance(value, list):
        for each in value:
            yield from paths_in(each, path + "[]")
    elif isinstance(value, dict) and not path.endswith((".config", ".sass", ".kernels")):
        for name, each in value.items():
            yield from paths_in(each, f"{path}.{name}")
    else:
        yield path


def json_lines(tune, offline):
    size = flags(m=8, n=8, k=8)
    saxpy = "kernel", *flags(space=EXAMPLES / "saxpy.lua", set="n=9")
    record = tune.write("record", "1\tgemm m=9 n=8 k=8\n")
    hopper = (
        "gemm",
        *flags(arch="sm_90a", dtype="f16", config="family=wgmma,cluster_m=2,overlap=exit"),
    )
    for name, runner, words in [
        ("gemm", tune, ("gemm", *size, "--max-trials", 1)),
        ("conv1d", tune, ("conv1d", *flags(length=9, taps=3, max_trials=1))),
        ("stft", tune, ("stft", *flags(length=99, nfft=16, max_trials=1))),
        ("kernel", tune, (*saxpy, "--max-trials", 1)),
        ("best", tune, ("best", "gemm", *size)),
        ("list", tune, ("list", "gemm")),
        ("compare", tune, ("compare", "gemm")),
        ("run", tune, ("run", *flags(record=record, max_trials=1))),
        ("db check", tune, ("db", "check")),
        ("space", tune, ("space", *saxpy, "--why")),
        ("export c", tune, ("export", "--format", "c")),
        ("explain", offline, ("explain", *hopper)),
        ("export", offline, ("export", *hopper)),
    ]:
        yield from paths_in(runner.rows(*words), name)
    yield from paths_in(json.loads((offline.folder / "kernel/plan.json").read_text()), "plan.json")


def python_lines():
    for name in libtune.__all__:
        member = getattr(libtune, name)
        yield name
        if inspect.isfunction(member):
            for place, each in enumerate(inspect.signature(member).parameters.values()):
                where = "keyword" if each.kind == each.KEYWORD_ONLY else place
                default = "" if each.default is each.empty else f"={each.default!r}"
                yield f"{name} {where} {each.name}{default}"
        for place, field in enumerate(getattr(member, "_fields", ())):
            yield f"{name} {place} {field}"
    yield from (f"Status.{each.name} {each.value}" for each in libtune.Status)


def interface(tune, offline):
    parts = {"flags": flag_lines(tune), "json": json_lines(tune, offline), "python": python_lines()}
    return {name: sorted(set(lines)) for name, lines in parts.items()}
