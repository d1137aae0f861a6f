"""Follows the server's work on some files until it is finished or paused."""

from collections.abc import Iterable, Iterator
from time import monotonic, sleep
from typing import Any

from app.cli.add_report import bar
from app.cli.remote import Remote, in_groups, route
from app.cli.status import work_left
from app.cli.uploader import Uploader

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 1.0
_PASSING_PAUSE_SECONDS = 8


def _unfinished(
    remote: Remote, name: str, uploader: Uploader, pending_ids: Iterable[str]
) -> Iterator[dict[str, Any] | None]:
    """Yields while work is left: an open job, or None for files that an earlier run uploaded.

    Only the first unfinished job or group of files is polled, so a poll costs the same however many there are.
    """
    for job_id in list(uploader.open_jobs):
        while job := uploader.check_job(job_id):
            yield job
    for group in in_groups(pending_ids):
        request = {"files": group, "status": "pending", "limit": 1, "include_text": False}
        while remote.call("POST", route(name, "get"), request)["items"]:
            yield None


def wait(remote: Remote, name: str, uploader: Uploader, pending_ids: Iterable[str]) -> str | None:
    """Shows progress until the work is finished. Returns None, or the cause if the work stays paused."""
    interval, last_left = _SHORTEST_POLL_SECONDS, 0
    polled_at = moving_at = monotonic()
    with bar("Embedding", 1, "{desc}") as progress:
        for job in _unfinished(remote, name, uploader, pending_ids):
            pending = remote.call("GET", route(name))["pending"]
            left, now = pending["read"] + pending["embed"], monotonic()
            paused: str | None = (job or pending)["paused"]
            if not paused or left != last_left:
                moving_at = now
            elif now - moving_at > _PASSING_PAUSE_SECONDS:
                return paused
            # Reading an item turns it into parts, so the total grows.
            finished = max(0, last_left - left)
            progress.total, last_left = max(1, progress.n + finished + left), left
            progress.set_description_str(work_left(pending), refresh=False)
            progress.update(finished)
            # Sleeping for ten times as long as the poll took, up to a limit, keeps polling to a small share of the server's
            # time.
            sleep(max(interval, min(10 * (now - polled_at), _PASSING_PAUSE_SECONDS)))
            interval, polled_at = min(1.3 * interval, _LONGEST_POLL_SECONDS), monotonic()
    return None
