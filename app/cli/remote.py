"""A running server, as the commands reach it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from app.cli.options import json_flag, option, together
from app.settings import is_loopback
from index.catalog import check_name
from index.errors import CrossfindError, SetupError

if TYPE_CHECKING:
    import httpx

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
    def __init__(self, url: str, key: str | None) -> None:
        import httpx

        self._url = url if "://" in url else f"http://{url}"
        try:
            self._client = httpx.Client(
                base_url=self._url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(None, connect=10),
                verify=httpx.create_ssl_context() if self._url.startswith("https") else False,
                trust_env=not is_loopback(httpx.URL(self._url).host),  # A proxy has another loopback.
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise SetupError(f"--url or --api-key is malformed: {error}.") from error

    def call(self, method: str, path: str, body: object = None, **request: Any) -> Any:
        with self._reply(method, path, json=body, **request) as reply:
            try:
                return json.loads(reply.read())
            except ValueError:
                raise SetupError(f"What answers at {self._url} is not crossfind. Check --url.") from None

    def find(self, method: str, path: str, body: object = None) -> Any:
        """Like `call`, but None if there is no such collection or job."""
        try:
            return self.call(method, path, body)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def blocks(self, path: str) -> Iterator[bytes]:
        with self._reply("GET", path) as reply:
            yield from reply.iter_bytes()

    def download(self, path: str, file: BinaryIO) -> int:
        return sum(map(file.write, self.blocks(path)))

    @contextmanager
    def _reply(self, method: str, path: str, **request: Any) -> Iterator["httpx.Response"]:
        import httpx

        try:
            with self._client.stream(method, path, **request) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            remedy = (
                "Name its certificate in SSL_CERT_FILE."
                if "CERTIFICATE" in str(error)
                else "Start it with `crossfind serve`, or give --url."
            )
            raise SetupError(f"Cannot reach a server at {self._url} ({error}). {remedy}") from error
        except httpx.HTTPError as error:
            raise SetupError(f"The server at {self._url} broke off ({error}). Run this again.") from error

    def _refusal(self, reply: "httpx.Response") -> Refused:
        if reply.status_code == 401:
            return Refused(401, "The key is missing or wrong. Give --api-key, or set CROSSFIND_API_KEY.")
        try:
            message = json.loads(reply.read())["error"]["message"]
        except (ValueError, LookupError, TypeError):
            message = f"{self._url} answered {reply.status_code} {reply.reason_phrase}. Check --url."
        return Refused(reply.status_code, printable(message))
