"""The spectrogram that Whisper and Parakeet both start from."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.models.speech.stretches import RATE
from index.vectors import Floats

HOP = RATE // 100


@cache
def _mel_filters(bands: int, frame: int) -> Floats:
    """Returns mel filters on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    hertz = np.fft.rfftfreq(frame, 1 / RATE)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


def mel_power(padded: Floats, window: Floats, bands: int) -> Floats:
    """Returns the power in each band, as [frames, bands], for every 10 ms. The samples have half a window of padding at each end."""
    spectra = np.fft.rfft(sliding_window_view(padded, len(window))[::HOP][:-1] * window)
    return np.asarray((spectra.real**2 + spectra.imag**2) @ _mel_filters(bands, len(window)).T, np.float32)


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
