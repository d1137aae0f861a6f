"""A running server, as the commands reach it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import click

from app.cli.options import json_flag, option, together
from index.catalog import check_name
from index.errors import CrossfindError, SetupError

_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

server_flags = together(
    option("--url", default="http://127.0.0.1:8010", help="The server."),
    option("--api-key", help="Its key."),
)
remote_flags = together(server_flags, json_flag)


class Refused(CrossfindError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def printable(text: str) -> str:
    """One line. Stored text must not steer the terminal."""
    return _CONTROLS.sub("\ufffd", " ".join(text.split()))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def route(name: str, action: str = "") -> str:
    return f"/collections/{check_name(name)}/{action}".removesuffix("/")


class Remote:
    """The Python client, with errors that name the flags to change."""

    def __init__(self, url: str, key: str | None) -> None:
        import httpx

        from crossfind_client import Client

        self._url = url if "://" in url else f"http://{url}"
        try:
            self._client = Client(self._url, key, retries=0)
        except (httpx.InvalidURL, ValueError) as error:
            raise SetupError(f"--url or --api-key is malformed: {error}.") from error

    def call(self, method: str, path: str, body: object = None, **request: Any) -> Any:
        with self._explained():
            return self._client.request(method, path, json=body, **request)

    def find(self, method: str, path: str, body: object = None) -> Any:
        """Like `call`, but None if there is no such collection or job."""
        try:
            return self.call(method, path, body)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def blocks(self, path: str) -> Iterator[bytes]:
        with self._explained(), self._client.stream("GET", path) as reply:
            yield from reply.iter_bytes()

    def download(self, path: str, file: BinaryIO) -> int:
        return sum(map(file.write, self.blocks(path)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import httpx

        from crossfind_client import ApiError, Unreachable

        try:
            yield
        except ApiError as error:
            if error.status == 401:
                raise Refused(
                    401, "The key is missing or wrong. Give --api-key, or set CROSSFIND_API_KEY."
                ) from None
            message = printable(error.message) + " Check --url." * (error.code is None)
            raise SetupError(message) if error.status < 300 else Refused(error.status, message) from None
        except Unreachable as error:
            cause = error.__cause__
            if not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.UnsupportedProtocol):
                raise SetupError(f"The server at {self._url} broke off ({cause}). Run this again.") from error
            remedy = (
                "Name its certificate in SSL_CERT_FILE."
                if "CERTIFICATE" in str(cause)
                else "Start it with `crossfind serve`, or give --url."
            )
            raise SetupError(f"Cannot reach a server at {self._url} ({cause}). {remedy}") from error
