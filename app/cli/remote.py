"""A running server, as the commands reach it."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, BinaryIO, TypeVar

import click

from app.cli.options import default_data, json_flag, option, secret_option, together
from app.runtime import credentials
from app.runtime.extras import hidden_modules
from index.contract import check_name
from index.errors import CrossfindError, SetupError

T = TypeVar("T")

_VALUES_AT_ONCE = 500
_URL = "http://127.0.0.1:8010"
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

server_flags = together(
    # A URL may hold a password, so --help shows the built-in default and never a URL that the user gave.
    option(
        "--url",
        default=_URL,
        show_default=False,
        help=f"The address of the crossfind server.  [default: {_URL}]",
    ),
    secret_option(
        "--api-key",
        help="The key to send to the server.  [default: the key that a server on this machine has stored]",
    ),
)
remote_flags = together(server_flags, json_flag)


class Refused(CrossfindError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def printable(text: str) -> str:
    """Puts the text on one line and replaces control characters, so that stored text cannot control the terminal."""
    return _CONTROLS.sub("\ufffd", " ".join(text.split()))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shown_size(size: int | None) -> str:
    if size is None:
        return "?"
    scale, unit = next(
        (each for each in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size >= each[0]), (0, "B")
    )
    return f"{size / scale:.1f} {unit}" if scale else f"{size} B"


def shown_duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(max(1, round(seconds)), "second")


def route(name: str, action: str = "") -> str:
    return f"/collections/{check_name(name)}/{action}".removesuffix("/")


def in_groups(values: Iterable[T]) -> Iterator[list[T]]:
    """Splits the values into groups that are each short enough for one request."""
    left = iter(values)
    while group := list(islice(left, _VALUES_AT_ONCE)):
        yield group


class Remote:
    """The Python client, with errors that name the flags to change."""

    def __init__(self, url: str, key: str | None) -> None:
        # httpx would load its own command line, which takes longer than most requests, if it found rich.
        with hidden_modules("pygments", "rich"):
            import httpx

        from crossfind_client import Client, transport

        self._url = url if "://" in url else f"http://{url}"
        try:
            if key:
                credentials.check_key(key, "--api-key")
            elif transport.is_loopback(httpx.URL(self._url).host):
                with suppress(OSError):  # The data folder may be another user's.
                    key = credentials.stored_key(default_data())
            self._client = Client(self._url, key, retries=0)
        except (httpx.InvalidURL, ValueError):
            # httpx's message may quote a password that it took for the port.
            raise SetupError(f"--url is malformed. It should look like {_URL}.") from None

    def call(self, method: str, path: str, body: object = None, **request: Any) -> Any:
        with self._explained():
            return self._client.request(method, path, json=body, **request)

    def call_once_loaded(self, method: str, path: str, body: object = None) -> Any:
        """Calls the server, and tries again every second while the server's model is loading."""
        waited = False
        while True:
            try:
                return self.call(method, path, body)
            except Refused as refusal:
                if refusal.status != 503 or not re.search("is (still )?loading", refusal.message):
                    raise
            if not waited:
                click.echo("Waiting for the server to load its model.", err=True)
            waited = True
            time.sleep(1)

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

    def events(self, path: str, body: object) -> Iterator[tuple[str, Any]]:
        with self._explained():
            yield from self._client.events(path, body)

    def download(self, path: str, file: BinaryIO) -> int:
        return sum(map(file.write, self.blocks(path)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import httpx

        from crossfind_client import ApiError, Unreachable

        try:
            yield
        except ApiError as error:
            if error.status == 401 and error.code != "key_suspended":
                raise Refused(
                    401, "The key is missing or wrong. Give --api-key, or set CROSSFIND_API_KEY."
                ) from None
            message = printable(error.message) + " Check --url." * (error.code is None)
            raise SetupError(message) if error.status < 300 else Refused(error.status, message) from None
        except Unreachable as error:
            cause, shown_url = error.__cause__, credentials.redacted(self._url)
            if not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.UnsupportedProtocol):
                raise SetupError(f"The server at {shown_url} broke off ({cause}). Run this again.") from error
            remedy = (
                "Set SSL_CERT_FILE to the path of the server's certificate."
                if "CERTIFICATE" in str(cause)
                else "Start it with `crossfind serve`, or give --url."
            )
            raise SetupError(f"Cannot reach a server at {shown_url} ({cause}). {remedy}") from error
