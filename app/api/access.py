"""Who is calling, by which API key, and what they may reach. Every route of every protocol passes `authorise`."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from app.api.errors import Forbidden, Unauthorized
from app.runtime.credentials import new_key
from app.service import Service
from app.settings import ServerSettings
from index.contract import check_name
from index.errors import Conflict, NotFound, shown
from index.filters import conditions
from index.filters.reach import Reach
from index.records import catalog, keys
from index.records.keys import Key
from index.records.types import Collection
from index.storage.database import Connection
from index.store import Store

# Values for a route's `opt`. A scoped key may call only routes that have one of these, or a collection in their path.
NARROWS = {"scoped": "It keeps to the caller's collections."}
# A key that has a filter may call only the routes that also have this.
FILTERS = {"filtered": "It keeps to the items that match the filter of the caller's key."}
NO_COLLECTIONS = {"scoped": "It touches no collection."} | FILTERS


@dataclass(frozen=True)
class Caller:
    may_write: bool
    key: Key | None = None  # Set only if the caller used a scoped key.
    reach: Reach | None = None  # Set only if that key has a filter.

    @property
    def is_owner(self) -> bool:
        return self.may_write and self.key is None

    def reaches(self, collection: str) -> bool:
        return self.key is None or collection in self.key.collections

    def check(self, collection: str, param: str = "name") -> str:
        """Returns the name if the caller may use that collection. The refusal does not reveal whether the collection exists."""
        if self.key and not self.reaches(collection):
            own = ", ".join(self.key.collections) or "no collection any more"
            raise Forbidden(f"This key is not for {shown(collection)}. It is for: {own}.", param, "key_scope")
        return collection

    def check_write(self) -> None:
        if not self.may_write:
            raise Forbidden(
                "This key can only search and read. To change anything, use the main key or a key made with --write.",
                code="read_only_key",
            )

    def check_owner(self, action: str = "do this") -> None:
        if self.key:
            raise Forbidden(f"Only the server's main key may {action}.", code="key_scope")
        self.check_write()

    def reached(self, db: Connection) -> list[Collection]:
        return [each for each in catalog.every(db) if self.reaches(each.name)]

    async def searched(self, service: Service, asked: Sequence[str] | None) -> list[str] | None:
        """Returns the collections that a request's `collections` stands for. None is all that there are."""
        if asked:
            return [self.check(check_name(name), "collections") for name in asked]
        return await self.collection_names(service) if self.key else None

    async def collection_names(self, service: Service) -> list[str]:
        """Returns the names of the existing collections that the caller may use."""

        def existing() -> list[str]:
            with service.store.database.read() as db:
                return [each.name for each in self.reached(db)]

        return await service.pools.reads.run(existing)


def caller_of(request: Any) -> Caller:
    caller: Caller = request.scope["state"]["caller"]
    return caller


async def authorise(request: Any, handler: Any) -> None:
    """Guards every route. A scoped key is refused unless the path names one of its collections or the route's `opt` allows it."""
    caller = caller_of(request)
    if "name" in request.path_params and caller.key:
        caller.check(request.path_params["name"])
    elif caller.key and "scoped" not in handler.opt:
        caller.check_owner()
    if caller.reach and "filtered" not in handler.opt:
        raise caller.reach.refusal(
            "This key reaches only some items, and this call is about a whole collection. Use a key with no filter."
        )


async def may_write(request: Any, _: object) -> None:
    """The guard of every route that changes something."""
    caller_of(request).check_write()


async def only_owner(request: Any, _: object) -> None:
    caller_of(request).check_owner()


_OWNER = Caller(may_write=True)
_MOST_KEYS = 1000
SIGN_IN_SECONDS = 15 * 60


class _Unclaimed(NamedTuple):
    """A key that a device has yet to fetch. It is held only in memory, so a restart ends its link."""

    key_id: str
    token: str
    expires: float


def _digest(token: str) -> bytes:
    """Hashes a token. Tokens are looked up by hash, so that the lookup's timing reveals nothing about them."""
    return hashlib.sha256(token.encode()).digest()


def _caller(key: Key) -> Caller:
    return Caller(key.may_write, key, Reach(key.id, conditions.parse(key.filter)) if key.filter else None)


class Keyring:
    """Identifies callers by their keys: the two from --api-key and --read-key, and the scoped keys in the database.

    Call the methods that change keys, and `reload`, only on the writer's thread.
    """

    def __init__(self, store: Store, settings: ServerSettings) -> None:
        self._store = store
        flags = ((settings.api_key, _OWNER), (settings.read_key, Caller(may_write=False)))
        self._unscoped = {_digest(token): caller for token, caller in flags if token}
        self.is_locked = bool(self._unscoped)
        # Kept in memory too, so that a revoked key stops working even if the disk is too full to delete it.
        self._revoked: set[str] = set()
        self._unclaimed: dict[bytes, _Unclaimed] = {}  # By the digest of the sign-in code.
        self.reload()

    def reload(self) -> None:
        with self._store.database.read() as db:
            self._keys = {key.id: key for key in keys.every(db)}
        scoped = (key for key in self._keys.values() if key.id not in self._revoked)
        self._callers = self._unscoped | {key.digest: _caller(key) for key in scoped}

    def identify(self, authorization: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        caller = self._callers.get(_digest(token.strip())) if scheme.lower() == "bearer" else None
        if caller is None and self.is_locked:
            raise Unauthorized("The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.")
        if caller and caller.key and caller.key.is_suspended:
            raise Unauthorized(
                "This key was suspended when the server was restored from a backup. "
                f"The server's owner can enable it with `crossfind keys enable {caller.key.id}`.",
                code="key_suspended",
            )
        return caller or _OWNER

    def every(self) -> list[Key]:
        return list(self._keys.values())

    def works(self, key_id: str) -> bool:
        key = self._keys.get(key_id)
        return key is not None and not key.is_suspended and key_id not in self._revoked

    def reach_of(self, key_id: str) -> Reach | None:
        caller = self._callers.get(self._get(key_id).digest)
        return caller.reach if caller else None

    def create(
        self, name: str, collections: Sequence[str], may_write: bool, where: dict[str, Any] | None
    ) -> tuple[Key, str]:
        """Stores a new scoped key, and returns it with its token. Only the token's hash is stored."""
        if not self.is_locked:
            raise Conflict(
                "This server lets anyone in, so a key would limit nothing. Start it with --api-key."
            )
        if len(self._keys) >= _MOST_KEYS:
            raise Conflict(
                f"There are {_MOST_KEYS:,} keys, which is the limit. Revoke some with `crossfind keys revoke ID`."
            )
        token, now = new_key(), datetime.now(UTC).isoformat(timespec="seconds")
        key = Key(
            secrets.token_hex(6),
            name,
            _digest(token),
            tuple(dict.fromkeys(collections)),
            may_write,
            now,
            filter=where,
        )
        with self._store.change() as change:
            keys.add(change.db, key)
        self.reload()
        return key, token

    def offer(self, key: Key, token: str) -> str:
        """Returns a code that `claim` exchanges for the token, once and for a short time."""
        code = secrets.token_urlsafe(18)
        self._unclaimed[_digest(code)] = _Unclaimed(key.id, token, time.time() + SIGN_IN_SECONDS)
        return code

    def claim(self, code: str) -> tuple[Key, str]:
        self.revoke_unclaimed()
        found = self._unclaimed.pop(_digest(code), None)
        if not (found and self.works(found.key_id)):
            raise Forbidden(
                "This sign-in link has been used already, or has run out. Ask the server's owner for a new link.",
                "code",
                "link_ended",
            )
        return self._get(found.key_id), found.token

    def is_unclaimed(self, key_id: str) -> bool:
        return any(each.key_id == key_id for each in list(self._unclaimed.values()))

    def revoke_unclaimed(self) -> None:
        """Revokes the keys whose links have run out, as nobody can ever use them."""
        for digest, each in list(self._unclaimed.items()):
            if each.expires < time.time():
                del self._unclaimed[digest]
                if each.key_id in self._keys:
                    self.revoke(each.key_id)

    def enable(self, key_id: str) -> Key:
        with self._store.change(grows=False) as change:
            keys.enable(change.db, self._get(key_id).id)
        self.reload()
        return self._get(key_id)

    def revoke(self, key_id: str) -> None:
        self._revoked.add(self._get(key_id).id)
        try:
            with self._store.using_reserve(), self._store.change(grows=False) as change:
                keys.remove(change.db, key_id)
        finally:
            self.reload()

    def _get(self, key_id: str) -> Key:
        if key := self._keys.get(key_id):
            return key
        # The message leaves out the id, because people paste the secret key in its place by mistake.
        raise NotFound("There is no key with that id. `crossfind keys` or GET /keys lists the ids.", "id")
