"""Chooses and opens the embedder that the options ask for."""

import logging
import os
import re

from app.embed.devices.card_access import CardAbsent
from app.embed.embedder import Embedder
from app.embed.gemma.checkpoint import is_gemma, open_checkpoint
from app.embed.gemma.cpu_towers import cpu_parts
from app.embed.gemma.embedder import GemmaEmbedder
from app.embed.options import ModelOptions
from app.extras import needing_extra
from index.errors import SetupError

log = logging.getLogger(__name__)

_CPU_BATCH_TOKENS = 256


def load_embedder(options: ModelOptions) -> Embedder:
    card = re.fullmatch(r"axcl(?::(\d+))?", options.device)
    for_torch = re.fullmatch(r"(cuda|xpu|mps)(:\d+)?", options.device)
    if not card and not for_torch and options.device not in ("auto", "cpu"):
        raise SetupError(
            f"There is no device {options.device!r}. Use auto, cpu, axcl, axcl:N, cuda, xpu or mps."
        )
    if options.ray_address:
        return _on_ray(options)
    if options.replicas:
        raise SetupError("--replicas needs --ray-address.")
    if for_torch or options.runtime == "transformers" or not is_gemma(options.model):
        return _through_transformers(options)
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
    parts = cpu_parts(open_checkpoint(options.model), options, preload=True)
    log.info("Using the CPU, as %s", reason)
    return GemmaEmbedder(parts, bulk_workers=options.threads, batch_tokens=_CPU_BATCH_TOKENS)


def _through_transformers(options: ModelOptions) -> Embedder:
    if options.assets or options.device.startswith("axcl") or options.precision == "int8":
        raise SetupError("The card and int8 are only for EmbeddingGemma 2, without sentence-transformers.")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    with needing_extra("transformers", f"Running {options.model} through sentence-transformers"):
        from app.embed.transformers import TransformersEmbedder
    return TransformersEmbedder(options)


def _on_ray(options: ModelOptions) -> Embedder:
    # Ray reads these as it is imported.
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if options.ray_address == "local":
        os.environ.setdefault(
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"
        )  # On any system, this keeps it on loopback.
    with needing_extra("ray", "--ray-address"):
        from app.embed.cluster.front import ClusterEmbedder
    return ClusterEmbedder(load_embedder, options)
