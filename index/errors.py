"""Failures that a user can act on. Each message gives the cause and, where there is one, the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class CrossfindError(Exception):
    code = "internal_error"

    def __init__(self, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code


class InvalidInput(CrossfindError):
    code = "invalid_input"


class TooLong(InvalidInput):
    code = "context_length_exceeded"


class TooLarge(InvalidInput):
    code = "too_large"


class Unsupported(InvalidInput):
    """A file in a format that crossfind cannot read."""


class NotAllowed(CrossfindError):
    code = "forbidden"


class FolderUnavailable(CrossfindError):
    code = "folder_unavailable"


class NotFound(CrossfindError):
    code = "not_found"


class Conflict(CrossfindError):
    code = "conflict"


class Changed(CrossfindError):
    code = "precondition_failed"


class Busy(CrossfindError):
    code = "too_many_requests"


class NotReady(CrossfindError):
    code = "model_loading"


class DeviceFault(CrossfindError):
    code = "device_fault"


class DiskFull(CrossfindError):
    code = "disk_full"


class SetupError(CrossfindError):
    code = "setup_error"


class Stale(Exception):
    """The data that a write was prepared from has changed since. The caller should prepare the write again."""


class located:
    """Prefixes `where` to the `param` of any error raised inside.

    It is a class and not a generator for speed, because an add enters several of these for each item.
    """

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._where and isinstance(error, CrossfindError):
            inner = error.param or ""
            error.param = self._where + (f".{inner}" if inner and inner[0] != "[" else inner)


@contextmanager
def naming(name: str | None) -> Iterator[None]:
    """Put the name of a file or row in front of the message of any bad input found inside."""
    try:
        yield
    except InvalidInput as error:
        if name:
            error.message = f"{name}: {error.message}"
        raise


def shown(value: object) -> str:
    """A user's value, quoted and short enough for a message."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."


def nearest(name: str, known: Iterable[str]) -> str:
    return get_close_matches(name[:100], list(known), n=1, cutoff=0)[0]
