"""Walks through the files inside an archive, a mailbox or a message, and those inside them."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from app.limits import Limits
from app.media import formats
from app.media.formats.archives import Bomb, check_unpacked
from app.media.reader import Facts, Member
from app.staging import StagedFile, Staging
from index.errors import InvalidInput, TooLarge, Unsupported
from index.records import Metadata

_MOST_TOO_DEEP = 16  # More is no accident.
_HANDED_DOWN = ("sender", "subject", "date", "message")  # From a message to its attachments.


@dataclass(frozen=True)
class Unpacked:
    """A file, or why it cannot be read."""

    inside: tuple[str, ...]  # Its name, after those of the members that it lies in.
    about: Metadata = field(default_factory=dict)
    staged: StagedFile | None = None
    facts: Facts | None = None
    fault: InvalidInput | None = None

    @property
    def name(self) -> str:
        return self.inside[-1].rpartition("/")[2]


def has_members(media_type: str) -> bool:
    return formats.family(media_type) in ("archive", "mail")


class Unpacker:
    """For one outermost file, whose limits hold for all that is in it. Unless `keeps`, a member lasts until the next."""

    def __init__(self, staging: Staging, limits: Limits, size: int, *, keeps: bool) -> None:
        self._staging, self._limits, self._size, self._keeps = staging, limits, size, keeps
        self._bytes = self._count = self._too_deep = 0

    def members(self, outer: Unpacked, filename: str) -> Iterator[Unpacked]:
        """An archive among them is not given itself, unless it is faulty."""
        assert outer.staged and outer.facts
        path, media_type = outer.staged.path, outer.facts.type
        sizes = list(formats.member_sizes(path, media_type, self._limits))
        self._check(self._bytes + sum(sizes), self._count + len(sizes))
        known = outer.about | outer.facts.about
        handed_down = {name: known[name] for name in _HANDED_DOWN if name in known}
        for member in formats.members(path, media_type, filename, self._limits):
            self._count += 1
            self._check(self._bytes, self._count)
            yield from self._member(
                member, Unpacked((*outer.inside, member.name), handed_down | member.about)
            )

    def _member(self, member: Member, found: Unpacked) -> Iterator[Unpacked]:
        with ExitStack() as stack:
            staging = self._staging if self._keeps else stack.enter_context(self._staging.inner())
            is_given = False
            try:
                if len(found.inside) > self._limits.archive_depth:
                    self._too_deep += 1
                    kind = Bomb if self._too_deep > _MOST_TOO_DEEP else TooLarge
                    raise kind(
                        f"It has files {len(found.inside)} deep in others, {self._limits.over('archive_depth')}."
                    )
                staged = staging.add_blocks(self._counted(member))
                facts = formats.file_facts(staged.path, found.name, self._limits)
                found = replace(found, staged=staged, facts=facts)
                if is_given := formats.family(facts.type) != "archive":
                    yield found
                if has_members(facts.type):
                    yield from self.members(found, found.name)
            except Bomb:
                raise
            except InvalidInput as error:
                if not is_given:  # A message whose attachments cannot be told fails when it is read.
                    yield replace(found, fault=error)

    def _counted(self, member: Member) -> Iterator[bytes]:
        for block in member.blocks():
            self._bytes += len(block)
            self._check(self._bytes, self._count)
            yield block

    def _check(self, size: int, count: int) -> None:
        check_unpacked(size, self._size, self._limits)
        if count > self._limits.archive_members:
            raise Bomb(f"It holds {count:,} files or more, {self._limits.over('archive_members')}.")


def is_skipped(fault: InvalidInput, name: str, size: int | None) -> bool:
    """Whether a file is merely of a kind that is not read, and its name promised no other."""
    is_promising = size != 0 and name.lower().endswith(formats.PROMISING_SUFFIXES)
    return isinstance(fault, Unsupported) and not is_promising
