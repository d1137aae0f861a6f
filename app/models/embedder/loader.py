"""Chooses and opens the embedder that the options ask for."""

import logging
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from app.models.embedder.card.bundle import find_bundle, unnamed_assets
from app.models.embedder.devices.card_access import CardAbsent
from app.models.embedder.gemma.checkpoint import is_gemma, open_checkpoint
from app.models.embedder.gemma.cpu_towers import cpu_parts
from app.models.embedder.gemma.embedder import GemmaEmbedder
from app.models.embedder.hub_cache import model_folder
from app.models.embedder.hub_secrets import check_endpoint
from app.models.embedder.interface import Embedder
from app.models.embedder.options import ModelOptions
from app.runtime.extras import needing_extra
from index.errors import DeviceFault, SetupError

log = logging.getLogger(__name__)

_CPU_BATCH_TOKENS = 256
_CARD = r"axcl(?::(\d+))?"
_FOR_TORCH = r"(?:cuda|xpu|mps)(?::\d+)?"


def card_index(options: ModelOptions) -> int | None:
    card = re.fullmatch(_CARD, options.device)
    return int(card[1]) if card and card[1] else None


def check_device(options: ModelOptions) -> None:
    if not re.fullmatch(f"auto|cpu|{_CARD}|{_FOR_TORCH}", options.device):
        raise SetupError(
            f"There is no device {options.device!r}. Use auto, cpu, axcl, axcl:N, cuda, xpu or mps."
        )


def download_embedder(options: ModelOptions) -> Path | None:
    """Fetches what `load_embedder` will need, and opens no device. Returns the files' folder, if any are needed."""
    check_device(options)
    if _needs_transformers(options):
        # Only sentence-transformers knows which files and remote code a model takes, so it loads the model.
        on_cpu = options if re.fullmatch(_CARD, options.device) else replace(options, device="cpu")
        _through_transformers(on_cpu).close()
        return Path(options.model) if Path(options.model).is_dir() else model_folder(options.model)
    if assets := options.assets or unnamed_assets(options):
        find_bundle(assets)
        # In any other case the weights are needed: the CPU may have to take pictures, video or long inputs, or replace the
        # card.
        if options.text_only and re.fullmatch(_CARD, options.device):
            return None
    return open_checkpoint(options.model).folder


def _needs_transformers(options: ModelOptions) -> bool:
    for_torch = re.fullmatch(_FOR_TORCH, options.device)
    return bool(for_torch) or options.runtime == "transformers" or not is_gemma(options.model)


def load_embedder(options: ModelOptions) -> Embedder:
    check_device(options)
    card = re.fullmatch(_CARD, options.device)
    if options.ray_address:
        return _on_ray(options)
    if options.replicas:
        raise SetupError("--replicas needs --ray-address.")
    if _needs_transformers(options):
        return _through_transformers(options)
    assets = options.assets or unnamed_assets(options)
    if card and not assets:
        raise SetupError("The card needs a compiled bundle. Give its folder with --assets.")
    reason = "--device says so" if options.device == "cpu" else "no card bundle was given with --assets"
    if assets and options.device != "cpu":
        try:
            embedder = _on_card(assets, options)
        except (SetupError, DeviceFault) as error:
            # If the bundle was only found in the working folder, its failure falls back to the CPU and does not stop the
            # server.
            if card or (options.assets and not isinstance(error, CardAbsent)):
                raise
            reason = f"the card cannot be used. {error.message}"
        else:
            log.info(
                "Using the card, as %s", "--device says so" if card else "a bundle and a card are both here"
            )
            return embedder
    parts = cpu_parts(open_checkpoint(options.model), options)
    log.info("Using the CPU, as %s", reason)
    return GemmaEmbedder(parts, bulk_workers=options.threads, batch_tokens=_CPU_BATCH_TOKENS)


def _on_card(assets: Path, options: ModelOptions) -> Embedder:
    from app.models.embedder.card.card_loader import open_card

    bundle = find_bundle(assets)
    if not options.assets:
        log.info("Found a card bundle in %s", assets)
        if bundle.host_script:
            log.warning(
                "%s is not executed, as nobody named its folder, so the card takes only text. "
                "To run pictures and sound on the card through it, add: --assets %s",
                bundle.host_script,
                shlex.quote(str(bundle.host_script.parent)),
            )
        bundle = replace(bundle, host_script=None)
    return open_card(bundle, card_index(options), options)


def _through_transformers(options: ModelOptions) -> Embedder:
    if options.assets or options.device.startswith("axcl") or options.precision == "int8":
        raise SetupError(
            "The card and int8 are only for EmbeddingGemma 2, without sentence-transformers. Leave out the card's flags and --precision int8, or use the default --model and --runtime."
        )
    check_endpoint()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    with needing_extra("transformers", f"Running {options.model} through sentence-transformers"):
        from app.models.embedder.transformers import TransformersEmbedder
    return TransformersEmbedder(options)


def _on_ray(options: ModelOptions) -> Embedder:
    # Ray reads these variables when it is imported.
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if options.ray_address == "local":
        os.environ.setdefault(
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"
        )  # On any system, this keeps Ray on the loopback address.
    with needing_extra("ray", "--ray-address"):
        from app.models.embedder.cluster.front import ClusterEmbedder
    return ClusterEmbedder(load_embedder, options)
