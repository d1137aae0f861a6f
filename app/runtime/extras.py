"""Optional packages: explains how to install a missing extra, and keeps libraries from loading ones that are not used."""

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


@contextmanager
def hidden_modules(*names: str) -> Iterator[None]:
    """Makes these packages look uninstalled, so that a library imported meanwhile leaves out its optional use of them."""
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail.
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
