"""What a handler may ask for by name, as in `service: Injected[Service]`, and the guards of routes."""

from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, unquote

from litestar import Litestar
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath, QueryParameter, SkipValidationMarker
from litestar.routes import HTTPRoute

from app.api.errors import Forbidden
from app.api.gate import ITEM_ID_MARK
from index.catalog import check_name
from index.errors import InvalidInput, NotFound, nearest, shown

T = TypeVar("T")

Injected = Annotated[NamedDependency[T], SkipValidationMarker()]


async def _collection(name: FromPath[str]) -> str:
    return check_name(name)


async def _item_id(id: FromPath[str]) -> str:
    """Undoes the gate's encoding."""
    try:
        return unquote(bytes.fromhex(id.removeprefix(ITEM_ID_MARK)))
    except ValueError:
        raise NotFound("There is no such route. /schema lists them.") from None


def _constant(value: object) -> Provide:
    return Provide(lambda: value, sync_to_thread=False)


def providers(**constants: object) -> dict[str, Provide]:
    """The constants, and from a route's path the valid `collection` name and the `item_id`."""
    from_path = {"collection": Provide(_collection), "item_id": Provide(_item_id)}
    return from_path | {name: _constant(value) for name, value in constants.items()}


def resolve_in_turn(app: Litestar) -> None:
    """Litestar starts a task for each dependency that could run beside another. None of ours waits."""
    for route in app.routes:
        for _, model in route.route_handler_map.values() if isinstance(route, HTTPRoute) else ():
            model.dependency_batches = [{each} for batch in model.dependency_batches for each in batch]


async def may_write(request: Any, _: object) -> None:
    """The guard of every route that changes something."""
    if not request.scope["state"]["may_write"]:
        raise Forbidden("This key can only search and read.", code="read_only_key")


def query_parameters(handler: Any) -> dict[str, Any]:
    """Litestar's definition of each that the handler declares, by its name in the URL."""
    return {
        field.kwarg_definition.name or name: field
        for name, field in handler.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    }


async def only_declared_query(request: Any, handler: Any) -> None:
    """The guard of a route whose query parameters are switches: it takes no others, and values in any case."""
    declared = query_parameters(handler)
    query = request.scope["query_string"]
    for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name not in declared:
            raise InvalidInput(
                f"Unknown query parameter {shown(name)}. Did you mean {nearest(name, declared)!r}?",
                name[:100],
            )
    request.scope["query_string"] = query.lower()  # Before Litestar parses it.
