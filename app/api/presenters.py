"""Converts stored records to the API's reply structs."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET, UnsetType

from app.api import schemas
from app.api.links import Links
from app.api.search_schemas import Copy, SearchHit
from app.ingest.progress import Outlook
from app.media import formats
from index.contract import DEFAULT_FLOOR, MODALITIES
from index.queue import jobs, work_queue
from index.ranking.query import Hit
from index.records import annotations
from index.records.snapshot import View
from index.records.types import ANNOTATION_STAGES, BOX, Item, Medium, Part, Stage, box_of, is_telling
from index.storage.database import Connection
from index.store import Store
from index.vectors import Ints

T = TypeVar("T")


def _url(links: Links, item: Item, path: str, **parameters: object) -> str:
    if links.names_items:
        parameters["item"] = item.version.partition(".")[0]  # A version starts with the item's key.
    return links.url(path, **parameters)


def _media_url(links: Links, item: Item, medium: Medium) -> str | None:
    return _url(links, item, f"/media/{medium.sha256}", type=medium.type) if item.origin.is_served else None


def _thumbnail_url(links: Links, item: Item, medium: Medium, span: dict[str, Any] | None) -> str | None:
    if not item.origin.is_served:
        return None
    path = f"/media/{medium.sha256}/thumbnail"
    if span and "picture" in span:
        return _url(links, item, path, picture=int(span["picture"]), type=medium.type)
    if not formats.has_pictures(medium.type):
        return None
    position = {key: value for key, value in (span or {}).items() if key in ("page", "start_s")}
    position |= {"box": ",".join(map(str, box))} if (box := box_of(span)) else {}
    return _url(links, item, path, **position)


def _main_medium(item: Item) -> Medium | None:
    return next((medium for medium in item.origin.media if medium.modality == item.modality), None)


def span(item: Item, part: Part) -> dict[str, Any] | None:
    """Returns the part's span, together with the item's own position in its file: a sheet and row, or a message number."""
    is_shown = item.part_count != 1 or is_telling(part) or "start_line" in (part.span or ())
    own = part.span or {} if is_shown else {}
    about, shown = item.about, {name: value for name, value in own.items() if name not in BOX}
    if isinstance(about.get("sheet"), str) and isinstance(item.row_number, int):
        return {"sheet": about["sheet"], "row": item.row_number} | shown
    if item.origin.inside and isinstance(about.get("message"), int):
        return {"message": about["message"]} | shown
    return shown or None


def _part_fields(links: Links, item: Item, number: int, part: Part) -> dict[str, Any]:
    fields: dict[str, Any] = {"part": number, "modality": part.modality, "text": part.text}
    fields |= {
        "span": span(item, part),
        "text_source": part.text_source,
        "box": list(box_of(part.span)) or UNSET,
    }
    medium = (
        _main_medium(item)
        if not item.part_count
        else None
        if part.medium is None
        else item.origin.media[part.medium]
    )
    if medium:
        fields["media_type"], fields["media_url"] = medium.type, _media_url(links, item, medium)
        fields["thumbnail_url"] = _thumbnail_url(links, item, medium, part.span)
    return fields


def _or_unset(value: T | None) -> T | UnsetType:
    return UNSET if value is None else value


def hit(links: Links, found: Hit, *, with_vector: bool = False) -> SearchHit:
    item, relevance = found.item, found.candidate.relevance
    return SearchHit(
        id=item.id,
        collection=found.collection,
        score=found.score,
        similarity=found.similarity,
        title=item.title,
        metadata=item.shown_metadata,
        relevance=_or_unset(relevance),
        weak=UNSET if relevance is None else bool(relevance < DEFAULT_FLOOR),
        rerank_score=_or_unset(found.rerank_score),
        heading=_or_unset(found.heading),
        highlights=_or_unset(found.highlights),
        copies=[Copy(*copy) for copy in found.copies] or UNSET,
        similar=[Copy(*other) for other in found.similar] or UNSET,
        vector=found.part.vector.tolist() if with_vector and found.part.vector is not None else UNSET,
        **_part_fields(links, item, found.number, found.part),
    )


def item(links: Links, stored: Item, part_numbers: Iterable[int] = ()) -> schemas.ItemInfo:
    media, main = stored.origin.media, _main_medium(stored)
    parts = [
        schemas.PartInfo(**_part_fields(links, stored, *p))
        for p in zip(part_numbers, stored.parts or (), strict=False)
    ]
    return schemas.ItemInfo(
        stored.id,
        stored.title,
        stored.annotations.edits.pages.get(1, stored.text) if stored.modality == "image" else stored.text,
        stored.shown_metadata,
        stored.modality,
        stored.part_count,
        [schemas.MediumInfo(m.type, m.size, m.sha256, _media_url(links, stored, m)) for m in media],
        _media_url(links, stored, main) if main else None,
        _thumbnail_url(links, stored, main, None) if main else None,
        stored.status,
        stored.error,
        stored.version,
        stored.source_id,
        stored.annotation_error or UNSET,
        list(annotations.transcript(stored)) or UNSET,
        UNSET if stored.parts is None else parts,
    )


def _pending(outlook: Outlook, view: View, reached: Ints | None) -> schemas.PendingWork:
    whole = outlook.with_annotation(view.collection)
    if reached is None:
        return schemas.PendingWork(whole.read, whole.embed, whole.annotate, whole.eta_s, whole.paused)
    left = work_queue.left_among(view.db, view.collection.key, reached)
    read, annotate = left[Stage.READ] + left[Stage.OPEN], sum(left[each] for each in ANNOTATION_STAGES)
    # The cause of a pause may name a folder outside the key's filter.
    paused = "Indexing is paused. The server's owner can see why." if whole.paused and left else None
    return schemas.PendingWork(read, left[Stage.EMBED], annotate, whole.eta_s if left else 0, paused)


def collection(store: Store, outlook: Outlook, view: View) -> schemas.CollectionInfo:
    stored, settings = view.collection, view.collection.settings
    reached = view.matching_items(None) if view.reach else None
    placeholders = work_queue.placeholder_counts(view.db, stored.key, reached)
    shown = view.parts.visible if reached is None else np.isin(view.parts.items, reached)
    modalities = view.parts.modalities if shown is None else view.parts.modalities[shown]
    graphs = store.graphs.status(view) if reached is None else []
    counts = {
        modality: int((modalities == code).sum()) - placeholders[modality]
        for code, modality in enumerate(MODALITIES)
    }
    return schemas.CollectionInfo(
        stored.name,
        stored.item_count if reached is None else len(reached),
        sum(counts.values()),
        {modality: count for modality, count in counts.items() if count},
        stored.space.model,
        stored.space.revision,
        sorted(stored.graph_dimensions),
        settings.image_tokens,
        settings.chunk_tokens,
        settings.chunk_overlap_tokens,
        settings.keep_originals,
        settings.ocr,
        settings.transcribe,
        settings.language,
        [schemas.IndexInfo(g.dimensions, g.count, g.bytes, g.status) for g in graphs],
        _pending(outlook, view, reached),
        len(view.reached(work_queue.unfinished_items(view.db, stored.key, failed=True))),
    )


def failures(failed: list[jobs.Failure]) -> list[schemas.FailedItem]:
    return [schemas.FailedItem(failure.index, failure.id, failure.message) for failure in failed]


def job(db: Connection, outlook: Outlook, stored: jobs.Job, *, with_ids: bool) -> schemas.JobInfo:
    pending = outlook.of_job(stored)
    status = ("running" if outlook.has_started(stored) else "queued") if stored.is_open else stored.status
    return schemas.JobInfo(
        stored.id,
        stored.kind,
        stored.collection,
        status,
        stored.created_at,
        stored.done,
        stored.done + max(1, pending.expected_parts) if stored.is_open else stored.total,
        stored.error,
        failures(jobs.failures(db, stored)),
        pending.eta_s,
        pending.paused,
        jobs.stored_ids(db, stored) if with_ids else UNSET,
    )
