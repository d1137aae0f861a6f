"""Writes the CPU's graph of each tower from the checkpoint."""

from pathlib import Path

from app.embed.gemma import audio, mel, spec, text, vision
from app.embed.gemma.checkpoint import Checkpoint
from app.embed.gemma.fused import FusedGraph, PackedGraph


def _write_text(checkpoint: Checkpoint, path: Path, precision: str) -> None:
    g = PackedGraph(path, precision)
    rows = g.input("rows", [1, "tokens", spec.WIDTH])
    x = text.encode(g, checkpoint, rows, g.input("positions", [1, "tokens", 1]))
    g.save("outputs", text.project(g, checkpoint, x), [1, "tokens", spec.DIMENSIONS[-1]])


def _write_vision(checkpoint: Checkpoint, path: Path, precision: str) -> None:
    g = FusedGraph(path, precision)
    x = vision.encode(g, checkpoint, vision.embed_patches(g, checkpoint, "patches"), "patches")
    x = vision.soft_tokens(g, checkpoint, x)
    g.save("soft_tokens", x, [1, "tokens", spec.WIDTH])


def _write_audio(checkpoint: Checkpoint, path: Path, precision: str) -> None:
    g = FusedGraph(path, precision)
    frames, valid = g.input("mel", [1, "frames", mel.BINS]), g.input("valid", [1, "pairs"])
    allowed = g.input("allowed", ["blocks", mel.BLOCK, 2 * mel.BLOCK])
    g.save("soft_tokens", audio.encode(g, checkpoint, frames, valid, allowed), [1, "tokens", spec.WIDTH])


WRITERS = {"text": _write_text, "vision": _write_vision, "audio": _write_audio}
