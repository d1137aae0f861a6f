"""Chooses the default bundle when the options name none."""

from contextlib import suppress
from pathlib import Path

from app.models.embedder.card.bundle import TOKEN_TABLE
from app.models.embedder.options import ModelOptions


def unnamed_assets(options: ModelOptions) -> Path | None:
    """Returns `assets` in the working folder, if it holds a bundle and the options allow a card."""
    wants_card = options.device == "auto" or options.device.startswith("axcl")
    if wants_card and not options.assets and not options.ray_address:
        with suppress(OSError):  # The working folder is gone, or is another user's.
            assets = Path.cwd() / "assets"
            return assets if (assets / TOKEN_TABLE).is_file() else None
    return None
