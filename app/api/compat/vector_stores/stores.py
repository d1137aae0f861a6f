"""/v1/vector_stores: making, listing, changing, deleting and searching stores."""

import re
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from litestar import delete, get, post
from litestar.params import JSONBody
from msgspec import UnsetType

from app.api import queries
from app.api.access import FILTERS, NARROWS, Caller, Keyring, may_write
from app.api.compat.vector_stores import attach_files, expiry, pagination
from app.api.compat.vector_stores.schemas import (
    Deleted,
    FileCounts,
    Listed,
    NewStore,
    NewStoreFile,
    RankingOptions,
    StoreChanges,
    StoreExpiry,
    StoreHit,
    StoreHits,
    StoreObject,
    StoreSearch,
    TextContent,
    sizes_of,
)
from app.api.dependencies import Injected
from app.api.request import ApiRequest, OptionalBody
from app.api.routes.collections import drop
from app.api.search_schemas import SearchRequest
from app.models.inference.model import space_of
from app.search.run_search import find
from app.search.understanding import Understanding
from app.service import Service
from app.sync.watchers import Watchers
from index.contract import NAME_PATTERN
from index.errors import Conflict, InvalidInput, located, shown
from index.filters.metadata import check_nesting
from index.queue import work_queue
from index.ranking.query import Hit, Query
from index.records import catalog
from index.records.types import Settings
from index.storage.database import Connection
from index.vector_stores import stores
from index.vector_stores.stores import StoreFile

STORE = "/v1/vector_stores/{name:str}"

_COMPARISONS = ("eq", "ne", "gt", "gte", "lt", "lte", "in", "nin")
_DEFAULT_RESULTS = 10


def counted(files: Sequence[StoreFile]) -> FileCounts:
    counts = Counter(file.status for file in files)
    return FileCounts(
        counts["in_progress"], counts["completed"], counts["failed"], counts["cancelled"], len(files)
    )


def _shown(service: Service, db: Connection, name: str) -> StoreObject:
    collection, own = catalog.get(db, name), stores.description(db, name)
    counts = counted(files := stores.files_in(service.store.view_in(db, collection, service.reach)))
    is_busy = counts.in_progress or any(each.collection == collection.key for each in work_queue.queues(db))
    size = sum(file.size for file in files if not file.outcome)
    has_expired = own.expires_at is not None and own.expires_at <= time.time()
    return StoreObject(
        name,
        own.name,
        own.description,
        own.metadata,
        "expired" if has_expired else "in_progress" if is_busy else "completed",
        counts,
        size,
        int(own.created),
        int(own.active_at) if own.active_at else None,
        StoreExpiry("last_active_at", own.expiry_days) if own.expiry_days else None,
        int(own.expires_at) if own.expires_at else None,
    )


def _with_expiry(own: stores.Description, after: StoreExpiry | None) -> stores.Description:
    return own._replace(expiry_days=after.days if after else None, active_at=time.time() if after else None)


def _read(service: Service, name: str) -> StoreObject:
    with service.store.database.read() as db:
        return _shown(service, db, name)


def _new_id(db: Connection, caller: Caller, name: str) -> str:
    """Chooses a new store's id. The id is the store's name where possible, because the web page and the commands show the id."""
    if caller.key:
        if catalog.find(db, caller.check(name)):
            raise Conflict(
                f"There is a store {name!r} already. Use that name as the store's id, or choose another name.",
                "name",
            )
    elif not re.fullmatch(NAME_PATTERN, name) or catalog.find(db, name):
        start = "-".join(re.findall("[a-z0-9]+", name.lower()))[:40]
        return f"{start}-{secrets.token_hex(4)}" if start else f"vs_{secrets.token_hex(12)}"
    return name


@post("/v1/vector_stores", status_code=200, guards=[may_write], opt=NARROWS)
async def create_store(
    data: OptionalBody[NewStore], service: Injected[Service], caller: Injected[Caller]
) -> StoreObject:
    """Create a vector store, which is a collection. A scoped key can create only the collections that the key names."""
    sizes, wanted = (
        sizes_of(data.chunking_strategy),
        [NewStoreFile(each, None, data.chunking_strategy) for each in data.file_ids or ()],
    )
    attached = await attach_files.attachments(service, caller, wanted)
    settings = Settings(chunk_tokens=sizes[0], chunk_overlap_tokens=sizes[1]) if sizes else None
    space = space_of((await service.model.ready()).embedder.info)

    def create() -> str:
        with service.store.change() as change:
            name = change.ensure(_new_id(change.db, caller, data.name or ""), space, settings).name
            own = stores.Description(
                data.name or "",
                data.description,
                data.metadata or {},
                time.time(),
                is_temporary=bool(data.expires_after),
            )
            stores.describe(change.db, name, _with_expiry(own, data.expires_after))
            return name

    name = await service.pools.writes.run(create)
    if attached:
        await attach_files.attach(service, name, attached, None)
    return await service.pools.transfers.run(_read, service, name)


@get("/v1/vector_stores", opt=NARROWS | FILTERS)
async def list_stores(request: ApiRequest, service: Injected[Service], caller: Injected[Caller]) -> Listed:
    """List the collections as vector stores. The query parameters are `limit`, `order`, `after` and `before`."""
    asked = pagination.asked(request, pagination.Paging)

    def listed() -> Listed:
        with service.store.database.read() as db:
            names = (each.name for each in caller.reached(db))
            times = {name: stores.description(db, name).created for name in names}
            return pagination.page(request, asked, times, lambda name: _shown(service, db, name))

    return await service.pools.transfers.run(listed)


@get(STORE, opt=FILTERS)
async def get_store(collection: Injected[str], service: Injected[Service]) -> StoreObject:
    """Describe a vector store."""
    return await service.pools.transfers.run(_read, service, collection)


@post(STORE, status_code=200, guards=[may_write])
async def change_store(
    collection: Injected[str], data: OptionalBody[StoreChanges], service: Injected[Service]
) -> StoreObject:
    """Change a vector store's name, metadata or expiry. Its id does not change."""

    def write() -> None:
        with service.store.change() as change:
            own = stores.description(change.db, catalog.get(change.db, collection).name)
            metadata = own.metadata if isinstance(data.metadata, UnsetType) else data.metadata or {}
            own = own if isinstance(data.expires_after, UnsetType) else _with_expiry(own, data.expires_after)
            name = own.name if data.name is None else data.name
            stores.describe(change.db, collection, own._replace(name=name, metadata=metadata))

    await service.pools.writes.run(write)
    return await service.pools.transfers.run(_read, service, collection)


@delete(STORE, status_code=200, guards=[may_write])
async def delete_store(
    collection: Injected[str],
    caller: Injected[Caller],
    watchers: Injected[Watchers],
    keyring: Injected[Keyring],
    service: Injected[Service],
) -> Deleted:
    """Delete a vector store and its collection. The uploaded files stay under /v1/files."""
    await drop(service, collection, caller, watchers, keyring)
    return Deleted(collection, "vector_store.deleted")


def _filter(node: Any) -> dict[str, Any]:
    kind = node.get("type") if isinstance(node, dict) else None
    if kind in ("and", "or"):
        if node.keys() != {"type", "filters"} or not isinstance(node["filters"], list) or not node["filters"]:
            raise InvalidInput(f'"{kind}" takes `filters`, a list that is not empty, and nothing else.')
        return {f"${kind}": list(map(_filter, node["filters"]))}
    if kind not in _COMPARISONS:
        raise InvalidInput(
            f"The type {shown(kind)} is not supported. Use and, or, {', '.join(_COMPARISONS)}."
        )
    if (
        node.keys() != {"type", "key", "value"}
        or not isinstance(node["key"], str)
        or node["key"].startswith("$")
    ):
        raise InvalidInput(f'"{kind}" takes an attribute\'s `key` and a `value`, and nothing else.')
    return {node["key"]: {f"${kind}": node["value"]}}


def _score(hit: Hit) -> float:
    """Returns the hit's relevance. A query that is too long for keywords is ranked by the cosine alone, and has that instead."""
    return max(0.0, hit.score) if hit.candidate.relevance is None else hit.candidate.relevance


def _subject(query: Query) -> str:
    return Understanding(query, None).to_embed


def _shown_hit(db: Connection, hit: Hit) -> StoreHit:
    item, file_id = hit.item, hit.item.id.partition("#")[0]
    if (
        attributes := stores.file_attributes(db, hit.collection, file_id)
    ) is None:  # The item was not added through this API.
        file_id = item.id
        attributes = {
            name: value for name, value in item.metadata.items() if isinstance(value, str | int | float)
        }
    filename = str(item.about.get("archive") or item.about.get("name") or item.title or item.id)
    content = [TextContent(hit.part.text)] if hit.part.text else []
    return StoreHit(file_id, filename, _score(hit), attributes, content)


@post(STORE + "/search", status_code=200, opt=FILTERS)
async def search_store(
    request: ApiRequest, collection: Injected[str], data: JSONBody[StoreSearch], service: Injected[Service]
) -> StoreHits:
    """Search a vector store in auto mode. `score` is the hit's relevance. With several queries, a hit gets its best score."""
    with located("filters"):
        check_nesting(data.filters, service.limits.nesting)
        condition = None if data.filters is None else _filter(data.filters)
    texts, options = (
        [data.query] if isinstance(data.query, str) else data.query,
        data.ranking_options or RankingOptions(),
    )
    limit = min(data.max_num_results or _DEFAULT_RESULTS, service.limits.results)
    hits, searched = list[Hit](), list[str]()
    for text in texts:
        search = SearchRequest(
            text,
            limit=limit,
            filter=condition,
            min_relevance=options.score_threshold or None,
            rerank=options.ranker not in (None, "none", "auto"),
        )
        query, content, _ = await service.pools.reads.run(queries.parse, search, (text,), service.limits)
        hits += (await request.unless_hung_up(find(service, [collection], query, content, None))).page.hits
        # `auto` always searches with a question's subject, so rewriting only shows that subject.
        searched.append(await service.pools.reads.run(_subject, query) if data.rewrite_query else text)
    await expiry.note_use(service, collection)
    best: dict[tuple[str, int], Hit] = {}
    for hit in sorted(hits, key=_score, reverse=True):
        best.setdefault((hit.item.id, hit.number), hit)

    def present() -> StoreHits:
        with service.store.database.read() as db:
            return StoreHits(searched, [_shown_hit(db, hit) for hit in list(best.values())[:limit]])

    return await service.pools.reads.run(present)


ROUTES = (create_store, list_stores, get_store, change_store, delete_store, search_store)
