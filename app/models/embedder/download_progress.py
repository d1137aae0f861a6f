"""Shows how far each model's download has come: on the terminal, in the log, and to /health."""

import logging
import sys
import time
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from index.errors import SetupError

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15
_FEWEST_BYTES_SHOWN = 10**6  # A smaller download is only a model's config.json.


@dataclass(frozen=True)
class Download:
    model: str
    role: str  # "embedding", "speech" or "rerank".
    bytes: int
    total_bytes: int | None  # None while sentence-transformers chooses the files.


Steps = Generator[Download, None, None]  # A download, which advances as it is iterated.


class NotDownloaded(SetupError):
    """Raised in a child process. The parent then runs the download through `follow`, and asks again."""


_under_way: dict[object, Download] = {}


def under_way() -> list[Download]:
    return list(_under_way.copy().values())


def follow(steps: Steps) -> None:
    """Runs a download to its end."""
    with closing(steps), ExitStack() as cleanup:
        if (download := next(steps, None)) is None:
            return
        if download.total_bytes is not None and download.total_bytes < _FEWEST_BYTES_SHOWN:
            deque(steps, maxlen=0)
            return
        _under_way[steps] = download
        cleanup.callback(_under_way.pop, steps)
        bar, logged_at = None, time.monotonic()
        _log(download)
        if sys.stderr.isatty():
            from tqdm import tqdm

            bar = cleanup.enter_context(
                tqdm(desc=download.model, total=download.total_bytes, unit="B", unit_scale=True, miniters=0)
            )
        for download in steps:
            _under_way[steps] = download
            if bar is not None:
                bar.update(download.bytes - bar.n)
            elif time.monotonic() - logged_at >= _SECONDS_BETWEEN_LINES:
                _log(download)
                logged_at = time.monotonic()
    log.info("Downloaded %s", download.model)


def _log(download: Download) -> None:
    total = "" if download.total_bytes is None else f" of {download.total_bytes / 1e6:,.0f}"
    log.info("Downloading %s: %s%s MB", download.model, f"{download.bytes / 1e6:,.0f}", total)
