"""Who is calling, and what they may reach. Every route of every protocol passes `authorise`."""

from dataclasses import dataclass
from typing import Any

from app.api.errors import Forbidden
from app.service import Service
from index.errors import shown
from index.records import catalog
from index.records.keys import Key
from index.records.types import Collection
from index.storage.database import Connection

# Values for a route's `opt`. A scoped key may call only routes that have one of these, or a collection in their path.
NO_COLLECTIONS = {"scoped": "It touches no collection."}
NARROWS = {"scoped": "It keeps to the caller's collections."}


@dataclass(frozen=True)
class Caller:
    may_write: bool
    key: Key | None = None  # Set only if the caller used a scoped key.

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
            raise Forbidden("This key can only search and read.", code="read_only_key")

    def check_owner(self, action: str = "do this") -> None:
        if self.key:
            raise Forbidden(f"Only the server's main key may {action}.", code="key_scope")
        self.check_write()

    def reached(self, db: Connection) -> list[Collection]:
        return [each for each in catalog.every(db) if self.reaches(each.name)]

    async def collections(self, service: Service) -> list[str] | None:
        """Returns the names of the existing collections that a scoped key may use, or None if the caller may use all."""

        def existing() -> list[str]:
            with service.store.database.read() as db:
                return [each.name for each in self.reached(db)]

        return await service.pools.reads.run(existing) if self.key else None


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


async def may_write(request: Any, _: object) -> None:
    """The guard of every route that changes something."""
    caller_of(request).check_write()


async def only_owner(request: Any, _: object) -> None:
    caller_of(request).check_owner()
