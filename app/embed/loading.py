"""Chooses and opens the embedder that the options ask for."""

import logging
import re

from app.embed.devices.card_access import CardAbsent
from app.embed.embedder import Embedder
from app.embed.gemma.checkpoint import open_checkpoint
from app.embed.gemma.cpu_towers import cpu_parts
from app.embed.gemma.embedder import GemmaEmbedder
from app.embed.options import ModelOptions
from index.errors import SetupError

log = logging.getLogger(__name__)

_CPU_BATCH_TOKENS = 256


def load_embedder(options: ModelOptions) -> Embedder:
    card = re.fullmatch(r"axcl(?::(\d+))?", options.device)
    if not card and options.device not in ("auto", "cpu"):
        raise SetupError(f"There is no device {options.device!r}. Use auto, cpu, axcl or axcl:N.")
    if card and not options.assets:
        raise SetupError("The card needs a compiled bundle. Give its folder with --assets.")
    reason = "--device says so" if options.device == "cpu" else "no card bundle was given with --assets"
    if options.assets and options.device != "cpu":
        from app.embed.card.bundle import find_bundle
        from app.embed.card.opening import open_card

        try:
            embedder = open_card(
                find_bundle(options.assets), int(card[1]) if card and card[1] else None, options
            )
        except CardAbsent as absence:
            if card:
                raise
            reason = f"the card cannot be used. {absence.message}"
        else:
            log.info(
                "Using the card, as %s", "--device says so" if card else "a bundle and a card are both here"
            )
            return embedder
    log.info("Using the CPU, as %s", reason)
    parts = cpu_parts(open_checkpoint(options.model), options)
    return GemmaEmbedder(parts, bulk_workers=options.threads, batch_tokens=_CPU_BATCH_TOKENS)
