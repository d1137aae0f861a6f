"""Assembles the model's towers from a bundle's graphs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from app.models.embedder.card import bundle as files
from app.models.embedder.card.bundle import Bundle
from app.models.embedder.card.towers import CardAudio, CardText, CardVision, TextGraph
from app.models.embedder.devices.axcl import Card, CardRunner
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import TokenTable
from app.models.embedder.gemma.embedder import Choice, GemmaEmbedder, Parts
from app.models.embedder.interface import Embedder
from index.errors import SetupError

_WORKERS = 2  # One batch is prepared while the other runs on the card.
# Packing several texts into a pass needs a large batch to choose from. With one text to a pass, small batches are as fast.
_PACKED_BATCH_TOKENS, _BATCH_TOKENS = 2048, 128


def card_parts(card: Card, bundle: Bundle, candidates: list[Path], *, text_only: bool) -> Parts:
    table = TokenTable(bundle.folder / files.TOKEN_TABLE)
    text = CardText(card.name, _text_graphs(card, candidates), table)
    parts = Parts(*bundle.identity, bundle.tokenizer, table, Choice(text), Choice(), Choice(), card.close)
    return (
        _with_media_towers(parts, card, bundle, bundle.manifest)
        if bundle.manifest and not text_only
        else parts
    )


def card_embedder(parts: Parts) -> Embedder:
    packs = any(isinstance(tower, CardText) and tower.packs for tower in parts.text.towers)
    return GemmaEmbedder(
        parts, bulk_workers=_WORKERS, batch_tokens=_PACKED_BATCH_TOKENS if packs else _BATCH_TOKENS
    )


def _text_graphs(card: Card, candidates: list[Path]) -> dict[int, TextGraph]:
    """Loads the text graphs, by length.

    They are recognised by their tensors, as the published bundle's file names may change.
    """
    graphs: dict[int, TextGraph] = {}
    for path in candidates:
        runner = card.load(path)  # One at a time: the driver crashes when the card's memory runs out.
        length, slots = _text_shape(runner)
        if length and length not in graphs:
            graphs[length] = TextGraph(runner, slots)
        else:
            card.unload(runner.path)
    if not graphs:
        raise SetupError(
            "No graph of the bundle takes inputs_embeds and valid, and gives embedding. Check --assets."
        )
    return graphs


def _text_shape(runner: CardRunner) -> tuple[int, int]:
    """Returns a text graph's length in tokens, and how many texts it takes in a pass. Returns (0, 0) for any other graph."""
    match runner.inputs:
        case {"members": ((1, slots, length), "float32")} if slots > 1:
            pass
        case {"valid": ((1, length), "float32")}:
            slots = 1
        case _:
            return 0, 0
    takes_rows = runner.inputs.get("inputs_embeds") == ((1, length, spec.WIDTH), "float32")
    gives_vectors = runner.outputs.get("embedding") == ((slots, spec.DIMENSIONS[-1]), "float32")
    return (length, slots) if takes_rows and gives_vectors and len(runner.inputs) == 2 else (0, 0)


def _with_media_towers(parts: Parts, card: Card, bundle: Bundle, manifest: files.Manifest) -> Parts:
    loaded = [[card.load(bundle.compiled(name)) for name in names] for names in manifest.vision_graphs]
    audio = card.load(bundle.compiled(manifest.audio))
    try:
        by_size = {stages[0].inputs["pixels"][0][1]: stages for stages in loaded}
        frames = audio.inputs["mel"][0][1]
    except LookupError as error:
        raise SetupError(f"The bundle's graphs are mixed up (no {error}). Export it again.") from error
    table = bundle.folder / files.POSITION_TABLE
    try:
        positions = np.load(table)
    except (OSError, ValueError, EOFError) as error:
        raise SetupError(f"{table} is missing or damaged. Copy it again.") from error
    vision = CardVision(card.name, by_size, positions)
    return replace(parts, vision=Choice(vision), audio=Choice(CardAudio(card.name, audio, frames)))
