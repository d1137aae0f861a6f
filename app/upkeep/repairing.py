"""Checks a data folder that no server is using, and mends it if asked."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from app.ingest.drafts import Draft
from index import checking, jobs
from index.errors import SetupError
from index.records import Collection, Item
from index.store import DATABASE_NAME, Change, Store


@dataclass(frozen=True)
class Finding:
    problem: str
    repair: str | None
    remains: bool
    repairable: bool


def _requeue(change: Change, collection: Collection, item: Item) -> bool:
    if collection.name.startswith("."):
        return True  # A reindex embeds whatever its twin lacks.
    if not item.source.kept or (item.source.given_vector and not item.text):
        return False
    draft = msgspec.msgpack.encode(Draft.of_stored(item).body)
    hashes = [medium.sha256 for medium in item.source.media]
    if not jobs.pending_for(change.db, collection.name, item.id):
        job = jobs.create(change.db, "add", collection.name, item.part_count)
        jobs.add_entries(
            change.db, job, [jobs.Entry(0, 0, item.id, item.part_count, item.metadata, draft, hashes)]
        )
    return True


def check(folder: Path, *, repair: bool) -> Iterator[Finding]:
    if not (folder / DATABASE_NAME).is_file():
        raise SetupError(f"{folder} has no crossfind database. Check --data.")
    with closing(Store(folder, upkeep=False)) as store:
        for problem in checking.problems(store, _requeue):
            done = problem.mend() if repair and problem.mend else None
            yield Finding(problem.message, done, problem.remains or not done, bool(problem.mend))
