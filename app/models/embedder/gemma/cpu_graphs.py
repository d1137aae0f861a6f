"""Writes the CPU's graph of each tower from the checkpoint."""

from pathlib import Path

import numpy as np

from app.models.embedder.gemma import audio, mel, rope, spec, text, vision
from app.models.embedder.gemma.balances import Balances
from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.graph import Graph
from app.models.embedder.gemma.kernel_graph import KernelGraph
from app.models.embedder.gemma.precision import Arithmetic
from app.models.embedder.kernels.library import Kernels


def _write_text(g: Graph, checkpoint: Checkpoint) -> None:
    rows = g.input("rows", [1, "tokens", spec.WIDTH])
    rotations = {
        name: g.input(name, [1, "tokens", table.shape[-1]])
        for name, table in rope.text_rotations(np.arange(1)).items()
    }
    x = text.encode(g, checkpoint, rows, rotations)
    g.save("outputs", text.project(g, checkpoint, x), [1, "tokens", spec.DIMENSIONS[-1]])


def _write_vision(g: Graph, checkpoint: Checkpoint) -> None:
    x = vision.encode(g, checkpoint, vision.embed_patches(g, checkpoint, "patches"), "patches")
    x = vision.soft_tokens(g, checkpoint, x)
    g.save("soft_tokens", x, [1, "tokens", spec.WIDTH])


def _write_audio(g: Graph, checkpoint: Checkpoint) -> None:
    frames, valid = g.input("mel", [1, "frames", mel.BINS]), g.input("valid", [1, "pairs"])
    allowed = g.input("allowed", ["blocks", mel.BLOCK, 2 * mel.BLOCK])
    g.save("soft_tokens", audio.encode(g, checkpoint, frames, valid, allowed), [1, "tokens", spec.WIDTH])


WRITERS = {"text": _write_text, "vision": _write_vision, "audio": _write_audio}


def write_graph(checkpoint: Checkpoint, tower: str, arithmetic: Arithmetic, path: Path) -> None:
    g: Graph
    if arithmetic.kernels:
        g = KernelGraph(path, Kernels(arithmetic.kernels), Balances(tower))
    else:
        # Imported here, so that the kernels do not need to import onnx.
        from app.models.embedder.gemma.fused import FusedGraph, PackedGraph

        g = (PackedGraph if tower == "text" else FusedGraph)(path, arithmetic.precision)
    WRITERS[tower](g, checkpoint)
