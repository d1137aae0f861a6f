"""The two steps that every upload and every watched file goes through: `Preparer.prepare`, and then a `Commit`."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from app.ingest.accept import RequestItem
from app.ingest.items import as_refused
from app.ingest.read import ItemReader
from app.ingest.versions import NewVersion
from index.errors import InvalidInput
from index.queue import jobs
from index.queue.jobs import Member
from index.queue.work_queue import Requester
from index.records import hidden_versions, reuse, sources
from index.records.hidden_versions import ITEMS_IN_A_STEP
from index.records.item_writer import Draft, ItemWriter, WriteOutcome
from index.records.types import Item
from index.storage.database import Connection


@dataclass(frozen=True)
class Preparer:
    reader: ItemReader
    snapshot: Callable[[], AbstractContextManager[Connection]]
    keeps_refused: bool = False  # Whether the bytes of a member that cannot be read are stored.

    def prepare(self, item: Item, *, is_urgent: bool, verify: bool = False) -> Item:
        """Returns the item with its parts if it `is_urgent` or a copy, and otherwise unread, for the worker to read.

        A copy is read at once, because the item whose vectors it reuses may be about to be deleted. A member that cannot be read
        is returned as a failed item, so that it does not fail the rest of its file.
        """
        if item.origin.name_only:
            return item
        with self.snapshot() as db:
            alike = reuse.same_content(db, self.reader.space, self.reader.settings, item)
            is_urgent = is_urgent or alike is not None or reuse.has_original(db, item)
        try:
            return self.reader.read(item, alike, verify=verify) if is_urgent else item
        except InvalidInput as error:
            if not (item.origin.inside and item.origin.media):
                raise
            return as_refused(item, error.message, keeps=self.keeps_refused)


class _Entry(NamedTuple):
    position: int  # Among all the items of the commit.
    request_index: int
    item: Item


class Commit:
    """Stores prepared items, so that they all appear together. Run all of `steps`, and then call `finish`.

    `versions` has each file's new version by its request index. An item with no version is a note.
    """

    def __init__(
        self,
        versions: Mapping[int, NewVersion],
        requester_of: Callable[[int], Requester | None],
        draft_keys: set[int],
        *,
        unread_replaces: bool = False,
    ) -> None:
        """`draft_keys` is the set that `Store.drafting` gives."""
        self.outcomes = Counter[WriteOutcome]()
        self._versions, self._requester_of = versions, requester_of
        self._draft_keys, self._unread_replaces = draft_keys, unread_replaces
        self._drafts: dict[int, Draft] = {}
        self._rest: list[_Entry] = []  # The items that are left for the last transaction.
        self._parts_done = Counter[int]()

    def steps(
        self,
        items: Iterable[RequestItem],
        counts: Mapping[int, int],
        transaction: Callable[[], AbstractContextManager[ItemWriter]],
    ) -> Iterator[bool]:
        """Stores long files as hidden drafts, in short transactions, and yields after each of them.

        `counts` has the number of items for each request index.
        """
        is_long = sum(count for count in counts.values() if count > 1) > 2 * ITEMS_IN_A_STEP

        def drafted() -> Iterator[_Entry]:
            for position, (index, item) in enumerate(items):
                if is_long and counts[index] > 1:
                    yield _Entry(position, index, item)
                else:
                    self._rest.append(_Entry(position, index, item))

        waiting = drafted()
        while batch := list(islice(waiting, ITEMS_IN_A_STEP)):
            with transaction() as writer:
                for index in {entry.request_index for entry in batch}:
                    self._use_draft(writer, index)
                self._put(writer, batch)
            self._parts_done += writer.effects.parts_done
            yield True

    def finish(self, writer: ItemWriter, indexes: Container[int], spared: Container[int] = ()) -> None:
        """Makes the items with these request indexes appear, and removes the items that their files no longer have.

        `spared` has the keys of stored items that must stay, even though the new version does not list them.
        """
        db = writer.db
        versions = {index: version for index, version in self._versions.items() if index in indexes}
        for index in self._drafts.keys() & versions.keys():
            hidden_versions.check_current(writer, self._drafts[index])
        # A job does not exist until the last transaction, so the steps could not count their finished parts for it.
        writer.effects.parts_done += self._parts_done
        undos = {index: version.undo(db) for index, version in versions.items() if self._job_of(index)}
        lost: dict[int, set[int]] = {}
        for index, version in versions.items():
            if undos.get(index):
                self._use_draft(writer, index)
            source = version.store(db, writer.view.collection.name)
            lost[index] = set(sources.item_keys(db, source) if version.replaces is None else version.replaces)
        staying = self._put(writer, [entry for entry in self._rest if entry.request_index in indexes])
        gone: list[int] = []
        for index, version in versions.items():
            draft = self._drafts.get(index)
            old = [
                key
                for key in lost[index].difference(draft.shared if draft else ())
                if key not in staying and key not in spared
            ]
            if not draft and len(old) <= ITEMS_IN_A_STEP:
                gone += old
                continue
            assert version.source
            draft = draft or self._use_draft(writer, index)
            hidden_versions.publish(writer, draft, version.source, old, self._job_of(index), undos.get(index))
        writer.remove(gone, replaced=True)

    def _job_of(self, index: int) -> int:
        return requester.job if (requester := self._requester_of(index)) else 0

    def _use_draft(self, writer: ItemWriter, index: int) -> Draft:
        if draft := self._drafts.get(index):
            hidden_versions.check_exists(writer, draft)
            return draft
        draft = self._drafts[index] = hidden_versions.begin(writer, self._requester_of(index) or Requester())
        self._draft_keys.add(draft.key)
        return draft

    def _put(self, writer: ItemWriter, entries: list[_Entry]) -> set[int]:
        """Writes the entries, and returns the keys of their items."""
        keys = set[int]()

        def destination(entry: _Entry) -> tuple[Draft | None, Requester | None, bool]:
            index, version = entry.request_index, self._versions.get(entry.request_index)
            is_read_again = bool(version and version.reads_again and entry.item.origin.is_file)
            return self._drafts.get(index), self._requester_of(index), is_read_again

        for (draft, requester, is_read_again), some in groupby(entries, destination):
            # Rows of two watched tables may share an id, which one write may not repeat.
            while batch := {entry.item.id: entry for entry in islice(some, ITEMS_IN_A_STEP)}:
                for _, index, item in batch.values():
                    item.source = self._versions[index].source if index in self._versions else None
                items = [entry.item for entry in batch.values()]
                written = writer.put(
                    items,
                    requester,
                    unread_replaces=self._unread_replaces,
                    draft=draft,
                    are_read_again=is_read_again,
                )
                self.outcomes.update(outcome for _, outcome in written.values())
                keys.update(key for key, _ in written.values())
                if requester and requester.job:
                    members = (self._member(entry, *written[item_id]) for item_id, entry in batch.items())
                    jobs.add_members(writer.db, requester.job, members)
        return keys

    def _member(self, entry: _Entry, key: int, outcome: WriteOutcome) -> Member:
        # A cancel removes only the items that replaced nothing, and that are not part of a file that replaced something.
        version = self._versions.get(entry.request_index)
        is_new = outcome == "added" and not (version and version.is_replacement)
        return Member(entry.position, entry.request_index, entry.item.id, key, is_new)
