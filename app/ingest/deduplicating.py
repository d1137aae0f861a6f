"""For uploads that a person makes, with no ids: the same file is stored once, and a table replaces its older copy."""

import unicodedata
from dataclasses import dataclass, field, replace

from app.ingest.submitted import Submitted
from app.media import formats
from app.service import Service
from app.staging import StagedFile
from index import catalog, file_items
from index.errors import naming
from index.records import Item, about_of


@dataclass
class Deduplicator:
    service: Service
    collection: str
    duplicates: list[int] = field(default_factory=list)  # Their indexes in the request.
    _seen: set[str] = field(default_factory=set)

    def settled(self, index: int, submitted: Submitted) -> Submitted | None:
        """None if it is there already."""
        if (
            submitted.id is not None
            or not isinstance(file := submitted.file, StagedFile)
            or not submitted.filename
        ):
            return submitted
        with naming(submitted.filename):
            # The name of a withheld table must not replace the rows that were stored before.
            is_table = not submitted.withheld and (
                formats.family(formats.supported_type(file.path, submitted.filename)) == "table"
            )
        if is_table:
            about = about_of(submitted.metadata)
            place = "/".join(filter(None, (str(about.get("folder") or ""), submitted.filename)))
            table_id = f"table:{unicodedata.normalize('NFC', place)}"
            return replace(submitted, id=table_id, keep_metadata_from=table_id, replaces_table=True)
        stored = self._stored(file.sha256)
        if submitted.withheld and not stored:  # So that each name is found.
            return submitted
        if stored and stored.status == "failed" and not submitted.withheld:
            return replace(submitted, id=stored.id, keep_metadata_from=stored.id)
        if stored or file.sha256 in self._seen:
            self.duplicates.append(index)
            return None
        self._seen.add(file.sha256)
        return submitted

    def _stored(self, sha256: str) -> Item | None:
        with self.service.store.database.read() as db:
            collection = catalog.find(db, self.collection)
            return file_items.with_bytes(db, collection.key, sha256) if collection else None
