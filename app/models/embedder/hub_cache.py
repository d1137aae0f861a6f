"""Looks into Hugging Face's cache, without the network."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from app.models.embedder.hub_secrets import check_endpoint


def model_folder(model: str) -> Path:
    """Returns a model's folder, by the cache's documented layout.

    The hub's own look-up imports its HTTP client, which is slow.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}")


def cached_file(model: str, name: str, revision: str | None) -> Path | None:
    check_endpoint()
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # `model` is not a valid hub id, which the download then reports.
        if isinstance(path := try_to_load_from_cache(model, name, revision=revision), str):
            return Path(path)
    return None


def cached_folder(model: str, names: Sequence[str], revision: str | None) -> Path | None:
    """The folder that holds all of these files. `model` may be a folder itself."""
    if Path(model).is_dir():
        return Path(model)
    if revision:
        folder = model_folder(model) / "snapshots" / revision
        return folder if all((folder / name).is_file() for name in names) else None
    paths = [cached_file(model, name, None) for name in names]
    return paths[0].parent if paths[0] and all(paths) else None


def stored_bytes(paths: Iterable[Path]) -> int:
    """Adds up the files' sizes, and skips any file that a download renames meanwhile."""
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
