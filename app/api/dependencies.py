"""What a handler may ask for by name, as in `service: Injected[Service]`."""

from dataclasses import replace
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, unquote

from litestar import Request
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath, QueryParameter, SkipValidationMarker

from app.api.access import Caller, caller_of
from app.api.gate import ITEM_ID_MARK
from app.api.links import Links
from app.settings import ServerSettings
from index.errors import InvalidInput, NotFound, nearest, shown
from index.records.catalog import check_name

T = TypeVar("T")

Injected = Annotated[NamedDependency[T], SkipValidationMarker()]


async def _collection(name: FromPath[str], links: Injected[Links]) -> str:
    return check_name(name)


async def _item_id(id: FromPath[str]) -> str:
    """Undoes the gate's encoding."""
    try:
        return unquote(bytes.fromhex(id.removeprefix(ITEM_ID_MARK)))
    except ValueError:
        raise NotFound("There is no such route. /schema lists them.") from None


def _constant(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)


def providers(settings: ServerSettings, links: Links, **constants: object) -> dict[str, Provide]:
    """From a route's path come the valid `collection` name and the `item_id`. `settings` and `links` are the `caller`'s.

    Litestar starts a task for each dependency that could run beside another, which costs more than any of ours does.
    So those of a search form a chain: `service`, `settings`, `links` and `collection` each ask for the one before.
    """
    without_paths = replace(settings, local_files=None)

    async def caller(request: Request[Any, Any, Any]) -> Caller:
        return caller_of(request)

    async def own_settings(request: Request[Any, Any, Any], service: Injected[object]) -> ServerSettings:
        return without_paths if caller_of(request).key else settings

    async def own_links(request: Request[Any, Any, Any], settings: Injected[ServerSettings]) -> Links:
        return links.of_key(key.id) if (key := caller_of(request).key) else links

    own: dict[str, Any] = {
        "collection": _collection,
        "item_id": _item_id,
        "caller": caller,
        "settings": own_settings,
        "links": own_links,
    }
    return {name: Provide(function) for name, function in own.items()} | {
        name: _constant(value) for name, value in constants.items()
    }


def query_parameters(handler: Any) -> dict[str, Any]:
    """Litestar's definition of each that the handler declares, by its name in the URL."""
    return {
        field.kwarg_definition.name or name: field
        for name, field in handler.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    }


async def only_declared_query(request: Any, handler: Any) -> None:
    """The guard of a route that takes no other query parameters than its own."""
    declared = query_parameters(handler)
    query = request.scope["query_string"]
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name not in declared:
            raise InvalidInput(
                f"Unknown query parameter {shown(name)}. Did you mean {nearest(name, declared)!r}?",
                name[:100],
            )


async def switches_in_any_case(request: Any, _: object) -> None:
    request.scope["query_string"] = request.scope["query_string"].lower()  # Before Litestar parses it.
