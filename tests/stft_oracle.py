"""What an STFT must give, in f64: from PyTorch where it is installed, and otherwise from NumPy."""

import numpy as np

WINDOWS = ["hann", "hamming", "blackman", "rectangular", "custom"]


def named_window(name, count):
    makers = {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}
    return makers[name](count + 1)[:-1] if name in makers and count > 1 else np.ones(count)


def bins_from_numpy(signal, window, nfft, hop, center, pad_mode, onesided):
    pad = center * (nfft // 2)
    padded = np.pad(
        signal, [(0, 0), (pad, pad)], "reflect" if pad_mode == "reflect" else "constant"
    )
    before = (nfft - len(window)) // 2
    frames = np.lib.stride_tricks.sliding_window_view(padded, nfft, axis=1)[:, ::hop]
    frames = frames * np.pad(window, (before, nfft - len(window) - before))
    return np.fft.rfft(frames) if onesided else np.fft.fft(frames)


def bins_from_torch(signal, window, nfft, hop, center, pad_mode, onesided):
    import torch

    mode = "reflect" if pad_mode == "reflect" else "constant"
    arguments = (nfft, hop, len(window), torch.from_numpy(window), bool(center), mode)
    bins = torch.stft(
        torch.from_numpy(signal), *arguments, onesided=bool(onesided), return_complex=True
    )
    return bins.numpy().swapaxes(1, 2)


def exact_bins(signal, window, settings):
    """Batch x frames x bins."""
    names = ("nfft", "hop", "center", "pad_mode", "onesided")
    arguments = (signal.astype(np.float64), window.astype(np.float64), *map(settings.get, names))
    try:
        return bins_from_torch(*arguments)
    except ImportError:
        return bins_from_numpy(*arguments)


def triangular_bank(mels, bins):
    edges = np.geomspace(1, bins, mels + 2) - 1
    rising, falling = (
        (np.arange(bins) - edges[:-2, None]) / np.diff(edges)[:-1, None],
        (edges[2:, None] - np.arange(bins)) / np.diff(edges)[1:, None],
    )
    return np.maximum(0, np.minimum(rising, falling)).astype(np.float32)
