"""The one rule for failures of background work.

A fault of the machine pauses the work and costs no try. A fault of the input fails its item at once.
Anything else, which includes the death of the process, is tried a few times. index/queue/tries.py counts those tries.
"""

import errno
import logging

from app.media.in_place import Unavailable
from app.media.isolation import Stopped
from index.errors import CrossfindError, DiskFull, InvalidInput, SetupError
from index.queue.tries import MOST_TRIES, Attempt
from index.records.types import Item

log = logging.getLogger(__name__)

UNEXPECTED = "An internal error stopped the work. The server's log has the details."
SECONDS_BETWEEN_TRIES = 1.0
_MISSING = "The item's media file is missing from the data folder. Add the file again, or delete the item."
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
_MACHINE_CODES = (DiskFull.code, SetupError.code, "unsupported_modality", "model_mismatch")


def is_shortage(error: OSError) -> bool:
    """Whether the system has run out of space, memory, processes or file descriptors."""
    return error.errno in _SHORTAGES


def is_the_machines(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return isinstance(error, ChildProcessError | Unavailable) or is_shortage(error)
    return isinstance(error, CrossfindError) and error.code in _MACHINE_CODES


def may_be_the_devices(error: BaseException) -> bool:
    """Whether the error could come from either the device or the input. Embedding a blank input then tells which."""
    return isinstance(error, CrossfindError) and not (
        isinstance(error, InvalidInput) or is_the_machines(error)
    )


def cause_of(error: Exception) -> str:
    """Returns the message that tells the user why this error has paused the work."""
    if isinstance(error, DiskFull):
        return "The disk is full. The work goes on once there is room."
    if isinstance(error, Unavailable):
        return str(error.strerror)
    if isinstance(error, OSError) and error.strerror:
        return f"The system refuses the work for now: {error.strerror}."
    return error.message if isinstance(error, CrossfindError) else UNEXPECTED


def name_of(item: Item) -> str:
    return item.origin.filename or item.id


def killed_the_server(name: str, doing: str) -> InvalidInput:
    return InvalidInput(
        f"{name}: The server died {MOST_TRIES} times while {doing} this file, perhaps for lack of memory. "
        "To try the file again, run `crossfind retry` on its collection."
    )


def judge(attempt: Attempt, key: int, error: BaseException) -> str | None:
    """Returns the message to fail the item with, or None to try it again. Re-raises a fault of the machine."""
    if is_the_machines(error):
        raise error
    if isinstance(error, FileNotFoundError):
        return _MISSING
    if isinstance(error, InvalidInput | Stopped):
        return error.message if isinstance(error, InvalidInput) else f"The model {error}."
    if not isinstance(error, CrossfindError):
        log.error("An item could not be processed", exc_info=error)
    if attempt.used[key] + 1 >= MOST_TRIES:
        return error.message if isinstance(error, CrossfindError) else UNEXPECTED
    attempt.to_retry.add(key)
    return None
