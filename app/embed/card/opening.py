"""Assembles the model from a bundle's graphs, with the CPU for what the card cannot take."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.embed.card import bundle as files
from app.embed.card.bundle import Bundle
from app.embed.card.host_script import HostScriptEmbedder
from app.embed.card.towers import CardAudio, CardText, CardVision
from app.embed.devices.axcl import Card, CardRunner
from app.embed.embedder import Embedder
from app.embed.gemma import spec
from app.embed.gemma.checkpoint import Checkpoint, TokenTable, find_files
from app.embed.gemma.cpu_towers import cpu_parts
from app.embed.gemma.embedder import Choice, GemmaEmbedder, Parts
from app.embed.gemma.tokenizer_cache import compact_tokenizer
from app.embed.options import ModelOptions
from index.errors import SetupError

log = logging.getLogger(__name__)

# One batch is prepared while the other has the card. Texts go one to a call, so small batches lose nothing.
_WORKERS, _BATCH_TOKENS = 2, 128


def open_card(bundle: Bundle, index: int | None, options: ModelOptions) -> Embedder:
    bundle = replace(bundle, tokenizer=compact_tokenizer(options.cache, bundle.tokenizer))
    # The script has no way to choose a card.
    if bundle.host_script and not options.text_only and not index:
        log.info(
            "Embedding through %s, which alone knows the bundle's vision and audio graphs", bundle.host_script
        )
        return HostScriptEmbedder(bundle, _cpu(bundle, options, needed=False))
    candidates = bundle.text_candidates()
    card = Card(index)
    try:
        table = TokenTable(bundle.folder / files.TOKEN_TABLE)
        text = CardText(card.name, _text_graphs(card, candidates), table)
        parts = Parts(*bundle.identity, bundle.tokenizer, table, Choice(text), Choice(), Choice(), card.close)
        if bundle.manifest and not options.text_only:
            parts = _with_media_towers(parts, card, bundle, bundle.manifest)
        if cpu := _cpu(bundle, options, needed=not bundle.manifest and not options.text_only):
            towers: dict[str, Any] = {
                name: Choice(*getattr(parts, name).towers, *getattr(cpu, name).towers)
                for name in ("text", "vision", "audio")
            }
            parts = replace(parts, **towers)
        return GemmaEmbedder(parts, bulk_workers=_WORKERS, batch_tokens=_BATCH_TOKENS)
    except BaseException:
        card.close()
        raise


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


def _cpu(bundle: Bundle, options: ModelOptions, *, needed: bool) -> Parts | None:
    """The same model on the CPU. Its weights are downloaded only if a tower has nowhere else to run."""
    try:
        folder = find_files(options.model, download=needed)
    except SetupError as error:
        raise SetupError(f"{error.message} With --text-only, this bundle needs no download.") from error
    if folder is None:
        return None
    checkpoint, (name, revision, _) = Checkpoint(folder, options.model), bundle.identity
    if checkpoint.revision == revision:
        return cpu_parts(checkpoint, options)
    if needed or options.model != spec.MODEL:
        raise SetupError(
            f"The bundle was compiled from {name}, not from {options.model}. Change --model or --assets."
        )
    return None
