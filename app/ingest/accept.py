"""Turns what a client sent into unread items, and refuses what is wrong without reading any file through."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from app.inference.content import arranged
from app.ingest.file_items import file_items
from app.ingest.submitted import Submitted, check_segments, new_item
from app.limits import Limits
from app.media import formats
from app.spool import Spool
from app.staging import Staging
from index.errors import InvalidInput, TooLarge, located, naming, shown
from index.inputs import CHARACTERS_PER_TOKEN, USUAL_TOKENS, Content
from index.jobs import Failure
from index.records import Item, Medium, Part, Source
from index.vectors import to_bytes

_BATCH = 1000


# An item's id, if it is known, and a function that parses the item, so that its faults can be skipped too.
# That gives None for one that is not to be added after all.
Submission = tuple[str | None, Callable[[], Submitted | None]]


class RequestItem(NamedTuple):
    request_index: int  # The rows of a table share their file's.
    item: Item


class Accepted:
    """A request's items."""

    def __init__(
        self, submissions: Sequence[Submission], staging: Staging, limits: Limits, *, skip: bool
    ) -> None:
        self.staging = staging
        self.skip = skip
        self.ids: list[str] = []  # In the request's order, with repeats.
        self.failed: list[Failure] = []
        self.former_ids: dict[int, str] = {}  # By index: whose metadata is to be kept.
        self.file_ids: dict[int, str] = {}  # By index, where the client chose one.
        self.tables: set[int] = set()  # The indexes of those that replace a table of their name.
        self._items = Spool[RequestItem](staging)
        self._indexes = array("i")  # Of each of `ids`.
        self._named: set[int] = set()  # The indexes whose ids the client chose.
        accepted = (
            each
            for index, (i, parse) in enumerate(submissions)
            for each in self._accept(index, i, parse, limits)
        )
        while batch := list(islice(accepted, _BATCH)):
            self._items.append(batch)
        self._repeats = self._find_repeats()

    def __iter__(self) -> Iterator[list[RequestItem]]:
        """In batches, with each id once."""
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
                for item in items_of(submitted, self.staging, limits):
                    self.ids.append(item.id)
                    self._indexes.append(index)
                    yield RequestItem(index, item)
        except InvalidInput as error:
            if not self.skip:
                raise
            self.failed.append(Failure(index, item_id, error.message))
            del self.ids[before:], self._indexes[before:]
            return
        if submitted.id is not None or submitted.id_field:
            self._named.add(index)
        if submitted.id is not None and submitted.file is not None:
            self.file_ids[index] = submitted.id
        if submitted.replaces_table:
            self.tables.add(index)
        if submitted.keep_metadata_from is not None:
            self.former_ids[index] = submitted.keep_metadata_from

    def _find_repeats(self) -> set[int]:
        """An id that a client gave twice is a fault. Equal items with no id are simply one item."""
        first: dict[str, int] = {}
        repeats = set()
        for position, (item_id, index) in enumerate(zip(self.ids, self._indexes, strict=True)):
            if item_id not in first:
                first[item_id] = index
            elif {first[item_id], index} & self._named:
                message = f"The id {shown(item_id)} is given twice, by items {first[item_id]} and {index}."
                raise InvalidInput(message, f"items[{index}].id")
            else:
                repeats.add(position)
        return repeats


def items_of(
    submitted: Submitted, staging: Staging, limits: Limits, *, keeps_members: bool = True
) -> Iterator[Item]:
    """One, or one for each row of a table and each member of an archive."""
    _check_combination(submitted)
    if submitted.file is not None:
        with naming(submitted.filename):
            yield from file_items(submitted, staging, limits, keeps_members=keeps_members)
        return
    arranged(submitted.text, submitted.media)
    media, expected_parts = [], len(submitted.text or "") // (CHARACTERS_PER_TOKEN * USUAL_TOKENS["text"])
    for attachment in submitted.media:
        with located(attachment.param):
            staged = staging.add(attachment.blob)
            facts = formats.medium_facts(staged.path, attachment.field, limits)
        media.append(Medium(attachment.field, staged.sha256, facts.type, staged.size))
        expected_parts += facts.expected_parts
    check_segments(submitted.segments, media)
    vector = submitted.vector
    source = Source(tuple(media), segments=tuple(submitted.segments), given_vector=vector is not None)
    content = Content(submitted.title, submitted.text, source, None if vector is None else to_bytes(vector))
    item = new_item(submitted.id, content, submitted.metadata, limits, expected_parts)
    if vector is not None:
        item.parts = [Part("text", vector, submitted.text)]
    yield item


def _check_combination(submitted: Submitted) -> None:
    if submitted.file is not None:
        if submitted.text is not None or submitted.media or submitted.vector is not None:
            raise InvalidInput("A file is an item by itself: leave out text, media and vector.", "file")
        if not submitted.filename:
            raise InvalidInput("A file needs its filename.", "filename")
        if len(submitted.filename.encode()) > 4096:
            raise TooLarge("A filename may have 4,096 bytes.", "filename")
    elif submitted.filename or submitted.text_field or submitted.id_field:
        raise InvalidInput("filename, text_field and id_field go with a file.", "file")
    elif submitted.vector is not None and submitted.media:
        raise InvalidInput("A vector may come with text, but not with media.", "vector")
    elif submitted.text is None and not submitted.media and submitted.vector is None:
        raise InvalidInput("An item needs text, image, audio, video, file or vector.")
