"""Tells a fault of the machine, which pauses work, from one of an input, which marks its item."""

import errno

from app.media.in_place import Unavailable
from index.errors import CrossfindError, DiskFull

MISSING = "Its media file is missing from the data folder. Add the file again, or delete the item."
UNEXPECTED = "An internal error stopped it; see the server's log."
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)


def is_the_machines(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return isinstance(error, ChildProcessError | Unavailable) or error.errno in _SHORTAGES
    return isinstance(error, CrossfindError) and error.code in (DiskFull.code, "unsupported_modality")


def cause_of(error: Exception) -> str:
    """Of a pause."""
    if isinstance(error, DiskFull):
        return "The disk is full. The work goes on once there is room."
    if isinstance(error, Unavailable):
        return str(error.strerror)
    if isinstance(error, OSError) and error.strerror:
        return f"The system refuses the work for now: {error.strerror}."
    return error.message if isinstance(error, CrossfindError) else UNEXPECTED
