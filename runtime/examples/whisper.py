"""Whisper-large's front end, with random weights, through the loop of record, tune and run.

python runtime/examples/whisper.py [--clips 16] [--budget 10s]
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable

import libtune
import torch
from torch import Tensor
from torch.nn import functional

RATE, NFFT, HOP, MELS = 16000, 400, 160, 128


def triangular_filters() -> Tensor:
    """Evenly spaced on the HTK mel scale."""
    top = 2595 * torch.tensor(1 + RATE / 2 / 700).log10().item()
    edges = 700 * (10 ** (torch.linspace(0, top, MELS + 2)[:, None] / 2595) - 1)
    hertz = torch.linspace(0, RATE / 2, NFFT // 2 + 1)
    rising = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
    return torch.minimum(rising, falling).clamp(min=0)


def normalised(log_mel: Tensor) -> Tensor:
    """Drops the last frame, and keeps each clip's loudest 80 dB."""
    log_mel = log_mel[..., :-1]
    floor = log_mel.amax(dim=(1, 2), keepdim=True) - 8
    return ((torch.maximum(log_mel, floor) + 4) / 4).half()


class FrontEnd:
    def __init__(self, width: int, device: str) -> None:
        self.window = torch.hann_window(NFFT, device=device)
        self.bank = libtune.mel_bank(triangular_filters().to(device))
        self.layers = [
            torch.nn.Conv1d(channels, width, 3, stride, 1, device=device, dtype=torch.half)
            for channels, stride in ((MELS, 1), (width, 2))
        ]

    def with_pytorch(self, audio: Tensor) -> Tensor:
        bins = torch.stft(audio, NFFT, HOP, window=self.window, return_complex=True)
        x = normalised((self.bank.filters @ bins.abs() ** 2).clamp(min=1e-10).log10())
        for layer in self.layers:
            x = functional.gelu(layer(x))
        return x

    def with_libtune(self, audio: Tensor) -> Tensor:
        x = libtune.mel_spectrogram(audio, self.bank, NFFT, HOP, window=self.window, log_base=10)
        x = normalised(x)
        for layer in self.layers:
            x = libtune.conv1d(x, layer.weight, layer.bias, layer.stride, 1, activation="gelu")
        return x


def median_times_us(ways: list[Callable[[Tensor], Tensor]], audio: Tensor) -> list[float]:
    """The ways take turns, so that they see the same clocks."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(30):
        for way, taken in zip(ways, times, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(5):
                way(audio)
            end.record()
            end.synchronize()
            taken.append(1000 * start.elapsed_time(end) / 5)
    return [statistics.median(taken) for taken in times]


def record_and_tune(model: FrontEnd, audio: Tensor, **flags: object) -> None:
    with tempfile.NamedTemporaryFile() as missed:
        os.environ["TUNE_RECORD"] = missed.name
        libtune.use_database()
        del os.environ["TUNE_RECORD"]
        model.with_libtune(audio)
        print("before tuning:", dict(libtune.counts))
        for result in libtune.tune(missed=missed.name, **flags):
            print(f"tuned {result['key']}: {result['time_us']:.1f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=16, help="of 30 s each")
    parser.add_argument("--budget", default="10s")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    model, audio = FrontEnd(1280, "cuda"), torch.randn(options.clips, 30 * RATE, device="cuda")
    record_and_tune(model, audio, budget=options.budget)

    libtune.counts.clear()
    torch.testing.assert_close(
        model.with_libtune(audio), model.with_pytorch(audio), atol=4e-3, rtol=4e-3
    )
    print("after tuning:", dict(libtune.counts), "and the results match")
    theirs, ours = median_times_us([model.with_pytorch, model.with_libtune], audio)
    print(f"PyTorch {theirs:.0f} us, libtune {ours:.0f} us: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
