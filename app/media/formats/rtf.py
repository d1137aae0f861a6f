"""Word processors' files."""

from app.media.formats.office import READER

__all__ = ["READER"]
