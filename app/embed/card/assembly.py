"""Assembles the model's towers from a bundle's graphs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from app.embed.card import bundle as files
from app.embed.card.bundle import Bundle
from app.embed.card.towers import CardAudio, CardText, CardVision
from app.embed.devices.axcl import Card, CardRunner
from app.embed.embedder import Embedder
from app.embed.gemma import spec
from app.embed.gemma.checkpoint import TokenTable
from app.embed.gemma.embedder import Choice, GemmaEmbedder, Parts
from index.errors import SetupError

# One batch is prepared while the other has the card. Texts go one to a call, so small batches lose nothing.
_WORKERS, _BATCH_TOKENS = 2, 128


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
    return GemmaEmbedder(parts, bulk_workers=_WORKERS, batch_tokens=_BATCH_TOKENS)


def _text_graphs(card: Card, candidates: list[Path]) -> dict[int, CardRunner]:
    """Known by their tensors, since the published bundle's file names are not a contract."""
    graphs: dict[int, CardRunner] = {}
    for path in candidates:
        runner = card.load(path)  # One at a time: the driver crashes when the card's memory runs out.
        length = runner.inputs.get("valid", ((0,),))[0][-1]
        wanted = {"inputs_embeds": ((1, length, spec.WIDTH), "float32"), "valid": ((1, length), "float32")}
        gives_vector = runner.outputs.get("embedding") == ((1, spec.DIMENSIONS[-1]), "float32")
        if runner.inputs == wanted and gives_vector and length not in graphs:
            graphs[length] = runner
        else:
            card.unload(runner.path)
    if not graphs:
        raise SetupError(
            "No graph of the bundle takes inputs_embeds and valid, and gives embedding. Check --assets."
        )
    return graphs


def _with_media_towers(parts: Parts, card: Card, bundle: Bundle, manifest: files.Manifest) -> Parts:
    stages = [card.load(bundle.compiled(name)) for name in manifest.vision]
    audio = card.load(bundle.compiled(manifest.audio))
    try:
        size, frames = stages[0].inputs["pixels"][0][1], audio.inputs["mel"][0][1]
    except LookupError as error:
        raise SetupError(f"The bundle's graphs are mixed up (no {error}). Export it again.") from error
    table = bundle.folder / files.POSITION_TABLE
    try:
        positions = np.load(table)
    except (OSError, ValueError, EOFError) as error:
        raise SetupError(f"{table} is missing or damaged. Copy it again.") from error
    vision = CardVision(card.name, stages, size, positions)
    return replace(parts, vision=Choice(vision), audio=Choice(CardAudio(card.name, audio, frames)))
