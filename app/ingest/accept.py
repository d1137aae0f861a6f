"""Turns what a client sent into unread items, and refuses invalid input without reading any file's whole content."""

import hashlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import msgspec

from app.ingest.items import Submitted, items_of
from app.runtime.limits import Limits
from app.runtime.spool import Spool
from app.runtime.staging import StagedFile, Staging
from app.service import Service
from index.errors import InvalidInput, located, naming, shown
from index.queue.jobs import Failure
from index.records import confinement, sources
from index.records.edits import Edit
from index.records.types import Item

_BATCH = 1000


# An item's id, if it is known, and a function that parses the item. Parsing is deferred so that an item with a parsing error
# can be skipped too. The function returns None for an item that is not to be added after all.
Submission = tuple[str | None, Callable[[], Submitted | None]]


class RequestItem(NamedTuple):
    request_index: int  # All the rows of a table have the index of their file.
    item: Item


class SentFile(NamedTuple):
    """What a request says of one uploaded file, besides its items."""

    id: str
    is_named: bool  # Whether the client chose that id.
    sha256: str | None  # None if only its name is stored.
    sent: Edit
    has_id_column: bool
    keep_metadata: bool
    keep_metadata_from: str | None


class Accepted:
    """The validated, unread items of one request. With `skip`, invalid items go to `failed` instead of raising."""

    def __init__(
        self, submissions: Sequence[Submission], staging: Staging, limits: Limits, *, skip: bool
    ) -> None:
        self.staging = staging
        self.skip = skip
        self.ids: list[str] = []  # In the request's order, with repeats.
        self.failed: list[Failure] = []
        self.indexes = array("i")  # The request index of each entry in `ids`.
        self.files: dict[int, SentFile] = {}  # Keyed by request index.
        # By request index: the id of the item whose metadata a note is to keep.
        self.former_ids: dict[int, str] = {}
        self.named: set[int] = set()  # The request indexes for which the client chose the items' ids.
        self._items = Spool[RequestItem](staging)
        accepted = (
            each
            for index, (i, parse) in enumerate(submissions)
            for each in self._accept(index, i, parse, limits)
        )
        while batch := list(islice(accepted, _BATCH)):
            self._items.append(batch)
        self._repeats = self._find_repeats()

    def __iter__(self) -> Iterator[list[RequestItem]]:
        """Yields the valid items in batches, with each id only once."""
        failed, position = {failure.index for failure in self.failed}, 0
        for batch in self._items:
            sound = [each for each in batch if each.request_index not in failed]
            if first := [each for at, each in enumerate(sound, position) if at not in self._repeats]:
                yield first
            position += len(sound)

    def _accept(
        self, index: int, item_id: str | None, parse: Callable[[], Submitted | None], limits: Limits
    ) -> Iterator[RequestItem]:
        before = len(self.ids)
        try:
            with located(f"items[{index}]"):
                if (submitted := parse()) is None:
                    return
                submitted, first = _staged(submitted, self.staging), None
                for item in items_of(submitted, self.staging, limits):
                    first = first or item
                    self.ids.append(item.id)
                    self.indexes.append(index)
                    yield RequestItem(index, item)
        except InvalidInput as error:
            if not self.skip:
                raise
            self.failed.append(Failure(index, item_id, error.message))
            del self.ids[before:], self.indexes[before:]
            return
        if submitted.id is not None or submitted.id_field:
            self.named.add(index)
        if first and submitted.file is not None:
            self.files[index] = _sent_file(submitted, first)
        elif submitted.keep_metadata_from is not None:
            self.former_ids[index] = submitted.keep_metadata_from

    def _find_repeats(self) -> set[int]:
        """Returns the positions in `ids` that repeat an earlier id.

        Equal items sent with no id count as one item. Raises if the client itself chose the repeated id.
        """
        first: dict[str, int] = {}
        repeats = set()
        for position, (item_id, index) in enumerate(zip(self.ids, self.indexes, strict=True)):
            if item_id not in first:
                first[item_id] = index
            elif {first[item_id], index} & self.named:
                message = f"The id {shown(item_id)} is given twice, by items {first[item_id]} and {index}."
                raise InvalidInput(message, f"items[{index}].id")
            else:
                repeats.add(position)
        return repeats


def _staged(submitted: Submitted, staging: Staging) -> Submitted:
    if submitted.file is None or isinstance(submitted.file, StagedFile) or submitted.is_name_only:
        return submitted
    with naming(submitted.filename), located("file"):
        return replace(submitted, file=staging.add(submitted.file))


def _sent_file(submitted: Submitted, first: Item) -> SentFile:
    """Describes an uploaded file.

    A file sent with no id takes its item's id. A table or an archive has no item of its own, so its id is a hash of all that
    was sent.
    """
    sha256 = (
        submitted.file.sha256
        if isinstance(submitted.file, StagedFile) and not submitted.is_name_only
        else None
    )
    if submitted.id is not None:
        file_id = submitted.id
    elif first.origin.filename and not first.origin.inside:
        file_id = first.id
    else:
        sent = (
            sha256,
            submitted.filename,
            submitted.title,
            submitted.metadata,
            submitted.text_field,
            submitted.id_field,
        )
        file_id = hashlib.sha256(msgspec.json.encode(sent, order="sorted")).hexdigest()
    values = {name: value for name, value in submitted.metadata.items() if name != "_file"}
    return SentFile(
        file_id,
        submitted.id is not None,
        sha256,
        Edit(title=submitted.title, metadata=values),
        bool(submitted.id_field) and first.row_number is not None,
        submitted.keep_metadata,
        submitted.keep_metadata_from,
    )


@dataclass
class Deduplicator:
    """Skips duplicates among files that a person uploads with no ids, so that a file is stored once, whatever its name."""

    service: Service
    collection: str
    duplicates: list[int] = field(default_factory=list)  # The request indexes of the skipped files.
    _seen: set[str] = field(default_factory=set)

    def settled(self, index: int, submitted: Submitted) -> Submitted | None:
        """Returns the submission to add, or None if the file is a duplicate. A stored copy that has failed is replaced."""
        if (
            submitted.id is not None
            or submitted.skipped
            or not isinstance(file := submitted.file, StagedFile)
        ):
            return submitted
        stored = self._stored(file.sha256)
        # Copies of a withheld file are all added, so that each can be found by its name.
        if submitted.withheld and not stored:
            return submitted
        if stored and stored.status == "failed" and not submitted.withheld:
            return replace(submitted, id=stored.source_id, keep_metadata_from=stored.source_id)
        if stored or file.sha256 in self._seen:
            self.duplicates.append(index)
            return None
        self._seen.add(file.sha256)
        return submitted

    def _stored(self, sha256: str) -> Item | None:
        """Returns an item of the uploaded file that has this hash. Returns None if there is none, or its original was not
        kept.
        """
        with self.service.store.database.read() as db:
            is_reached = partial(confinement.is_free, db, self.collection)
            reach, copies = self.service.reach, sources.uploads_with(db, self.collection, sha256)
            source = next((each for each in copies if not reach or is_reached(reach, each.id)), None)
            item = sources.first_item(db, source.key) if source else None
        return item if item and item.origin.kept else None
