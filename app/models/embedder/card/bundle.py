"""Finds the files of a card bundle: either crossfind's own, which has a manifest, or the published one."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from app.models.embedder.gemma import spec
from app.models.embedder.options import ModelOptions
from index.errors import SetupError

MANIFEST = "manifest.json"
TOKEN_TABLE = "embed_tokens.bf16.bin"
POSITION_TABLE = "vision_positions.npy"
TOKENIZER = "tokenizer.json"
_HOST_SCRIPT = "eg2_host.py"
FORMAT_VERSION = 2  # In version 1, a text graph takes one text, and there is no small vision graph.


class Manifest(msgspec.Struct):
    crossfind_bundle: int
    model: str
    revision: str
    prompts: dict[str, str]
    text: list[str]  # Graph names, without the file suffix.
    vision: list[str]  # Stages, in order.
    audio: str
    small_vision: list[str] = []  # The stages of the same tower, for fewer patches.

    @property
    def vision_graphs(self) -> list[list[str]]:
        return [stages for stages in (self.small_vision, self.vision) if stages]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    tokenizer: Path
    manifest: Manifest | None  # None for the published bundle.
    host_script: Path | None

    @property
    def identity(self) -> tuple[str, str, dict[str, str]]:
        if self.manifest:
            return self.manifest.model, self.manifest.revision, self.manifest.prompts
        return spec.MODEL, spec.REVISION, spec.PROMPTS

    def compiled(self, name: str) -> Path:
        path = self.folder / f"{name}.axmodel"
        if not path.is_file():
            raise SetupError(
                f"The bundle lacks {path}. Compile it with the bundle's build.sh, under Pulsar2."
            )
        return path

    def text_candidates(self) -> list[Path]:
        if self.manifest:
            return [self.compiled(name) for name in self.manifest.text]
        if found := sorted(self.folder.rglob("*.axmodel")):
            return found
        raise SetupError(
            f"{self.folder} has no .axmodel file. Download the whole bundle, with Git LFS if you use git."
        )


def _first(name: str, *folders: Path) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def find_bundle(assets: Path) -> Bundle:
    """`assets` may be the bundle's top folder, or the `assets` folder inside it."""
    assets = assets.expanduser().absolute()
    table = _first(TOKEN_TABLE, assets, assets / "assets")
    if table is None:
        raise SetupError(
            f"{assets} has no {TOKEN_TABLE}. Give --assets a bundle, downloaded or from export-axcl."
        )
    if (size := table.stat().st_size) != spec.VOCABULARY * spec.WIDTH * 2:
        raise SetupError(f"{table} is cut off, at {size:,} bytes. Download or copy it again.")
    folder = table.parent
    tokenizer = _first(TOKENIZER, folder, folder.parent)
    if tokenizer is None:
        raise SetupError(f"The bundle lacks {folder / TOKENIZER}. Download or copy it again.")
    manifest = _manifest(folder / MANIFEST)
    return Bundle(
        folder, tokenizer, manifest, None if manifest else _first(_HOST_SCRIPT, folder, folder.parent)
    )


def _manifest(path: Path) -> Manifest | None:
    if not path.is_file() or b'"crossfind_bundle"' not in path.read_bytes():
        return None
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
    except msgspec.DecodeError as error:
        raise SetupError(f"{path} is damaged ({error}). Export the bundle again.") from error
    if manifest.crossfind_bundle > FORMAT_VERSION:
        raise SetupError(f"{path} is from a newer crossfind. Upgrade crossfind, or export the bundle again.")
    return manifest


def unnamed_assets(options: ModelOptions) -> Path | None:
    """Returns `assets` in the working folder, if it holds a bundle and the options allow a card."""
    wants_card = options.device == "auto" or options.device.startswith("axcl")
    if wants_card and not options.assets and not options.ray_address:
        with suppress(OSError):  # The working folder is gone, or is another user's.
            assets = Path.cwd() / "assets"
            return assets if (assets / TOKEN_TABLE).is_file() else None
    return None
