#!/usr/bin/env python3
"""Times runtime/examples/stft_stream.c beside NumPy, for docs/performance.md."""

import subprocess
import time
from pathlib import Path

import numpy as np

BUILD = Path(__file__).resolve().parent.parent / "build"
NFFT = 256
HOPS = [16, 32, 64, 128, 256]
LENGTHS = [10**power for power in range(3, 8)]


def numpy_ms(hop: int, length: int) -> float:
    signal = np.random.default_rng(0).random(length, np.float32)
    window = np.hanning(NFFT + 1)[:-1].astype(np.float32)
    times = []
    for _ in range(9 if length < 10**6 else 2):
        started = time.perf_counter()
        np.fft.rfft(np.lib.stride_tricks.sliding_window_view(signal, NFFT)[::hop] * window)
        times.append(time.perf_counter() - started)
    return 1e3 * min(times)


def stream_ms(hop: int) -> list[float]:
    problem = f"--length {NFFT}..262144 --nfft {NFFT} --hop {hop} --center 0 --budget 2s"
    subprocess.check_output([BUILD / "tune", "stft", *problem.split()])
    words = [str(each) for each in (BUILD / "examples" / "stft_stream", hop, *LENGTHS)]
    lines = subprocess.check_output(words, text=True).splitlines()
    return [float(line.split("ms=")[1].split()[0]) for line in lines]


def figure(milliseconds: float) -> str:
    return f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"


if __name__ == "__main__":
    print("| hop | " + " | ".join(f"{length:,}" for length in LENGTHS) + " |")
    print("| --: " * (len(LENGTHS) + 1) + "|")
    for hop in HOPS:
        pairs = zip(stream_ms(hop), LENGTHS, strict=True)
        cells = [f"{figure(ours)} / {figure(numpy_ms(hop, length))}" for ours, length in pairs]
        print(f"| {hop} | " + " | ".join(cells) + " |")
