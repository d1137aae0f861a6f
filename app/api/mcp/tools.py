"""What the tools do, for one caller."""

import base64
import json
import logging
from functools import partial
from typing import Any

from app.api import json_body, presenters, queries
from app.api.access import Caller
from app.api.links import Links, page_link
from app.api.mcp import citations, definitions
from app.api.mcp.definitions import REPLY_CHARACTERS, TOOLS, AddNote, Ask, ListCollections, Read, Search
from app.api.routes.ask import Asking, AskRequest
from app.api.search_schemas import SearchRequest
from app.ingest.accept import Accepted
from app.ingest.add import add
from app.ingest.items import Submitted
from app.ingest.progress import Progress
from app.runtime import readings, spans
from app.search import items, media
from app.search.items import WholeText
from app.search.run_search import find
from app.service import Service
from index.contract import DEFAULT_FLOOR, check_name
from index.errors import Busy, CrossfindError, InvalidInput, NotFound, NotReady, shown
from index.ranking.query import Page
from index.records import catalog
from index.records.snapshot import View
from index.records.types import Collection, Part
from index.storage.database import Connection

log = logging.getLogger(__name__)

_DEFAULT_HITS, _MOST_HITS, _PER_ITEM = 8, 25, 3
_ROOM_FOR_HITS = REPLY_CHARACTERS - 600
_NAMES_SHOWN, _UNDERSTOOD_CHARACTERS = 30, 400

_TEXT_CHARACTERS, _LEAD_IN = 8000, 1500
_PIXELS = 1_000_000  # MCP hosts would scale a larger picture down anyway.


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

    async def _chosen(self, collection: str | None) -> list[str]:
        names = await self._caller.collection_names(self._service)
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
            ids=list(wanted.ids) if wanted.ids else None,
            group_by=wanted.group_by,
            per_item=_PER_ITEM,
            min_relevance=DEFAULT_FLOOR if wanted.include_weak is False else None,
            ignore=wanted.ignore,
        )
        query, content, _ = await self._service.pools.reads.run(
            queries.parse, request, (wanted.query,), self._service.limits
        )
        page = (await find(self._service, names, query, content, None)).page
        hits, understood = [presenters.hit(self._links, hit) for hit in page.hits], _understood(page)
        cited, room = [], _ROOM_FOR_HITS - len(understood)
        share = min(1400, room // max(1, len(hits)))
        for number, hit in enumerate(hits, offset + 1):
            text = citations.cited(number, hit, self._origin, share)
            if (room := room - len(text) - 2) < 0:
                break
            cited.append(text)
        advice = list(filter(None, [queries.hint(page)]))
        if not cited:
            advice.append("Nothing fits. Try other words" + ", or no filter" * bool(wanted.filter) + ".")
        elif hits[0].weak and not offset:
            advice.append("Every hit is a weak match, so the files may not have the answer.")
        if len(cited) == limit or len(cited) < len(page.hits):
            advice.append(f'For more, search again with "offset": {offset + len(cited)}.')
        if page.left_out:
            advice.append('Weaker hits were left out. "include_weak": true gives them.')
        if await self._service.pools.reads.run(self._is_indexing, names):
            advice.append("Some files are still being indexed, so more may be found later.")
        return "\n\n".join([understood, *cited, " ".join(advice)]).strip()

    async def _ask(self, wanted: Ask) -> str:
        request = AskRequest(wanted.question, await self._chosen(wanted.collection))
        asking = await Asking.begin(self._service, self._caller, self._links, self._origin, request)
        reply = await asking.finished()
        sources = (
            f"[{each.n}] {citations.shortened(each.source, 200)}\nlink: {each.url}"
            for each in reply.citations
        )
        return "\n\n".join([reply.answer[:_TEXT_CHARACTERS], *sources])

    def _view(self, db: Connection, collection: Collection) -> View:
        return self._service.store.view_in(db, collection, self._service.reach)

    def _is_indexing(self, names: list[str]) -> bool:
        with self._service.store.database.read() as db:
            return any(map(self._progress.at(db).is_busy, names))

    async def _read(self, wanted: Read) -> list[dict[str, Any]]:
        names = await self._chosen(wanted.collection)

        def holders() -> list[str]:
            with self._service.store.database.read() as db:
                return [
                    name for name in names if self._view(db, catalog.get(db, name)).keys([str(wanted.id)])
                ]

        if not (found := await self._service.pools.reads.run(holders)):
            raise NotFound(
                f"There is no item {shown(wanted.id)}. Use search, and pass a hit's `read` arguments."
            )
        if len(found) > 1:
            raise InvalidInput(
                f"Several collections have that id. Name one: {', '.join(found[:_NAMES_SHOWN])}."
            )
        return await self._service.pools.thumbnails.run(
            _read_item, self._service, self._links, self._origin, found[0], wanted
        )

    async def _list_collections(self, wanted: ListCollections) -> str:
        def listed() -> str:
            store, lines, room = self._service.store, list[str](), _ROOM_FOR_HITS
            with store.database.read() as db:
                outlook, offset = self._progress.at(db), wanted.offset or 0
                for each in self._caller.reached(db)[offset:]:
                    info = presenters.collection(store, outlook, self._view(db, each))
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
        name = self._caller.check(check_name(note.collection or (own[0] if len(own) == 1 else "notes")))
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
        return f"Saved.\nlink: {page_link(self._origin, name, added.ids[0], 0)}\nread: {arguments}"


def _understood(page: Page) -> str:
    if not page.understood:
        return ""
    described = citations.shortened(readings.described(page.understood), _UNDERSTOOD_CHARACTERS)
    kinds = json.dumps(list(dict.fromkeys(reading.kind for reading in page.understood)))
    return f'Understood {described}. If that is wrong, search again with "ignore": {kinds}.'


def _read_item(service: Service, links: Links, origin: str, name: str, wanted: Read) -> list[dict[str, Any]]:
    with service.view(name) as view:
        whole = items.whole_text(view, view.key(str(wanted.id)))
    item, number = whole.item, _chosen_part(whole, wanted)
    start = whole.starts[number] if whole.starts else 0
    if wanted.cursor is not None:
        if (start := int(wanted.cursor)) >= len(whole.text):
            raise InvalidInput("The cursor is past the end. Read again without it.")
    elif wanted.part is not None:
        start = _after_space(whole.text, max(0, min(start - _LEAD_IN, len(whole.text) - _TEXT_CHARACTERS)))
    end = start + _TEXT_CHARACTERS
    end = len(whole.text) if end >= len(whole.text) else _after_space(whole.text, end - 100)
    part = whole.parts[number] if whole.parts else None
    place = spans.described(part.span, characters=False) if part and wanted.cursor is None else ""
    lines = [", ".join(filter(None, (citations.name_of(item.id, item.title, item.metadata), place)))]
    lines.append(f"link: {page_link(origin, name, item.id, number)}")
    lines += [f"file, for 12 hours: {origin}{url}"] if (url := presenters.item(links, item).media_url) else []
    lines += [f"metadata: {known}"] if (known := citations.facts(item.shown_metadata)) else []
    if item.status != "ready":
        lines.append(f"It could not be read: {item.error}" if item.error else "It is still being indexed.")
    if len(whole.text) > end - start:
        lines.append(f"Characters {start:,} to {end:,} of {len(whole.text):,}.")
        lines += [f'For what comes before, read with "cursor": "{max(0, start - _TEXT_CHARACTERS)}".'] * bool(
            start
        )
        lines += [f'To go on, read with "cursor": {json.dumps(str(end))}.'] * (end < len(whole.text))
    pictures = []
    try:
        pictures = _picture(service, whole, part) if part and wanted.cursor is None else []
    except CrossfindError as error:
        lines.append(f"Its picture cannot be shown. {error.message}")
    text = whole.text[start:end].strip() or ("" if pictures else "It has no text.")
    return [{"type": "text", "text": "\n".join([*lines, "", text]).rstrip()}, *pictures]


def _after_space(text: str, at: int) -> int:
    """Moves a position to just after the next whitespace within 100 characters, so that no word is cut in two. 0 stays 0."""
    return at and next((n + 1 for n in range(at, min(at + 100, len(text))) if text[n].isspace()), at)


def _chosen_part(whole: WholeText, wanted: Read) -> int:
    if wanted.page is not None:
        pages = [(part.span or {}).get("page") or (part.span or {}).get("slide") or 0 for part in whole.parts]
        if not any(pages) and wanted.page > 1:
            raise InvalidInput(
                "This item has no pages. Read without `page`, and go on with the cursor that is given."
            )
        if wanted.page > max(1, *pages, 1):
            raise InvalidInput(f"Its last page is {max(pages)}.")
        return next((number for number, page in enumerate(pages) if page >= wanted.page), 0)
    if wanted.part and wanted.part >= len(whole.parts):
        raise InvalidInput(
            f"It has {len(whole.parts)} parts, counted from 0. Search again, as it may have changed."
        )
    return wanted.part or 0


def _picture(service: Service, whole: WholeText, part: Part) -> list[dict[str, Any]]:
    if part.medium is None or not (part.modality in ("image", "video") or part.text_source == "ocr"):
        return []
    if not whole.item.origin.is_served:
        raise InvalidInput("This item's collection does not keep originals, so only its text can be read.")
    medium = whole.item.origin.media[part.medium]
    jpeg = media.thumbnail(service, medium.sha256, medium.type, _PIXELS, part.span or {})
    return [{"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(jpeg).decode()}]
