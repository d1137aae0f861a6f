"""Finds the folders that ship beside the code."""

from importlib.resources import files
from pathlib import Path


def bundled(package: str, folder: str) -> Path:
    """A wheel carries `folder` inside `package`; a checkout has it at the top."""
    home = Path(str(files(package)))
    return home / folder if (home / folder).is_dir() else home.parent / folder
