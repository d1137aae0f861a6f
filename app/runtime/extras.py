"""Explains how to install a missing extra. Large dependencies are optional extras, imported on first use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from index.errors import SetupError


@contextmanager
def needing_extra(extra: str, wanted: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{wanted} needs the extra `{extra}`, as {error.name} is missing. "
            f'In a clone of crossfind, run: {sys.executable} -m pip install ".[{extra}]"'
        ) from error
