#!/usr/bin/env python3
"""One program of spaces/workloads/programs.py, in one form. Under `tune run` it only takes steps.
Otherwise it times them with the hooks off and on in turn, and prints a line of JSON."""

import argparse
import gc
import json
import os
import runpy
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import libtune
import torch

PROGRAMS = runpy.run_path(str(Path(__file__).parents[1] / "spaces/workloads/programs.py"))
TURNS = 3
VOCODER_SIZES = "8x400", "8x333", "8x471", "5x400"  # batch by frames; the first is the program's
Step = Callable[[], Any]


def captured(step: Step, hooked: bool) -> Step:
    graph = torch.cuda.CUDAGraph()
    step()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def compiled(step: Step, hooked: bool) -> Step:
    """What is compiled depends on whether the hooks are on, so each way needs code of its own.
    PyTorch keeps code apart by its options, even by one that only repeats a default."""
    made: Step = torch.compile(step, options={"max_autotune": False} if hooked else None)
    return made


FORMS: dict[str, Callable[[Step, bool], Step]] = {
    "eager": lambda step, hooked: step,
    "compiled": compiled,
    "graph": captured,
}


def each_way(measure: Callable[[bool], Any]) -> tuple[Any, Any]:
    libtune.disable()
    theirs = measure(False)
    libtune.enable()
    return theirs, measure(True)


def times(step: Step, form: str) -> dict[str, float]:
    steps = each_way(lambda hooked: FORMS[form](step, hooked))
    turns = [each_way(lambda hooked: PROGRAMS["milliseconds"](steps[hooked])) for _ in range(TURNS)]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    return {"pytorch_ms": theirs, "tune_ms": ours}


def vocoder_times(size: str) -> dict[str, float]:
    """The program `hifigan`, at another batch size and number of frames."""
    batch, frames = map(int, size.split("x"))
    with torch.device("cuda"):
        model, mel = PROGRAMS["vocoder"](), torch.randn(batch, frames, 80)
    return times(PROGRAMS["inference"](model, mel, dtype=torch.float16), "eager")


def everything(kind: type) -> list[Any]:
    """A step hides its model and inputs in a closure."""
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def errors(step: Step) -> dict[str, float]:
    """With dropout off, each way's distance from an f64 run. The program stays in f64."""
    for module in everything(torch.nn.Module):
        for name in {"p", "dropout", "attention_dropout"} & vars(module).keys():
            setattr(module, name, 0.0)
    results = each_way(lambda hooked: step().double().cpu())
    libtune.disable()
    for tensor in everything(torch.Tensor):
        if tensor.is_floating_point() and tensor.is_leaf:
            tensor.grad, tensor.data = None, tensor.data.double()
    torch.Tensor.float = torch.Tensor.double  # models ask for f32 in places
    torch.float = torch.float32 = torch.double
    exact = step().cpu()
    theirs, ours = (((each - exact).norm() / exact.norm()).item() for each in results)
    return {"pytorch_error": theirs, "tune_error": ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("form", choices=[*FORMS, "dynamic"])
    name, form = vars(parser.parse_args()).values()
    if form == "dynamic" and name != "hifigan":
        parser.error("only hifigan has a dynamic form")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    with torch.device("cuda"):
        step = PROGRAMS[name]()
    if os.environ.get("TUNE_RUN"):
        PROGRAMS["milliseconds"](step if form == "dynamic" else FORMS[form](step, True))
    elif form == "dynamic":
        print(json.dumps({"sizes": {size: vocoder_times(size) for size in VOCODER_SIZES}}))
    else:
        print(json.dumps(times(step, form) | (errors(step) if form == "eager" else {})))


if __name__ == "__main__":
    main()
