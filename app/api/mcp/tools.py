"""What the tools do, for one caller."""

import json
import logging
from functools import partial
from typing import Any

from app.api import json_body, presenters, queries
from app.api.access import Caller
from app.api.links import Links
from app.api.mcp import citations, definitions, read_tool
from app.api.mcp.definitions import REPLY_CHARACTERS, TOOLS, AddNote, ListCollections, Read, Search
from app.api.schemas import SearchRequest
from app.ingest.accept import Accepted
from app.ingest.add import add
from app.ingest.progress import Progress
from app.ingest.submitted import Submitted
from app.search.run_search import find
from app.service import Service
from index.errors import Busy, CrossfindError, InvalidInput, NotFound, NotReady, shown
from index.records import catalog
from index.records.snapshot import item_keys

log = logging.getLogger(__name__)

_DEFAULT_HITS, _MOST_HITS, _PER_ITEM = 8, 25, 3
_ROOM_FOR_HITS = REPLY_CHARACTERS - 600
_NAMES_SHOWN = 30


class Tools:
    def __init__(
        self, service: Service, progress: Progress, links: Links, caller: Caller, origin: str
    ) -> None:
        self._service, self._progress, self._links = service, progress, links
        self._caller, self._origin = caller, origin

    async def described(self) -> list[dict[str, Any]]:
        return definitions.described(may_write=self._caller.may_write)

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Runs a tool. A failure is returned as a result with `isError`, so that the model can act on the message."""
        try:
            wanted = json_body.convert(definitions.as_declared(name, arguments), TOOLS[name])
            content = await getattr(self, f"_{name}")(wanted)
        except CrossfindError as error:
            content = error.message + " Wait a few seconds, and call again." * isinstance(
                error, Busy | NotReady
            )
        except Exception:
            log.exception("A tool failed")
            content = "Something went wrong in the server. Tell the user to look at its log."
        else:
            return {"content": [{"type": "text", "text": content}] if isinstance(content, str) else content}
        return {"content": [{"type": "text", "text": content}], "isError": True}

    def _names(self) -> list[str]:
        with self._service.store.database.read() as db:
            return [each.name for each in self._caller.reached(db)]

    async def _chosen(self, collection: str | None) -> list[str]:
        names = await self._service.pools.reads.run(self._names)
        if collection and collection not in names:
            known = ", ".join(names[:_NAMES_SHOWN]) or "none yet"
            raise NotFound(
                f"There is no collection {shown(collection)}. Leave it out, or use one of: {known}."
            )
        return [collection] if collection else names

    async def _search(self, wanted: Search) -> str:
        names, offset = await self._chosen(wanted.collection), wanted.offset or 0
        limit = min(wanted.limit or _DEFAULT_HITS, _MOST_HITS, self._service.limits.results)
        request = SearchRequest(
            wanted.query,
            mode="auto",
            limit=limit,
            offset=offset,
            filter=wanted.filter,
            modality=wanted.modality,
            per_item=_PER_ITEM,
            min_relevance=0 if wanted.include_weak else None,
        )
        query, content = await self._service.pools.reads.run(
            queries.parse, request, (wanted.query,), self._service.limits
        )
        page = (await find(self._service, names, query, content, None)).page
        cited, room = [], _ROOM_FOR_HITS
        for number, hit in enumerate(page.hits, offset + 1):
            share = min(1400, _ROOM_FOR_HITS // len(page.hits))
            text = citations.cited(number, presenters.hit(self._links, hit), self._origin, share)
            if (room := room - len(text) - 2) < 0:
                break
            cited.append(text)
        advice = []
        if not cited:
            advice.append("Nothing fits. Try other words" + ", or no filter" * bool(wanted.filter) + ".")
        if len(cited) == limit or len(cited) < len(page.hits):
            advice.append(f'For more, search again with "offset": {offset + len(cited)}.')
        if page.left_out:
            advice.append('Weaker hits were left out. "include_weak": true gives them.')
        if await self._service.pools.reads.run(self._is_indexing, names):
            advice.append("Some files are still being indexed, so more may be found later.")
        return "\n\n".join([*cited, " ".join(advice)]).rstrip()

    def _is_indexing(self, names: list[str]) -> bool:
        with self._service.store.database.read() as db:
            return any(map(self._progress.at(db).is_busy, names))

    async def _read(self, wanted: Read) -> list[dict[str, Any]]:
        names = await self._chosen(wanted.collection)

        def holders() -> list[str]:
            with self._service.store.database.read() as db:
                return [name for name in names if item_keys(db, catalog.get(db, name).key, [str(wanted.id)])]

        if not (found := await self._service.pools.reads.run(holders)):
            raise NotFound(
                f"There is no item {shown(wanted.id)}. Use search, and pass a hit's `read` arguments."
            )
        if len(found) > 1:
            raise InvalidInput(
                f"Several collections have that id. Name one: {', '.join(found[:_NAMES_SHOWN])}."
            )
        return await self._service.pools.thumbnails.run(
            read_tool.read, self._service, self._links, self._origin, found[0], wanted
        )

    async def _list_collections(self, wanted: ListCollections) -> str:
        def listed() -> str:
            store, lines, room = self._service.store, list[str](), _ROOM_FOR_HITS
            with store.database.read() as db:
                outlook, offset = self._progress.at(db), wanted.offset or 0
                for each in self._caller.reached(db)[offset:]:
                    info = presenters.collection(store, outlook, store.view_in(db, each))
                    parts = ", ".join(f"{count:,} {modality}" for modality, count in info.modalities.items())
                    line = f"{info.name}: {info.count:,} items" + f" (parts: {parts})" * bool(parts)
                    line += ", still being indexed" * outlook.is_busy(info.name)
                    if (room := room - len(line) - 1) < 0:
                        return "\n".join(
                            [*lines, f'For more, call again with "offset": {offset + len(lines)}.']
                        )
                    lines.append(line)
            return "\n".join(lines) or "There are no collections yet."

        return await self._service.pools.reads.run(listed)

    async def _add_note(self, note: AddNote) -> str:
        self._caller.check_write()
        own = self._caller.key.collections if self._caller.key else ()
        name = self._caller.check(
            catalog.check_name(note.collection or (own[0] if len(own) == 1 else "notes"))
        )
        submitted = Submitted(title=note.title, text=note.text, metadata=note.metadata or {})
        with self._service.staging() as staging:
            accepting = partial(
                Accepted, [(None, lambda: submitted)], staging, self._service.limits, skip=False
            )
            # Waiting for a longer note to be embedded could exceed the MCP host's timeout.
            is_short = len(note.text) <= REPLY_CHARACTERS
            added = await add(
                self._service, name, await self._service.pools.decoding.run(accepting), wait=is_short
            )
        arguments = json.dumps({"collection": name, "id": added.ids[0]})
        return f"Saved.\nlink: {citations.link(self._origin, name, added.ids[0], 0)}\nread: {arguments}"
