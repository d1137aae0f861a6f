"""Making, listing, enabling and revoking scoped keys."""

from typing import Annotated

from litestar import delete, get, post
from litestar.params import FromPath, JSONBody
from msgspec import UNSET, Meta, Struct, UnsetType

from app.api.access import Keyring, only_owner
from app.api.dependencies import Injected
from app.api.schemas import DeleteReply, Strict
from app.service import Service
from index.contract import check_name
from index.errors import InvalidInput
from index.records.keys import Key


class NewKey(Strict):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    collections: Annotated[list[str], Meta(min_length=1, max_length=1000)]
    write: bool | None = None


class KeyInfo(Struct):
    id: str
    name: str
    collections: list[str]
    write: bool
    created_at: str
    suspended: bool
    key: str | UnsetType = UNSET


class KeyList(Struct):
    keys: list[KeyInfo]


def _info(key: Key, token: str | UnsetType = UNSET) -> KeyInfo:
    return KeyInfo(
        key.id, key.name, list(key.collections), key.may_write, key.created_at, key.is_suspended, token
    )


@post("/keys", status_code=200, guards=[only_owner], response_headers={"cache-control": "no-store"})
async def create_key(
    data: JSONBody[NewKey], keyring: Injected[Keyring], service: Injected[Service]
) -> KeyInfo:
    """Make a key for some collections. Only this reply shows it."""
    for number, name in enumerate(data.collections):
        try:
            check_name(name)
        except InvalidInput as error:
            raise InvalidInput(error.message, f"collections[{number}]") from None
    return _info(
        *await service.pools.writes.run(keyring.create, data.name, data.collections, bool(data.write))
    )


@get("/keys", guards=[only_owner])
async def list_keys(keyring: Injected[Keyring]) -> KeyList:
    """List the scoped keys."""
    return KeyList([_info(key) for key in keyring.every()])


@post("/keys/{id:str}/enable", status_code=200, guards=[only_owner])
async def enable_key(id: FromPath[str], keyring: Injected[Keyring], service: Injected[Service]) -> KeyInfo:
    """Let a key work again after a restore has suspended it."""
    return _info(await service.pools.writes.run(keyring.enable, id))


@delete("/keys/{id:str}", status_code=200, guards=[only_owner])
async def revoke_key(
    id: FromPath[str], keyring: Injected[Keyring], service: Injected[Service]
) -> DeleteReply:
    """Revoke a key, and the media links that it was given."""
    await service.pools.writes.run(keyring.revoke, id)
    return DeleteReply(1)


ROUTES = (create_key, list_keys, enable_key, revoke_key)
