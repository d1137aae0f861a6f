"""Writes the CPU's graph of each tower from the checkpoint."""

from pathlib import Path

import numpy as np

from app.embed.gemma import audio, mel, patches, spec, text, vision
from app.embed.gemma.checkpoint import Checkpoint
from app.embed.gemma.fused import FusedGraph, PackedGraph
from app.embed.inputs import IMAGE_BUDGETS


def _write_text(checkpoint: Checkpoint, path: Path) -> None:
    g = PackedGraph(path)
    rows = g.input("rows", [1, "tokens", spec.WIDTH])
    x = text.encode(g, checkpoint, rows, g.input("positions", [1, "tokens", 1]))
    g.save("outputs", text.project(g, checkpoint, x), [1, "tokens", spec.DIMENSIONS[-1]])


def _write_vision(checkpoint: Checkpoint, path: Path) -> None:
    g = FusedGraph(path)
    columns, rows = (g.input(name, ["patches"], np.int32) for name in ("columns", "rows"))
    grid = vision.Grid(columns, rows, extent=max(IMAGE_BUDGETS) * patches.POOL)
    x = vision.embed_patches(g, checkpoint, g.input("pixels", [1, "patches", patches.PATCH_VALUES]), grid)
    x = vision.soft_tokens(g, checkpoint, vision.encode(g, checkpoint, x, grid))
    g.save("soft_tokens", x, [1, "tokens", spec.WIDTH])


def _write_audio(checkpoint: Checkpoint, path: Path) -> None:
    g = FusedGraph(path)
    frames, valid = g.input("mel", [1, "frames", mel.BINS]), g.input("valid", [1, "pairs"])
    allowed = g.input("allowed", ["blocks", mel.BLOCK, 2 * mel.BLOCK])
    g.save("soft_tokens", audio.encode(g, checkpoint, frames, valid, allowed), [1, "tokens", spec.WIDTH])


WRITERS = {"text": _write_text, "vision": _write_vision, "audio": _write_audio}
