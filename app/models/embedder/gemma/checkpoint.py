"""Finds or downloads the model's files, and reads tensors from them."""

import json
import math
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from app.models.embedder.download_progress import follow
from app.models.embedder.gemma import spec
from app.models.embedder.hub_cache import cached_folder
from app.models.embedder.hub_secrets import cause_of, check_endpoint
from app.models.embedder.safetensors import Tensors, widened
from index.errors import SetupError
from index.vectors import Floats, Ints

_FILES = ("config.json", "config_sentence_transformers.json", "tokenizer.json", "model.safetensors")
_PINNED_FINGERPRINT = "790de22bfa09330496871c8cdb68a0271a9d5f08"


def find_files(model: str, *, download: bool, names: Sequence[str] = _FILES) -> Path | None:
    """The folder that holds `model`. The network is used only for files that are not cached."""
    revision = spec.REVISION if model == spec.MODEL else None
    if (folder := cached_folder(model, names, revision)) or not download:
        return folder
    check_endpoint()
    from app.models.embedder.gemma.download import download_files

    try:
        follow(download_files(model, "embedding", names, revision))
    except Exception as error:
        raise SetupError(
            f"Cannot download {model} ({cause_of(error)}). "
            "Check the name and the network, or give --model a folder."
        ) from None
    return cached_folder(model, names, revision)


def is_gemma(model: str) -> bool:
    """Whether `model` is EmbeddingGemma 2.

    A folder with no model at all counts, so that the error lists the files that it lacks.
    """
    if model == spec.MODEL:
        return True
    if Path(model).is_dir() and not any(Path(model).glob("*.json")):
        return True
    try:
        folder = find_files(model, download=True, names=["config.json"]) or Path()
        return bool(json.loads((folder / "config.json").read_bytes())["model_type"] == spec.MODEL_TYPE)
    except (SetupError, OSError, ValueError, KeyError):
        return False


class TokenTable:
    """The token embeddings, left on disk."""

    def __init__(self, path: Path, offset: int = 0, stored_type: str = "<u2") -> None:
        self.stored = np.memmap(path, stored_type, "r", offset, (spec.VOCABULARY, spec.WIDTH))

    def rows(self, ids: Ints) -> Floats:
        rows = widened(self.stored[ids]) * np.float32(math.sqrt(spec.WIDTH))
        # Reading a row also maps the pages around it, so the whole table would soon count as this process's memory. This
        # releases the pages, which stay in the system's cache.
        cast(mmap.mmap, self.stored.base).madvise(mmap.MADV_DONTNEED)
        return rows


class Checkpoint:
    def __init__(self, folder: Path, name: str = spec.MODEL) -> None:
        if missing := [file for file in _FILES if not (folder / file).is_file()]:
            raise SetupError(
                f"{folder} lacks {', '.join(missing)}. Give --model a complete copy of the model."
            )
        self.folder = folder
        try:
            self._check_config()
            self.prompts: dict[str, str] = json.loads((folder / _FILES[1]).read_bytes())["prompts"]
            self._tensors = Tensors(folder / "model.safetensors")
        except (ValueError, KeyError) as error:
            raise SetupError(f"The model in {folder} is damaged ({error}). Download it again.") from error
        self.fingerprint = self._tensors.fingerprint()
        # A copy of the pinned weights is the same model, wherever it lies.
        pinned = self.fingerprint == _PINNED_FINGERPRINT
        self.name = spec.MODEL if pinned else Path(name).resolve().name if Path(name).is_dir() else name
        self.revision = spec.REVISION if pinned else self.fingerprint

    def __getitem__(self, name: str) -> Floats:
        return self._tensors[name]

    def token_table(self) -> TokenTable:
        return TokenTable(self._tensors.path, *self._tensors.place("language_model.embed_tokens.weight"))

    def position_table(self, extent: int) -> Floats:
        """[2, extent, width]: what is added to a patch for its column, and for its row."""
        return self["vision_tower.patch_embedder.position_embedding_table"][:, :extent].copy()

    def _check_config(self) -> None:
        config = json.loads((self.folder / "config.json").read_bytes())
        for tower, assumed in spec.ASSUMED_CONFIG.items():
            for key, value in assumed.items():
                if (found := (config.get(tower) or {}).get(key)) != value:
                    raise SetupError(
                        f"The model in {self.folder} is not EmbeddingGemma 2: "
                        f"{tower}.{key} is {found!r}, not {value!r}."
                    )


def open_checkpoint(model: str) -> Checkpoint:
    folder = find_files(model, download=True)
    assert folder
    return Checkpoint(folder, model)
