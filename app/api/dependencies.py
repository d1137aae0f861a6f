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
from app.service import Service
from app.settings import ServerSettings
from index.contract import check_name
from index.errors import InvalidInput, NotFound, nearest, shown

T = TypeVar("T")

Injected = Annotated[NamedDependency[T], SkipValidationMarker()]


async def _collection(name: FromPath[str], links: Injected[Links]) -> str:
    return check_name(name)


async def _item_id(id: FromPath[str]) -> str:
    """Decodes the item id, which the gate has hex-encoded to get it through the router unchanged."""
    try:
        return unquote(bytes.fromhex(id.removeprefix(ITEM_ID_MARK)))
    except ValueError:
        raise NotFound("There is no such route. /schema lists them.") from None


def _constant(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)


def providers(
    service: Service, settings: ServerSettings, links: Links, **constants: object
) -> dict[str, Provide]:
    """Returns the dependencies. `collection` and `item_id` come from the path; `service`, `settings` and `links` depend on the caller.

    Litestar starts a task for each dependency that could run in parallel, and a task costs more than any of our dependencies.
    So a search's dependencies form a chain: `settings` asks for `service`, `links` for `settings`, and `collection` for `links`.
    """
    without_paths = replace(settings, local_files=None)

    async def caller(request: Request[Any, Any, Any]) -> Caller:
        return caller_of(request)

    async def own_service(request: Request[Any, Any, Any]) -> Service:
        return replace(service, reach=reach) if (reach := caller_of(request).reach) else service

    async def own_settings(request: Request[Any, Any, Any], service: Injected[object]) -> ServerSettings:
        return without_paths if caller_of(request).key else settings

    async def own_links(request: Request[Any, Any, Any], settings: Injected[ServerSettings]) -> Links:
        return (
            links.of_key(key.id, names_items=bool(key.filter)) if (key := caller_of(request).key) else links
        )

    own: dict[str, Any] = {
        "collection": _collection,
        "item_id": _item_id,
        "caller": caller,
        "service": own_service,
        "settings": own_settings,
        "links": own_links,
    }
    return {name: Provide(function) for name, function in own.items()} | {
        name: _constant(value) for name, value in constants.items()
    }


def query_parameters(handler: Any) -> dict[str, Any]:
    """Returns Litestar's definition of each query parameter that the handler declares, keyed by its name in the URL."""
    return {
        field.kwarg_definition.name or name: field
        for name, field in handler.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    }


async def only_declared_query(request: Any, handler: Any) -> None:
    """A route guard that refuses any query parameter that the handler does not declare."""
    declared = query_parameters(handler)
    query = request.scope["query_string"]
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name not in declared:
            raise InvalidInput(
                f"Unknown query parameter {shown(name)}. Did you mean {nearest(name, declared)!r}?",
                name[:100],
            )


async def switches_in_any_case(request: Any, _: object) -> None:
    # Guards run before Litestar parses the query.
    request.scope["query_string"] = request.scope["query_string"].lower()
