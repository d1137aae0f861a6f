"""Updates a stored item with new text: the results of OCR or speech recognition, or the user's corrections."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from app.ingest.items import check_segments
from app.ingest.read import ItemReader
from app.media.reader import WINDOW_SECONDS
from app.models.embedder.interface import Embedder
from app.runtime.limits import Limits
from index.change import Change
from index.errors import Conflict, InvalidInput
from index.records.inputs import Content
from index.records.snapshot import read_parts
from index.records.types import Annotations, Collection, Item, Origin, Part, TimedText
from index.vectors import to_bytes


@dataclass(frozen=True)
class Correction:
    """None leaves a field as it is."""

    title: str | None = None
    text: str | None = None
    page: int | None = None
    segments: Sequence[TimedText] | None = None


def _reader(embedder: Embedder, limits: Limits, collection: Collection) -> ItemReader:
    return ItemReader(embedder, collection.space, collection.settings, limits, Path, threading.Event(), False)


def revise(
    change: Change, embedder: Embedder, limits: Limits, collection: Collection, key: int, item: Item
) -> None:
    """Stores the changed annotations of the stored `item`, and updates its parts to match.

    If the item is unread, the annotations are applied when it is read.
    """
    title, parts = item.annotations.edits.title, read_parts(change.db, collection.key, key, vectors=False)
    is_retitled = title is not None and (title or None) != item.title
    item = replace(item, title=title or None) if is_retitled else item
    if parts and not item.has_own_text:
        item = _reader(embedder, limits, collection).revised(item, parts, is_retitled=is_retitled)
        _keep_media_inputs(parts, item.parts or [])
    change.items(collection).revise(key, item)


def _keep_media_inputs(stored: list[Part], revised: list[Part]) -> None:
    """Copies the input hashes of the stored picture and sound parts to the revised parts, so that they keep their vectors.

    Text does not affect those vectors. They may date from earlier settings, with no original kept to compute new ones from.
    """
    pairs = zip(
        *([(n, p) for n, p in enumerate(own) if p.modality != "text"] for own in (stored, revised)),
        strict=True,
    )
    for (was_at, before), (is_at, part) in pairs:
        if before.input or was_at == is_at:
            part.input = before.input


def correct(
    change: Change,
    embedder: Embedder,
    limits: Limits,
    collection: Collection,
    key: int,
    item: Item,
    new: Correction,
) -> None:
    if new.page is not None and new.text is None:
        raise InvalidInput(
            "`page` says which page a corrected `text` is for. Give `text` too, or leave `page` out.", "page"
        )
    if new.segments is not None:
        check_segments(new.segments or [TimedText(0, 0, "")], item.origin.media)
    if item.has_own_text:
        _replace(change, _reader(embedder, limits, collection), collection, key, item, new)
        return
    edits = item.annotations.edits
    edits = edits if new.title is None else structs.replace(edits, title=new.title)
    if new.segments is not None:
        edits = structs.replace(edits, segments=tuple(new.segments))
    if new.text is None:
        pass
    elif item.modality in ("audio", "video"):
        if new.segments is not None or new.page is not None:
            raise InvalidInput("A recording takes text or segments, and has no pages.", "text")
        edits = structs.replace(edits, segments=(TimedText(0, WINDOW_SECONDS, new.text),) if new.text else ())
    elif item.modality == "image" or any(medium.type == "application/pdf" for medium in item.origin.media):
        edits = structs.replace(
            edits, pages=edits.pages | {_page(change, collection, key, new.page): new.text}
        )
    elif new.page is not None or item.origin.name_only:
        raise InvalidInput(
            "The file is stored by its name only, so it has no text to correct."
            if item.origin.name_only
            else "The item has no pages.",
            "text",
        )
    else:
        edits = structs.replace(edits, text=new.text)
    item.annotations = structs.replace(item.annotations, edits=edits)
    revise(change, embedder, limits, collection, key, item)


def _page(change: Change, collection: Collection, key: int, wanted: int | None) -> int:
    parts = read_parts(change.db, collection.key, key, vectors=False)
    if not parts:
        raise Conflict(
            "The item has not been read yet, so it has no text to correct. Try again once it has been indexed.",
            "text",
        )
    pages = {int((part.span or {}).get("page", 1)) for part in parts}
    if wanted is None and len(pages) > 1:
        raise InvalidInput(
            f"The item has {len(pages)} pages. Give the number of the page to correct in `page`.", "page"
        )
    if wanted is not None and wanted not in pages:
        raise InvalidInput(f"The item has no page {wanted}, or it is blank.", "page")
    return wanted or min(pages)


def _replace(
    change: Change, reader: ItemReader, collection: Collection, key: int, item: Item, new: Correction
) -> None:
    """Corrects an item whose text came from the client by replacing its content, as if it had been added with the new text."""
    if new.page is not None:
        raise InvalidInput("The item has no pages. Leave `page` out.", "page")
    if item.origin.media and not item.origin.kept:
        raise Conflict(
            "This item's text is embedded together with media that were not kept, so it cannot be corrected. Add the item again with the new text.",
            "text",
        )
    title = item.title if new.title is None else new.title or None
    text = item.text if new.text is None else new.text
    origin = (
        item.origin if new.segments is None else structs.replace(item.origin, segments=tuple(new.segments))
    )
    given = read_parts(change.db, collection.key, key)[:1] if origin.given_vector else []
    vector = next((to_bytes(part.vector) for part in given if part.vector is not None), None)
    sent = Origin(origin.media, segments=origin.segments, given_vector=origin.given_vector)
    # A row's digest has no origin in it, and must equal that of the same row in the table's next version.
    digest = (Content(title, text) if item.source else Content(title, text, sent, vector)).digest()
    item = replace(item, digest=digest, title=title, text=text, origin=origin, annotations=Annotations())
    if given:
        item.parts = [replace(given[0], text=text)]
    elif not origin.media:
        item = reader.read(item)
    change.items(collection).revise(key, item, is_new_content=True)
