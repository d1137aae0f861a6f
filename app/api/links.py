"""Links for replies: signed media URLs, which a browser can follow without the key, and links into the web page."""

import copy
import hashlib
import hmac
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import urlencode

from app.api.errors import Forbidden

_HOUR = 3600
_LIFETIME_HOURS = 12  # Longer than the longest recording, so that a link does not expire during playback.


def page_link(origin: str, collection: str, item_id: str, part: int) -> str:
    """Returns a link to the item in the web page.

    The link never expires. The page asks for a key, so the link gives no access to others who see the conversation.
    """
    return f"{origin}/?{urlencode({'in': collection, 'item': item_id, 'part': part})}"


class Links:
    def __init__(self, secret: bytes, has_key: Callable[[str], bool], *keys: str | None) -> None:
        """`has_key` takes a scoped key's id, and returns whether that key is still valid."""
        self._has_key = has_key
        self._holder: dict[str, str] = {}
        self.names_items = False
        # The API keys are part of the signing secret, so changing a key invalidates the links that were signed before.
        self._secret = hmac.digest(secret, repr(keys).encode(), hashlib.sha256)
        self._cached_url = lru_cache(maxsize=1024)(self._url)

    def of_key(self, key_id: str, *, names_items: bool) -> "Links":
        """Returns a copy whose links stop working when that scoped key is revoked or suspended.

        With `names_items`, a link also says which item it is for, so that it can end when the item leaves the key's filter.
        """
        links = copy.copy(self)
        links._holder, links.names_items = {"key": key_id}, names_items
        return links

    def url(self, path: str, **parameters: object) -> str:
        """Returns a signed URL. The URL stays the same for an hour at a time, so that browsers can cache the reply."""
        expires = (int(time.time()) // _HOUR + _LIFETIME_HOURS + 1) * _HOUR
        return self._cached_url(path, **parameters, **self._holder, expires=expires)

    def verify(self, path: str, parameters: Mapping[str, str]) -> None:
        signed = {name: value for name, value in parameters.items() if name not in ("signature", "size")}
        expected = self._signature(path, signed)
        if not hmac.compare_digest(expected.encode(), parameters.get("signature", "").encode()):
            raise Forbidden(
                "The link's signature is missing or wrong. Use the whole link as the server gave it, or search again for a new one.",
                "signature",
            )
        if "key" in signed and not self._has_key(signed["key"]):
            raise Forbidden(
                "The link's key has been revoked or suspended. Search again with a working key for a new link.",
                "key",
            )
        if int(signed["expires"]) < time.time():
            raise Forbidden("The link has expired. Search again for a new one.", "expires")

    def _url(self, path: str, **parameters: object) -> str:
        return f"{path}?{urlencode(parameters)}&signature={self._signature(path, parameters)}"

    def _signature(self, path: str, parameters: Mapping[str, object]) -> str:
        message = f"{path}?{urlencode(sorted(parameters.items()))}"
        return hmac.digest(self._secret, message.encode(), hashlib.sha256).hex()[:32]
