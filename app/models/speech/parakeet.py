"""Runs Parakeet TDT: samples in, and words with their times out, by greedy decoding."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from app.models.embedder.interface import Lane
from app.models.embedder.kernels.library import Kernels
from app.models.embedder.kernels.runner import KernelRunner
from app.models.embedder.safetensors import Tensors
from app.models.embedder.side_models import Config, open_session
from app.models.speech.files import PARAKEET
from app.models.speech.spectra import HOP, log_softmax, mel_power
from app.models.speech.stretches import RATE
from index.vectors import Floats

LANGUAGES = frozenset(
    "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk".split()  # noqa: SIM905
)
MOST_STEPS = 200  # The graphs know the distances between this many steps.
_FRAMES_A_STEP = 8
_STEP_SECONDS = _FRAMES_A_STEP * HOP / RATE
LONGEST = MOST_STEPS * _FRAMES_A_STEP * HOP  # In samples.

_WINDOW = np.pad(np.hanning(400), 56).astype(np.float32)
_PREEMPHASIS = 0.97
# The first convolution's result is 256 kB a step, so a few steps at a time keep it in the cache.
_STEPS_AT_ONCE = 24


class Word(NamedTuple):
    start_s: float
    end_s: float
    text: str
    log_probabilities: list[float]  # Of its tokens, other than punctuation.


class _Token(NamedTuple):
    id: int
    piece: str
    start: int  # In steps.
    end: int
    log_probability: float


class Parakeet:
    def __init__(self, folder: Path, cache: Path, threads: int, kernels: str | None) -> None:
        """With no `kernels`, ONNX Runtime runs the conformer."""
        graphs = PARAKEET.graphs(
            folder, cache, partial(_write_graphs, kernels=kernels), f"-{kernels or 'onnx'}"
        )
        self._config = json.loads((folder / "config.json").read_bytes())
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._subsampler, self._predictor, self._joint = (
            open_session(graphs / name, threads) for name in ("subsampler", "predictor", "joint")
        )
        conformer = graphs / "conformer"
        # Resident weights leave memory with this object, and so before Whisper is loaded.
        self._conformer = (
            KernelRunner(lambda: conformer, Kernels(kernels), threads, resident=True)
            if kernels
            else open_session(conformer, threads)
        )

    def words(self, samples: Floats) -> list[Word]:
        """Transcribes from 0.1 s to LONGEST of sound."""
        groups: list[list[_Token]] = []
        for token in self._decode(self.encode(samples)):
            if not groups or token.piece.startswith("▁"):
                groups.append([])
            groups[-1].append(token)
        words = []
        for group in groups:
            spoken = [token for token in group if any(map(str.isalnum, token.piece))]
            if text := self._tokenizer.decode([token.id for token in group]).strip():
                start_s, end_s = group[0].start * _STEP_SECONDS, (spoken or group)[-1].end * _STEP_SECONDS
                words.append(Word(start_s, end_s, text, [token.log_probability for token in spoken]))
        return words

    def encode(self, samples: Floats) -> Floats:
        """Returns what is heard in each step of 80 ms, as [steps, width]."""
        if len(samples) > LONGEST:  # The kernels would read past the keys of the distances.
            raise ValueError(f"Parakeet takes {LONGEST} samples at most, not {len(samples)}.")
        steps = np.concatenate(list(self._subsampled(self._features(samples))), axis=1)
        if isinstance(self._conformer, KernelRunner):
            feed = {"steps": steps, "bounds": np.array([0, steps.shape[1]])}
            heard = self._conformer.run(feed, Lane())["heard"]
        else:
            (heard,) = self._conformer.run(None, {"steps": steps})
        return np.asarray(heard[0, :, : self._config["decoder_hidden_size"]])

    def _features(self, samples: Floats) -> Floats:
        emphasised = np.append(samples[:1], samples[1:] - _PREEMPHASIS * samples[:-1])
        bands = self._config["encoder_config"]["num_mel_bins"]
        mel = np.log(mel_power(np.pad(emphasised, len(_WINDOW) // 2), _WINDOW, bands) + 2**-24)
        return np.asarray((mel - mel.mean(axis=0)) / (mel.std(axis=0, ddof=1) + 1e-5))

    def _subsampled(self, mel: Floats) -> Iterator[Floats]:
        """A step reads the frames of the step before it, so each piece after the first starts one step early."""
        for start in range(0, len(mel), _STEPS_AT_ONCE * _FRAMES_A_STEP):
            piece = mel[max(0, start - _FRAMES_A_STEP) : start + _STEPS_AT_ONCE * _FRAMES_A_STEP]
            yield self._subsampler.run(None, {"mel": piece[None, None]})[0][:, bool(start) :]

    def _decode(self, heard: Floats) -> Iterator[_Token]:
        config = self._config
        blank, tokens = config["blank_token_id"], config["vocab_size"]
        state = np.zeros(self._predictor.get_inputs()[1].shape, np.float32)
        expected, state = self._predictor.run(None, {"token": np.array([[blank]]), "state": state})
        step = at_this_step = 0
        while step < len(heard):
            logits = self._joint.run(None, {"sum": expected + heard[step]})[0][0, 0]
            token, duration = int(logits[:tokens].argmax()), config["durations"][logits[tokens:].argmax()]
            if token != blank:
                piece, score = self._tokenizer.id_to_token(token) or "", log_softmax(logits[:tokens])[token]
                yield _Token(token, piece, step, step + max(1, duration), float(score))
                expected, state = self._predictor.run(None, {"token": np.array([[token]]), "state": state})
            at_this_step += 1
            if duration or token == blank or at_this_step >= config["max_symbols_per_step"]:
                step, at_this_step = step + max(1, duration), 0


def _write_graphs(graphs: Path, weights: Tensors, config: Config, kernels: str | None) -> None:
    from app.models.speech.parakeet_graphs import write_graphs

    write_graphs(graphs, weights, config, kernels)
