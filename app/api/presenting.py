"""Stored records as the wire shows them."""

from typing import Any

from msgspec import UNSET

from app.api import schemas
from app.api.links import Links
from index import jobs
from index.reading import View
from index.records import MODALITIES, Item, Medium, Modality, Part
from index.search import Hit
from index.storage.database import Connection, scalar
from index.store import Store


def _media_url(links: Links, item: Item, medium: Medium) -> str | None:
    return links.url(f"/media/{medium.sha256}", type=medium.type) if item.source.kept else None


def _thumbnail_url(links: Links, item: Item, medium: Medium, span: dict[str, Any] | None) -> str | None:
    if not item.source.kept or not medium.type.startswith(("image/", "video/", "application/pdf")):
        return None
    position = {key: value for key, value in (span or {}).items() if key in ("page", "start_s")}
    return links.url(f"/media/{medium.sha256}/thumbnail", **position)


def _part_fields(links: Links, item: Item, number: int, part: Part) -> dict[str, Any]:
    fields: dict[str, Any] = {"part": number, "modality": part.modality, "text": part.text, "span": part.span}
    if part.medium is not None:
        medium = item.source.media[part.medium]
        fields["media_type"], fields["media_url"] = medium.type, _media_url(links, item, medium)
        fields["thumbnail_url"] = _thumbnail_url(links, item, medium, part.span)
    return fields


def hit(links: Links, found: Hit, *, with_vector: bool = False) -> schemas.SearchHit:
    item = found.item
    return schemas.SearchHit(
        id=item.id,
        collection=found.collection,
        score=found.score,
        similarity=found.similarity,
        title=item.title,
        metadata=item.metadata,
        vector=found.part.vector.tolist() if with_vector else UNSET,
        **_part_fields(links, item, found.number, found.part),
    )


def item(links: Links, stored: Item, first_part: int = 0) -> schemas.ItemInfo:
    media = stored.source.media
    ranked: tuple[Modality, ...] = ("video", "image", "audio")
    leading = [(modality, m) for modality in ranked for m in media if m.type.startswith(modality)]
    modality: Modality = leading[0][0] if leading else "text"
    main = leading[0][1] if leading else next(iter(media), None)
    parts = [
        schemas.PartInfo(**_part_fields(links, stored, *p)) for p in enumerate(stored.parts or (), first_part)
    ]
    return schemas.ItemInfo(
        stored.id,
        stored.title,
        stored.text,
        stored.metadata,
        modality,
        stored.part_count,
        [schemas.MediumInfo(m.type, m.size, m.sha256, _media_url(links, stored, m)) for m in media],
        _media_url(links, stored, main) if main else None,
        _thumbnail_url(links, stored, main, None) if main else None,
        list(stored.source.segments) or UNSET,
        UNSET if stored.parts is None else parts,
    )


def collection(store: Store, view: View) -> schemas.CollectionInfo:
    stored, settings = view.collection, view.collection.settings
    counts = {
        modality: int((view.roster.modalities == code).sum()) for code, modality in enumerate(MODALITIES)
    }
    return schemas.CollectionInfo(
        stored.name,
        stored.item_count,
        stored.part_count,
        {modality: count for modality, count in counts.items() if count},
        stored.space.model,
        stored.space.revision,
        sorted(stored.graph_dimensions),
        settings.image_tokens,
        settings.chunk_tokens,
        settings.keep_originals,
        [schemas.IndexInfo(g.dimensions, g.count, g.bytes, g.status) for g in store.graphs.status(view)],
    )


def failures(failed: list[jobs.Failure]) -> list[schemas.FailedItem]:
    return [schemas.FailedItem(failure.index, failure.id, failure.message) for failure in failed]


def job(db: Connection, stored: jobs.Job) -> schemas.JobInfo:
    ids, failed = jobs.results(db, stored)
    done = stored.done + scalar(db, "SELECT count(*) FROM job_vectors WHERE job = ?", stored.key)
    total = max(stored.total, done + stored.active)  # It is an estimate until the last item is cut up.
    return schemas.JobInfo(
        stored.id,
        stored.kind,
        stored.collection,
        stored.status,
        stored.created_at,
        done,
        total,
        stored.error,
        ids,
        failures(failed),
    )
