"""Opens a bundle on the card, with the CPU for what the card cannot take."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from app.models.embedder.card.assembly import card_embedder, card_parts
from app.models.embedder.card.bundle import Bundle
from app.models.embedder.card.host_script import HostScriptEmbedder
from app.models.embedder.card.supervision import SupervisedEmbedder
from app.models.embedder.devices.axcl import Card
from app.models.embedder.devices.card_access import CardAbsent, CardTaken
from app.models.embedder.download_progress import NotDownloaded
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import Checkpoint, find_files
from app.models.embedder.gemma.cpu_towers import cpu_parts
from app.models.embedder.gemma.embedder import Choice, Parts
from app.models.embedder.interface import Embedder
from app.models.embedder.options import ModelOptions
from index.errors import SetupError

log = logging.getLogger(__name__)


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
