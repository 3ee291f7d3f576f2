"""Spaces that tests make from the fixtures."""

import json
import shutil

from command import FIXTURES


def from_fixture(tune, name, values, more=""):
    for suffix in (".lua", ".cu"):
        if not (tune.folder / (name + suffix)).exists():
            shutil.copy(FIXTURES / (name + suffix), tune.folder)
    listed = ", ".join(map(json.dumps, values))
    return tune.write("space.lua", f'return include("{name}.lua")({{ {listed} }}{more})')


def planted(tune, *faults):
    """The words that try a GEMM with each of these faults, in order."""
    space = from_fixture(tune, "planted", faults)
    return "gemm", "--space", space, "--strategy", "exhaustive", "--jobs", 1


def unruly(tune, *behaviours, prune=True):
    """The words that try a small kernel with each of these behaviours."""
    space = from_fixture(tune, "unruly", behaviours, "" if prune else ", false")
    return "kernel", "--space", space, "--cache", "warm"
