"""Opens a bundle on the card, and assembles the towers from its graphs. The CPU takes what the card cannot."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from app.models.embedder.card import bundle as files
from app.models.embedder.card.bundle import Bundle
from app.models.embedder.card.host_script import HostScriptEmbedder
from app.models.embedder.card.supervision import SupervisedEmbedder
from app.models.embedder.card.towers import CardAudio, CardText, CardVision, TextGraph
from app.models.embedder.devices.axcl import Card, CardRunner
from app.models.embedder.devices.card_access import CardAbsent, CardTaken
from app.models.embedder.download_progress import NotDownloaded
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import Checkpoint, TokenTable, find_files
from app.models.embedder.gemma.cpu_towers import cpu_parts
from app.models.embedder.gemma.embedder import Choice, GemmaEmbedder, Parts
from app.models.embedder.interface import Embedder
from app.models.embedder.options import ModelOptions
from index.errors import SetupError

log = logging.getLogger(__name__)

_WORKERS = 2  # One batch is prepared while the other runs on the card.
# Packing several texts into a pass needs a large batch to choose from. With one text to a pass, small batches are as fast.
_PACKED_BATCH_TOKENS, _BATCH_TOKENS = 2048, 128


def open_card(bundle: Bundle, index: int | None, options: ModelOptions) -> Embedder:
    script = None if options.bundle_script == "never" else bundle.host_script

    def start(load: Callable[[], Embedder]) -> Embedder:
        open_once = partial(SupervisedEmbedder, load, bundle.tokenizer) if options.card_process else load
        with suppress(NotDownloaded):
            return open_once()
        try:
            find_files(options.model, download=True)
        except SetupError as error:
            raise SetupError(f"{error.message} With --text-only, this bundle needs no download.") from None
        return open_once()

    if script and index and options.bundle_script == "always":
        raise SetupError(f"{script} can use only card 0, not card {index}. Leave out --bundle-script always.")
    if not script or index:
        return start(partial(_through_graphs, bundle, index, options))
    if options.text_only and options.bundle_script == "auto":
        try:
            return start(partial(_through_graphs, bundle, index, options))
        except (CardAbsent, CardTaken):
            raise
        except SetupError as error:
            log.warning("%s Trying the bundle's script, which --bundle-script never forbids.", error.message)
    return start(partial(_through_script, bundle, options))


def _through_script(bundle: Bundle, options: ModelOptions) -> Embedder:
    log.info("Embedding through %s, the bundle's own code", bundle.host_script)
    return HostScriptEmbedder(bundle, _cpu(bundle, options, needed=False), text_only=options.text_only)


def _through_graphs(bundle: Bundle, index: int | None, options: ModelOptions) -> Embedder:
    candidates = bundle.text_candidates()
    card = Card(index)
    try:
        parts = card_parts(card, bundle, candidates, text_only=options.text_only)
        if cpu := _cpu(bundle, options, needed=not bundle.manifest and not options.text_only):
            towers: dict[str, Any] = {
                name: Choice(*getattr(parts, name).towers, *getattr(cpu, name).towers)
                for name in ("text", "vision", "audio")
            }
            parts = replace(parts, **towers)
        return card_embedder(parts)
    except BaseException:
        card.close()
        raise


def _cpu(bundle: Bundle, options: ModelOptions, *, needed: bool) -> Parts | None:
    """Returns the bundle's model on the CPU, or None.

    If it is `needed` and not in the cache, NotDownloaded asks for a download.
    """
    folder = find_files(options.model, download=False)
    if folder is None and needed:
        raise NotDownloaded(
            f"The bundle needs {options.model}, which is not in the cache. Restart crossfind."
        )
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
