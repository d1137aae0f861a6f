"""The keys that open the server: the two of its flags, and the scoped ones that it stores."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from app.api.access import Caller
from app.api.errors import Unauthorized
from app.settings import ServerSettings
from index import keys
from index.errors import Conflict, NotFound, shown
from index.keys import Key
from index.store import Store

_OWNER = Caller(may_write=True)
_MOST_KEYS = 1000


def _digest(token: str) -> bytes:
    """Tokens are looked up by this, so the time taken gives away nothing of them."""
    return hashlib.sha256(token.encode()).digest()


class Keyring:
    """`create` and `revoke` are for the writer's thread."""

    def __init__(self, store: Store, settings: ServerSettings) -> None:
        self._store = store
        flags = ((settings.api_key, _OWNER), (settings.read_key, Caller(may_write=False)))
        self._callers = {_digest(token): caller for token, caller in flags if token}
        self.is_locked = bool(self._callers)
        with store.database.read() as db:
            self._keys = {key.id: key for key in keys.every(db)}
        self._callers |= {key.digest: Caller(key.may_write, key) for key in self._keys.values()}

    def identify(self, authorization: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        caller = self._callers.get(_digest(token.strip())) if scheme.lower() == "bearer" else None
        if caller is None and self.is_locked:
            raise Unauthorized("The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.")
        return caller or _OWNER

    def every(self) -> list[Key]:
        return list(self._keys.values())

    def has(self, key_id: str) -> bool:
        return key_id in self._keys

    def create(self, name: str, collections: Sequence[str], may_write: bool) -> tuple[Key, str]:
        """With its token, which is not kept."""
        if not self.is_locked:
            raise Conflict(
                "This server lets anyone in, so a key would limit nothing. Start it with --api-key."
            )
        if len(self._keys) >= _MOST_KEYS:
            raise Conflict(f"There are {_MOST_KEYS:,} keys, which is the limit. Revoke some.")
        token, now = f"cf_{secrets.token_urlsafe(32)}", datetime.now(UTC).isoformat(timespec="seconds")
        key = Key(
            secrets.token_hex(6), name, _digest(token), tuple(dict.fromkeys(collections)), may_write, now
        )
        with self._store.change() as change:
            keys.add(change.db, key)
        self._keys[key.id], self._callers[key.digest] = key, Caller(may_write, key)
        return key, token

    def revoke(self, key_id: str) -> None:
        if not (key := self._keys.get(key_id)):
            raise NotFound(f"There is no key {shown(key_id)}. GET /keys lists them.", "id")
        self._callers.pop(key.digest, None)  # First, so that not even a full disk keeps it working.
        with self._store.using_reserve(), self._store.change(grows=False) as change:
            keys.remove(change.db, key_id)
        del self._keys[key_id]
