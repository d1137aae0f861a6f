"""Finds a Whisper model's files and runs it: a spectrogram in, and phrases with their times out, by greedy decoding."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from app.models.embedder.options import SPEECH_REVISIONS
from app.models.embedder.safetensors import Tensors
from app.models.embedder.side_models import Config, SideModel, open_session
from index.vectors import Floats

RATE, SECONDS = 16_000, 30

_FRAME, _HOP = 400, 160
_SECONDS_A_TICK = 0.02  # Each time token is one tick later than the last.
_MOST_TOKENS = 224
_LOOP = 24  # This many repeated tokens mean that the model is stuck in a loop.

WHISPER = SideModel(
    "speech",
    ["whisper"],
    SPEECH_REVISIONS,
    Path(__file__).with_name("whisper_graphs.py"),
    "Speech is not transcribed",
    ["generation_config.json"],
)


class Phrase(NamedTuple):
    start_s: float
    end_s: float | None  # None if the sound ends in the middle of it.
    text: str
    log_probability: float  # The mean over its tokens.


@dataclass
class Hearing:
    """The result of encoding a window of sound, before any words are decoded."""

    no_speech: float
    languages: dict[str, float]  # Probabilities.
    _feed: dict[str, Any]


def _mel_filters(bands: int) -> Floats:
    """Returns mel filters on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    hertz = np.fft.rfftfreq(_FRAME, 1 / RATE)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)).clip(0)
    return np.asarray(triangles * 2 / (high - low), np.float32)


def power_spectra(samples: Floats) -> Floats:
    """Returns a power spectrum for every 10 ms, as [frames, frequencies]."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _FRAME // 2, "reflect"), _FRAME)
    window = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
    return np.asarray(np.abs(np.fft.rfft(frames[:-1:_HOP] * window)) ** 2, np.float32)


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


class Whisper:
    def __init__(self, folder: Path, graphs: Path, threads: int) -> None:
        self._encoder, self._decoder = (
            open_session(graphs / name, threads) for name in ("encoder", "decoder")
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        config = json.loads((folder / "generation_config.json").read_bytes())
        self._languages = {name.strip("<|>"): token for name, token in config["lang_to_id"].items()}
        self._start, self._end = config["decoder_start_token_id"], config["eos_token_id"]
        self._transcribe = config["task_to_id"]["transcribe"]
        self._no_speech = config["no_timestamps_token_id"] - 1
        self._first_tick = config["no_timestamps_token_id"] + 1
        bands = self._encoder.get_inputs()[0].shape[1]
        self._filters = _mel_filters(bands)

    def hear(self, samples: Floats) -> Hearing:
        """Encodes up to 30 s of sound, and estimates its language and whether anybody speaks."""
        power = power_spectra(np.pad(samples, (0, SECONDS * RATE - len(samples))))
        mel = np.log10(np.maximum(self._filters @ power.T, 1e-10))
        features = (np.maximum(mel, mel.max() - 8) + 4) / 4
        names = [output.name for output in self._encoder.get_outputs()]
        feed = dict(zip(names, self._encoder.run(names, {"mel": features[None]}), strict=True))
        feed |= {name.replace("heard", "past"): heard[:, :, :0] for name, heard in feed.items()}
        logits = self._step(feed, self._start)
        shares = np.exp(_log_softmax(logits[list(self._languages.values())])).tolist()
        no_speech = float(np.exp(_log_softmax(logits)[self._no_speech]))
        return Hearing(no_speech, dict(zip(self._languages, shares, strict=True)), feed)

    def phrases(self, hearing: Hearing, language: str, seconds: float) -> list[Phrase]:
        """Decodes the sound's phrases in one language. Each phrase lies between two time tokens."""
        feed = dict(hearing._feed)
        self._step(feed, self._languages[language])
        phrases: list[Phrase] = []
        words: list[int] = []
        scores: list[float] = []
        token, tick, is_open = self._transcribe, 0, False
        for _ in range(_MOST_TOKENS):
            logits = self._step(feed, token)
            token = self._choose(logits, tick, round(seconds / _SECONDS_A_TICK), is_open, bool(words))
            if token < self._end:
                words.append(token)
                scores.append(float(_log_softmax(logits)[token]))
                if _is_looping(words):
                    scores = [-np.inf]
                    break
            elif token == self._end:
                break
            else:
                start, tick = tick, token - self._first_tick
                if is_open:
                    phrases.append(self._phrase(start, tick, words, scores))
                words, scores, is_open = [], [], not is_open
        # A phrase that is still open, even with no words yet, has been cut off by the end of the sound.
        return [*phrases, self._phrase(tick, None, words, scores)] if is_open else phrases

    def _phrase(self, start: int, end: int | None, words: list[int], scores: list[float]) -> Phrase:
        end_s = None if end is None else end * _SECONDS_A_TICK
        text = self._tokenizer.decode(words).strip()
        return Phrase(start * _SECONDS_A_TICK, end_s, text, sum(scores) / max(1, len(scores)))

    def _choose(self, logits: Floats, tick: int, last_tick: int, is_open: bool, has_words: bool) -> int:
        """The likeliest token that keeps times ascending, and words inside phrases."""
        first_tick = self._first_tick + tick + is_open
        ticks = logits[first_tick : max(first_tick, self._first_tick + last_tick) + 1]
        if not len(ticks):
            return int(self._end)
        # The probability that a time comes next is spread over many time tokens, so they are added up.
        any_tick = np.logaddexp.reduce(ticks) if has_words or not is_open else -np.inf
        other = int(logits[: self._end + 1].argmax()) if is_open else self._end
        return int(first_tick + ticks.argmax() if any_tick > logits[other] else other)

    def _step(self, feed: dict[str, Any], token: int) -> Floats:
        """Runs the decoder on `token`, adds its keys and values to `feed`, and returns the next token's logits."""
        names = [output.name for output in self._decoder.get_outputs()]
        place = {"token": np.array([[token]]), "position": np.array([[feed["past_k0"].shape[2]]])}
        logits, *kept = self._decoder.run(names, feed | place)
        feed |= {name.replace("next", "past"): value for name, value in zip(names[1:], kept, strict=True)}
        return np.asarray(logits[0, -1])


def _is_looping(words: list[int]) -> bool:
    return any(
        len(words) >= _LOOP + period and words[-_LOOP:] == words[-_LOOP - period : -period]
        for period in range(1, _LOOP)
    )


def folders(model: str, cache: Path) -> tuple[Path, Path]:
    """Returns the folder of the model's files, and the folder of its graphs."""
    folder = WHISPER.folder(model)
    return folder, WHISPER.graphs(folder, cache, _write_graphs)


def _write_graphs(graphs: Path, weights: Tensors, config: Config) -> None:
    from app.models.speech.whisper_graphs import write_decoder, write_encoder

    write_encoder(graphs / "encoder", weights, config)
    write_decoder(graphs / "decoder", weights, config)
