"""With this folder on its path, a Python has the package as if pip had installed it.

On the emulator, whose memory is the host's, the hooks go on PyTorch's CPU kernels. With
STAND_IN_TIMES="500 100", the timer finds that PyTorch's kernel takes 500 µs and a winner 100."""

import os
import sys
import time
import types

import libtune_autoload


def hook_the_cpu():
    import torch
    from libtune import _hooks, _torch

    _hooks.KEY = "CPU"
    _torch.TorchArrays.device = lambda self, array: 0
    _torch.raw_stream = lambda device: 0
    torch.cuda.set_device = lambda device: None
    torch.cuda.get_device_properties = lambda: types.SimpleNamespace(L2_cache_size=0)


def stand_in_for_the_clocks(pytorch_us, tune_us):
    import libtune
    import torch

    differentiate, unseen = torch.autograd.grad, []

    def grad(*arguments, **options):
        """PyTorch's own gradient of a transform calls no hooked operator."""
        before, made = libtune.hook_counts(), differentiate(*arguments, **options)
        unseen.append(libtune.hook_counts() == before)
        return made

    torch.autograd.grad = grad

    class Event:
        def __init__(self, enable_timing):
            self.synchronize = lambda: None

        def record(self):
            counts = libtune.hook_counts()
            self.us = tune_us * counts.pop("tuned", 0) + pytorch_us * (counts.total() + sum(unseen))

        def elapsed_time(self, end):
            return (end.us - self.us) / 1000

    torch.cuda.Event, torch.cuda._sleep, time.perf_counter = Event, lambda clocks: None, lambda: 0


def start():
    is_timer = "libtune._timer" in sys.modules
    if os.environ.get("STAND_IN_CPU") and (is_timer or os.environ.get("TUNE_TORCH")):
        hook_the_cpu()
    if os.environ.get("STAND_IN_TIMES") and is_timer:
        stand_in_for_the_clocks(*map(float, os.environ["STAND_IN_TIMES"].split()))
    libtune_autoload.start()
