"""What both clients do around a request."""

import ipaddress
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from crossfind_client.errors import ApiError, JobFailed, Unreachable
from crossfind_client.records import Job

POLL_SECONDS = 0.25
_LONGEST_PAUSE = 10


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def settings(url: str | None, key: str | None, timeout: float | None) -> dict[str, Any]:
    url = url or os.environ.get("CROSSFIND_URL") or "http://127.0.0.1:8010"
    address = httpx.URL(url if "://" in url else f"http://{url}")
    key = key or os.environ.get("CROSSFIND_API_KEY")
    # httpx's own error message would reveal the key.
    if key and not (key.isascii() and key.isprintable() and key == key.strip()):
        raise ValueError("The key must be printable ASCII, with no space or line break at either end.")
    return {
        "base_url": address,
        "headers": {"Authorization": f"Bearer {key}"} if key else {},
        "timeout": httpx.Timeout(timeout, connect=10),
        # Loading the system's certificates is slow.
        "verify": httpx.create_ssl_context() if address.scheme == "https" else False,
        # A proxy would reach its own loopback address, not this machine's.
        "trust_env": not is_loopback(address.host),
    }


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        address = url.copy_with(userinfo=b"")
        raise Unreachable(f"No answer from {address} ({error or type(error).__name__}).") from error


def pause(reply: httpx.Response) -> float | None:
    """Returns the seconds to wait before a retry, or None if a retry would not help.

    A retry is safe, because a refused request has stored nothing.
    """
    seconds = reply.headers.get("retry-after", "")
    return (
        min(int(seconds), _LONGEST_PAUSE) if reply.status_code in (429, 503) and seconds.isdecimal() else None
    )


def decoded(reply: httpx.Response) -> Any:
    try:
        return json.loads(reply.content)
    except ValueError:
        raise ApiError(reply.status_code, f"What answers at {reply.url.host} is not crossfind.") from None


def succeeded(job: Job) -> Job:
    if job.status != "done" or job.failed:
        raise JobFailed(job)
    return job


class EventReader:
    """Parses the server's events. httpx's own lines would also end at a separator inside the text, such as U+2028."""

    def __init__(self) -> None:
        self._unread = b""

    def feed(self, block: bytes) -> Iterator[tuple[str, Any]]:
        *events, self._unread = (self._unread + block).split(b"\n\n")
        for event in events:
            name, _, data = event.removeprefix(b"event: ").partition(b"\ndata: ")
            yield name.decode(), json.loads(data)
