"""Making, listing, enabling and revoking scoped keys, and handing one to a device by a link."""

from typing import Annotated, Any

from litestar import delete, get, post
from litestar.params import FromPath, JSONBody
from msgspec import UNSET, Meta, Struct, UnsetType, structs

from app.api import queries
from app.api.access import SIGN_IN_SECONDS, Keyring, only_owner
from app.api.dependencies import Injected
from app.api.listener import addresses_for_others
from app.api.schemas import DeleteReply, Filter, Strict
from app.service import Service
from app.settings import ServerSettings
from index.contract import check_name
from index.errors import InvalidInput, shown
from index.filters.reach import in_folders
from index.records.keys import Key

_Folders = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=4096)]], Meta(min_length=1, max_length=50)
]


class NewKey(Strict):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    collections: Annotated[list[str], Meta(min_length=1, max_length=1000)]
    write: bool | None = None
    filter: Filter = None
    folders: _Folders | None = None
    except_folders: _Folders | None = None
    link: Annotated[
        bool | None, Meta(description="Give a sign-in code for one device, in place of the key.")
    ] = None


class SignInRequest(Strict):
    code: Annotated[str, Meta(max_length=200)]


class SignInLink(Struct):
    code: str
    expires_in_s: int
    addresses: list[
        str
    ]  # At which other devices may reach the server. There are none if it listens only on loopback.


class KeyInfo(Struct):
    id: str
    name: str
    collections: list[str]
    write: bool
    created_at: str
    suspended: bool
    key: str | UnsetType = UNSET
    filter: dict[str, Any] | UnsetType = UNSET
    link: SignInLink | UnsetType = UNSET
    unclaimed: bool | UnsetType = UNSET


class KeyList(Struct):
    keys: list[KeyInfo]


def _info(key: Key, token: str | UnsetType = UNSET) -> KeyInfo:
    return KeyInfo(
        key.id,
        key.name,
        list(key.collections),
        key.may_write,
        key.created_at,
        key.is_suspended,
        token,
        key.filter or UNSET,
    )


def _filter(data: NewKey) -> dict[str, Any] | None:
    if data.filter == {}:  # A program that failed to fill in its filter must not get a key to everything.
        raise InvalidInput("The filter is empty. For a key to whole collections, leave it out.", "filter")
    for field in ("folders", "except_folders"):
        for folder in getattr(data, field) or ():
            if {".", "..", "~"} & set(folder.split("/")) or "//" in folder:
                message = f"Write {shown(folder)} as a full path on the server, such as /home/ann/Documents."
                raise InvalidInput(message, field)
    given = [
        data.filter,
        data.folders and in_folders(data.folders),
        data.except_folders and {"$not": in_folders(data.except_folders)},
    ]
    tests = [each for each in given if each]
    return {"$and": tests} if tests[1:] else next(iter(tests), None)


@post("/keys", status_code=200, guards=[only_owner], response_headers={"cache-control": "no-store"})
async def create_key(
    data: JSONBody[NewKey],
    keyring: Injected[Keyring],
    service: Injected[Service],
    settings: Injected[ServerSettings],
) -> KeyInfo:
    """Create a scoped key, which opens only some collections, or only their items that match a filter. The key is shown only in this reply."""
    for number, name in enumerate(data.collections):
        try:
            check_name(name)
        except InvalidInput as error:
            raise InvalidInput(error.message, f"collections[{number}]") from None
    for where in (data.filter, _filter(data)):  # The first gives errors that name the request's own fields.
        await service.pools.transfers.run(queries.parse_filter, where, service.limits)
    key, token = await service.pools.writes.run(
        keyring.create, data.name, data.collections, bool(data.write), where
    )
    if not data.link:
        return _info(key, token)
    code = await service.pools.writes.run(keyring.offer, key, token)
    addresses = addresses_for_others(settings)
    return structs.replace(_info(key), link=SignInLink(code, SIGN_IN_SECONDS, addresses), unclaimed=True)


@post(
    "/sign-in",
    status_code=200,
    security=[{}],
    request_max_body_size=1000,
    response_headers={"cache-control": "no-store"},
)
async def sign_in(
    data: JSONBody[SignInRequest], keyring: Injected[Keyring], service: Injected[Service]
) -> KeyInfo:
    """Exchange a sign-in code for its key. A code works once, within 15 minutes."""
    return _info(*await service.pools.writes.run(keyring.claim, data.code))


@get("/keys", guards=[only_owner])
async def list_keys(keyring: Injected[Keyring], service: Injected[Service]) -> KeyList:
    """List the scoped keys."""
    if any(keyring.is_unclaimed(key.id) for key in keyring.every()):
        await service.pools.writes.run(keyring.revoke_unclaimed)
    return KeyList(
        [
            structs.replace(_info(key), unclaimed=keyring.is_unclaimed(key.id) or UNSET)
            for key in keyring.every()
        ]
    )


@post("/keys/{id:str}/enable", status_code=200, guards=[only_owner])
async def enable_key(id: FromPath[str], keyring: Injected[Keyring], service: Injected[Service]) -> KeyInfo:
    """Enable a scoped key that was suspended when a backup was restored."""
    return _info(await service.pools.writes.run(keyring.enable, id))


@delete("/keys/{id:str}", status_code=200, guards=[only_owner])
async def revoke_key(
    id: FromPath[str], keyring: Injected[Keyring], service: Injected[Service]
) -> DeleteReply:
    """Revoke a scoped key. The media links that were given to that key stop working too."""
    await service.pools.writes.run(keyring.revoke, id)
    return DeleteReply(1)


ROUTES = (create_key, sign_in, list_keys, enable_key, revoke_key)
