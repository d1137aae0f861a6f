"""Decides who may call. LocalAI sends its token only in distributed mode, so a caller can also be allowed by its address."""

import hmac
import logging
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import unquote

log = logging.getLogger(__name__)


class CallerRules:
    def __init__(self, token: str | None, networks: Sequence[IPv4Network | IPv6Network]) -> None:
        self._token = token
        self._networks = networks
        self._has_warned = False

    def refusal(self, peer: str, authorization: str) -> str | None:
        """Returns why the call is refused, or None if it is allowed.

        `peer` is as gRPC gives it: `ipv4:127.0.0.1:5000`, or `ipv6:%5B::1%5D:5000`.
        """
        if not self._token and not self._networks:
            return None
        if self._token and hmac.compare_digest(authorization.encode(), f"Bearer {self._token}".encode()):
            return None
        kind, _, rest = unquote(peer).partition(":")
        host = rest.rpartition(":")[0].strip("[]")
        if kind in ("ipv4", "ipv6") and any(ip_address(host) in network for network in self._networks):
            return None
        cause = "The token is missing or wrong." if self._token else "This address is not allowed."
        if authorization and self._token:
            return cause
        remedy = f"LocalAI sends no token to an external backend. To let it in, give --allow-from {host}."
        if not self._has_warned:  # LocalAI itself reports only that the backend is not ready.
            self._has_warned = True
            log.warning("A call was refused. %s %s", cause, remedy)
        return f"{cause} {remedy}"
