"""What a handler may ask for by name, as in `service: Injected[Service]`."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, unquote

from litestar import Request
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath, QueryParameter, SkipValidationMarker

from app.api.access import Caller, Keyring, caller_of
from app.api.gate import ITEM_ID_MARK
from app.api.links import Links
from app.api.metrics import Metrics
from app.api.problems import Problems
from app.ingest.progress import Progress
from app.search.word_boxes import WordFinder
from app.service import Service
from app.settings import ServerSettings
from app.sync.watchers import Watchers
from index.contract import check_name
from index.errors import InvalidInput, NotFound, nearest, shown
from index.recent import Recent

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


@dataclass(frozen=True)
class Components:
    """What one server's routes work with. A handler asks for each by its name here."""

    service: Service
    settings: ServerSettings
    links: Links
    progress: Progress
    metrics: Metrics
    problems: Problems
    watchers: Watchers
    keyring: Keyring
    downloads: Recent[Any]
    word_finder: WordFinder


def _components(request: Request[Any, Any, Any]) -> Components:
    components: Components = request.app.state.components
    return components


def _component(name: str) -> Provide:
    def component(request: Request[Any, Any, Any]) -> object:
        return getattr(_components(request), name)

    return Provide(component, sync_to_thread=False)


async def _caller(request: Request[Any, Any, Any]) -> Caller:
    return caller_of(request)


async def _own_service(request: Request[Any, Any, Any]) -> Service:
    service = _components(request).service
    return replace(service, reach=reach) if (reach := caller_of(request).reach) else service


async def _own_settings(request: Request[Any, Any, Any], service: Injected[object]) -> ServerSettings:
    settings = _components(request).settings
    return (
        replace(settings, local_files=None) if caller_of(request).key and settings.local_files else settings
    )


async def _own_links(request: Request[Any, Any, Any], settings: Injected[ServerSettings]) -> Links:
    links = _components(request).links
    return links.of_key(key.id, names_items=bool(key.filter)) if (key := caller_of(request).key) else links


def providers() -> dict[str, Provide]:
    """Returns the dependencies. `collection` and `item_id` come from the path; `service`, `settings` and `links` depend on the caller.

    Litestar starts a task for each dependency that could run in parallel, and a task costs more than any of our dependencies.
    So a search's dependencies form a chain: `settings` asks for `service`, `links` for `settings`, and `collection` for `links`.
    """
    own: dict[str, Any] = {
        "collection": _collection,
        "item_id": _item_id,
        "caller": _caller,
        "service": _own_service,
        "settings": _own_settings,
        "links": _own_links,
    }
    shared = {each.name: _component(each.name) for each in fields(Components)}
    return shared | {name: Provide(function) for name, function in own.items()}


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
