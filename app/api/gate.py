"""Checks every request before routing: the caller's key, the host and origin, and the number of requests in progress."""

import logging
import re
import secrets
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from app.api import errors
from app.api.access import Caller, Keyring
from app.api.errors import Forbidden
from app.api.metrics import Metrics
from app.settings import ServerSettings, is_loopback
from index.errors import Busy, CrossfindError, shown

log = logging.getLogger("crossfind.requests")

_OPEN = re.compile(r"/(health|schema|favicon\.ico|static/.+|downloads/[^/]+|media/[^/]+(/thumbnail)?)?/?")
_ITEM = re.compile(rb"(/collections/[^/]+/items/)(.*)", re.DOTALL)
ITEM_ID_MARK = "x"  # Prefixes the encoded id, so that even an empty id makes a path segment.
_ANYONE = Caller(may_write=False)
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


@lru_cache(maxsize=8)
def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    return False


class Gate:
    def __init__(self, app: Any, settings: ServerSettings, keyring: Keyring, metrics: Metrics) -> None:
        self.app = app
        self._settings = settings
        self._metrics = metrics
        self._keyring = keyring
        self._origins = {origin.rstrip("/").lower() for origin in settings.cors_origins}
        self._in_progress = 0

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status = time.perf_counter(), 499
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        clients_id = headers.get("x-request-id", "")
        request_id = clients_id if _REQUEST_ID.fullmatch(clients_id) else secrets.token_hex(8)
        added = {"x-request-id": request_id, "x-content-type-options": "nosniff"}

        async def send_with_headers(message: Any) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    *((n.encode(), v.encode("latin-1")) for n, v in added.items()),
                ]
            await send(message)

        self._in_progress += 1
        try:
            self._check_host(headers)
            added |= self._check_origin(headers)
            if scope["method"] == "OPTIONS" and "access-control-request-method" in headers:
                await _reply(send_with_headers, 204, None, self._preflight(headers))
            else:
                self._admit(scope, headers)
                await self.app(scope, receive, send_with_headers)
        except CrossfindError as error:
            await _reply(send_with_headers, *errors.describe(error, scope["path"]))
        finally:
            self._in_progress -= 1
            self.app.state.held_bodies.pop(id(scope), None)
            self._record(scope, status, time.perf_counter() - started, request_id)

    def _check_host(self, headers: dict[str, str]) -> None:
        """On a server without a key, refuses a Host header that is not local.

        Otherwise a web page could call the server as its own origin, through a name that resolves to this machine (DNS
        rebinding).
        """
        if self._keyring.is_locked or self._settings.allow_remote or "host" not in headers:
            return
        if _is_local(headers["host"]):
            return
        raise Forbidden(
            f"This server answers only to localhost, not to {shown(headers['host'])}. "
            "Behind a proxy, start it with --api-key.",
            code="foreign_host",
        )

    def _check_origin(self, headers: dict[str, str]) -> dict[str, str]:
        origin = headers.get("origin")
        if origin is None or origin.lower() in (
            f"{s}://{headers.get('host', '').lower()}" for s in ("http", "https")
        ):
            return {}
        if origin.lower() not in self._origins and "*" not in self._origins:
            raise Forbidden(
                f"Pages of {shown(origin)} may not call this server. To allow them, start the server with --cors-origin and that origin.",
                code="foreign_origin",
            )
        return {"access-control-allow-origin": origin, "access-control-expose-headers": "*", "vary": "Origin"}

    @staticmethod
    def _preflight(headers: dict[str, str]) -> dict[str, str]:
        return {
            "access-control-allow-methods": ", ".join(_METHODS),
            "access-control-allow-headers": headers.get(
                "access-control-request-headers", "authorization, content-type"
            ),
            "access-control-max-age": "600",
        }

    def _admit(self, scope: Any, headers: dict[str, str]) -> None:
        state = scope["state"] = {"caller": _ANYONE}
        if scope["method"] in ("GET", "HEAD") and _OPEN.fullmatch(scope["path"]):
            return
        if (scope["method"], scope["path"]) != ("POST", "/sign-in"):
            state["caller"] = self._keyring.identify(headers.get("authorization", ""))
        if self._in_progress > self._settings.limits.waiting:
            raise Busy(
                f"The requests in progress are {self._settings.limits.over('waiting')}. Try again shortly."
            )
        # An item id may contain slashes and dots, which the router would normalise. Hex encoding keeps the id intact.
        if item := _ITEM.fullmatch(scope["raw_path"]):
            scope["path"] = unquote(item[1]) + ITEM_ID_MARK + item[2].hex()

    def _record(self, scope: Any, status: int, seconds: float, request_id: str) -> None:
        """Counts and logs the request by its route template.

        The path is never used, as ids, names and queries are users' content.
        """
        method = scope["method"] if scope["method"] in _METHODS else "OTHER"
        route = scope.get("path_template") or ("/" if scope["path"] == "/" else "other")
        self._metrics.count_request(method, route, status, seconds)
        routine = method == "GET" and (status < 400 or route == "/health")
        log.log(
            logging.DEBUG if routine else logging.INFO,
            "%s %s %d %.0f ms %s",
            method,
            route,
            status,
            1000 * seconds,
            request_id,
        )


async def _reply(send: Any, status: int, body: object, headers: dict[str, str]) -> None:
    content = b"" if body is None else msgspec.json.encode(body)
    if content:
        headers = headers | {"content-type": "application/json", "content-length": str(len(content))}
    encoded = [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": content})
