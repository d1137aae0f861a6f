"""Inputs of every kind, with what float32 sentence-transformers gives for them."""

import base64
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from index.resources import bundled
from index.vectors import Floats

MIN_COSINE = 0.9995


@dataclass(frozen=True)
class Case:
    name: str
    task: str | None
    text: str | None
    image: tuple[bytes, ...]  # Media are whole files, as a client would send them.
    audio: tuple[bytes, ...]
    video: tuple[bytes, ...]
    image_tokens: int | None
    tokens: int
    vector: Floats


def load_cases() -> list[Case]:
    folder = bundled("app", "assets") / "reference"
    expected = json.loads((folder / "vectors.json").read_bytes())["vectors"]
    listed = json.loads((folder / "cases.json").read_bytes())
    return [_case(folder, described, expected[described["name"]]) for described in listed]


def _case(folder: Path, described: dict[str, Any], expected: dict[str, Any]) -> Case:
    def files(field: str) -> tuple[bytes, ...]:
        return tuple((folder / name).read_bytes() for name in described.get(field, ()))

    repeat = described.get("repeat", 1)
    return Case(
        name=described["name"],
        task=described.get("task"),
        text=described["text"] * repeat if "text" in described else None,
        image=files("image"),
        audio=tuple(_tiled(sound, repeat) if repeat > 1 else sound for sound in files("audio")),
        video=files("video"),
        image_tokens=described.get("image_tokens"),
        tokens=expected["tokens"],
        vector=np.frombuffer(base64.b64decode(expected["vector"]), "<f4"),
    )


def _tiled(sound: bytes, repeat: int) -> bytes:
    """Repeats a sound, and returns it as a float WAV, which keeps every sample exactly."""
    samples, rate = soundfile.read(io.BytesIO(sound), dtype="float32")
    file = io.BytesIO()
    soundfile.write(file, np.concatenate([samples] * repeat), rate, format="WAV", subtype="FLOAT")
    return file.getvalue()
