"""Runs a Whisper model on one window of sound: its language and its phrases, with their times."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from app.models.embedder.safetensors import Tensors
from app.models.embedder.side_models import Config, open_session
from app.models.speech.files import WHISPER
from app.models.speech.spectra import log_softmax, mel_power
from app.models.speech.stretches import RATE
from index.vectors import Floats

SECONDS = 30

_WINDOW = np.hanning(401)[:-1].astype(np.float32)
_SECONDS_A_TICK = 0.02  # Each time token is one tick later than the last.
# A window starts with speech. Without this limit, the model may pass over its first sentences.
_LATEST_FIRST_TICK = 50
_MOST_TOKENS = 444  # With the three tokens that start it, a transcript fills the decoder's 448 positions.
_LOOP = 32  # This many repeated tokens mean that the model is stuck in a loop.


class Phrase(NamedTuple):
    start_s: float
    end_s: float | None  # None if the decoding ended in the middle of it.
    text: str


class Decoding(NamedTuple):
    phrases: list[Phrase]
    log_probability: float  # The mean over the tokens of its words.
    is_full: bool = False  # It ran out of tokens.
    is_looping: bool = False  # It was stopped in a loop, of which one turn is kept.


@dataclass
class Hearing:
    """The result of encoding a window of sound, before any words are decoded."""

    seconds: float
    no_speech: float
    languages: dict[str, float]  # Probabilities.
    _feed: dict[str, Any]


class Whisper:
    def __init__(self, folder: Path, cache: Path, threads: int) -> None:
        graphs = WHISPER.graphs(folder, cache, _write_graphs)
        self._encoder, self._decoder = (
            open_session(graphs / name, threads) for name in ("encoder", "decoder")
        )
        self._tokenizer_file = folder / "tokenizer.json"
        config = json.loads((folder / "generation_config.json").read_bytes())
        self._languages = {name.strip("<|>"): token for name, token in config["lang_to_id"].items()}
        self._start, self._end = config["decoder_start_token_id"], config["eos_token_id"]
        self._transcribe = config["task_to_id"]["transcribe"]
        self._no_speech = config["no_timestamps_token_id"] - 1
        self._first_tick = config["no_timestamps_token_id"] + 1
        # Brackets, notes and other signs with which the model would describe a sound, as in "(dog barking)".
        self._suppressed = config.get("suppress_tokens") or []

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """A model that only names languages does not need this."""
        return Tokenizer.from_file(str(self._tokenizer_file))

    def hear(self, samples: Floats) -> Hearing:
        """Encodes up to 30 s of sound, and estimates its language and whether anybody speaks."""
        padded = np.pad(np.pad(samples, (0, SECONDS * RATE - len(samples))), len(_WINDOW) // 2, "reflect")
        mel = np.log10(
            np.maximum(mel_power(padded, _WINDOW, self._encoder.get_inputs()[0].shape[1]).T, 1e-10)
        )
        features = (np.maximum(mel, mel.max() - 8) + 4) / 4
        names = [output.name for output in self._encoder.get_outputs()]
        feed = dict(zip(names, self._encoder.run(names, {"mel": features[None]}), strict=True))
        feed |= {name.replace("heard", "past"): heard[:, :, :0] for name, heard in feed.items()}
        logits = self._step(feed, self._start)
        shares = np.exp(log_softmax(logits[list(self._languages.values())])).tolist()
        no_speech = float(np.exp(log_softmax(logits)[self._no_speech]))
        return Hearing(len(samples) / RATE, no_speech, dict(zip(self._languages, shares, strict=True)), feed)

    def decode(self, hearing: Hearing, language: str, temperature: float) -> Decoding:
        """Decodes the sound's phrases in one language. Each phrase lies between two time tokens."""
        feed, random = dict(hearing._feed), np.random.default_rng(round(100 * temperature))
        self._step(feed, self._languages[language])
        phrases: list[Phrase] = []
        words: list[int] = []
        scores: list[float] = []
        token, tick, is_open, period = self._transcribe, 0, False, 0
        for count in range(_MOST_TOKENS):
            logits = self._step(feed, token)
            logits[self._suppressed] = -np.inf
            if not count:
                logits[self._end] = logits[self._first_tick + _LATEST_FIRST_TICK + 1 :] = -np.inf
            allowed = self._allowed(
                logits, tick, round(hearing.seconds / _SECONDS_A_TICK), is_open, bool(words)
            )
            noise = temperature * random.gumbel(size=len(allowed)) if temperature else 0
            if (token := allowed[int((logits[allowed.start : allowed.stop] + noise).argmax())]) == self._end:
                break
            if token < self._end:
                words.append(token)
                scores.append(float(log_softmax(logits)[token]))
                if period := _period(words):
                    del words[-_LOOP:]
                    break
            else:
                start, tick = tick, token - self._first_tick
                if is_open:
                    phrases.append(self._phrase(start, tick, words))
                words, is_open = [], not is_open
        if is_open:
            phrases.append(self._phrase(tick, None, words))
        is_full = token != self._end and not period
        return Decoding(phrases, float(np.mean(scores)) if scores else -np.inf, is_full, bool(period))

    def _phrase(self, start: int, end: int | None, words: list[int]) -> Phrase:
        # A letter may take several tokens, so a phrase can end in half of one.
        text = self._tokenizer.decode(words).replace("\N{REPLACEMENT CHARACTER}", "").strip()
        return Phrase(start * _SECONDS_A_TICK, None if end is None else end * _SECONDS_A_TICK, text)

    def _allowed(self, logits: Floats, tick: int, last_tick: int, is_open: bool, has_words: bool) -> range:
        """Returns the tokens to choose from, so that times ascend, and words stay inside phrases."""
        first = self._first_tick + tick + is_open
        ticks = range(first, min(len(logits), max(first, self._first_tick + last_tick) + 1))
        others = range(0 if is_open else self._end, self._end + 1)
        if not ticks or (is_open and not has_words):
            return others
        # The probability that a time comes next is spread over many time tokens, so they are added up.
        any_tick = np.logaddexp.reduce(logits[ticks.start : ticks.stop])
        return ticks if any_tick > logits[others.start : others.stop].max() else others

    def _step(self, feed: dict[str, Any], token: int) -> Floats:
        """Runs the decoder on `token`, adds its keys and values to `feed`, and returns the next token's logits."""
        names = [output.name for output in self._decoder.get_outputs()]
        place = {"token": np.array([[token]]), "position": np.array([[feed["past_k0"].shape[2]]])}
        logits, *kept = self._decoder.run(names, feed | place)
        feed |= {name.replace("next", "past"): value for name, value in zip(names[1:], kept, strict=True)}
        return np.asarray(logits[0, -1])


def _period(words: list[int]) -> int:
    """Returns how many tokens repeat at the end, or 0 if the model is not in a loop."""
    return next((n for n in range(1, _LOOP) if words[-_LOOP:] == words[-_LOOP - n : -n]), 0)


def _write_graphs(graphs: Path, weights: Tensors, config: Config) -> None:
    from app.models.speech.whisper_graphs import write_decoder, write_encoder

    write_encoder(graphs / "encoder", weights, config)
    write_decoder(graphs / "decoder", weights, config)
