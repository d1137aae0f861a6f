"""Walks through the files inside an archive, a mailbox, a message or a document, and those inside them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from app.media import formats, secret_files
from app.media.formats import known
from app.media.formats.archives import Bomb, check_unpacked
from app.media.reader import Facts, Member
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging
from index.errors import InvalidInput, TooLarge, Unsupported
from index.records.types import Metadata

log = logging.getLogger(__name__)

# A file with more members than this beyond the depth limit is treated as an archive bomb.
_MOST_TOO_DEEP = 16
# The facts that attachments inherit from their message.
_HANDED_DOWN = ("sender", "subject", "date", "message")


@dataclass(frozen=True)
class Unpacked:
    """An outermost file or one of its members, with either its staged bytes or the reason why it cannot be read."""

    # The names of the members that contain it, outermost first, and then its own name.
    inside: tuple[str, ...]
    about: Metadata = field(default_factory=dict)
    staged: StagedFile | None = None
    facts: Facts | None = None
    fault: InvalidInput | None = None
    withheld: str | None = None  # The kind of secret that it is.
    has_secret: bool = False  # Whether its bytes include a withheld member.
    # For a member that cannot be unpacked: the archive that holds its bytes.
    archive: "Unpacked | None" = None

    @property
    def name(self) -> str:
        return self.inside[-1].rpartition("/")[2]


def has_members(media_type: str) -> bool:
    """Whether a file of this type may have members. `Facts.has_attachments` tells whether a document has any."""
    row = known.BY_TYPE.get(media_type)
    is_office_file = row is not None and row.family in ("document", "table") and row.is_native
    return is_office_file or formats.family(media_type) in ("archive", "mail", "pages")


class Unpacker:
    """Unpacks one outermost file. The limits apply to the total of everything inside that file.

    Unless `keeps` is set, a member's bytes are deleted when the next member is asked for.
    """

    def __init__(
        self,
        staging: Staging,
        limits: Limits,
        size: int,
        *,
        keeps: bool,
        include_secrets: bool,
        is_stored: Callable[[str, str, Metadata], bool] | None = None,
    ) -> None:
        """`is_stored` is called with each top-level member's name, hash and facts. If it returns True, the member is skipped."""
        self._is_stored, self.has_left_out = is_stored, False
        self._staging, self._limits, self._size, self._keeps = staging, limits, size, keeps
        self._include_secrets = include_secrets
        self._bytes = self._count = self._too_deep = self._withheld = 0

    def files(self, outer: Unpacked, filename: str) -> Iterator[Unpacked]:
        """Yields the file itself, and then its members. An archive is not yielded itself, unless it is a faulty member."""
        return self._files(outer, filename, self._staging if self._keeps else None)

    def _files(self, file: Unpacked, filename: str, kept_in: Staging | None) -> Iterator[Unpacked]:
        assert file.facts
        if formats.family(file.facts.type) == "archive":
            yield from self._members(file, filename, kept_in)
        elif file.facts.has_attachments:
            yield from self._with_attachments(file, filename, kept_in)
        else:
            yield file

    def _with_attachments(self, file: Unpacked, filename: str, kept_in: Staging | None) -> Iterator[Unpacked]:
        """Yields a message or a document, and then its attachments.

        The attachments are unpacked first, because the file's own bytes may not be served if one of them is a secret.
        """
        with ExitStack() as stack:
            staging, attachments = kept_in or stack.enter_context(self._staging.inner()), list[Unpacked]()
            try:
                attachments.extend(self._members(file, filename, staging))
            except Bomb:
                raise
            except InvalidInput as error:
                # The file's own text may still be readable. If it is not, reading it reports the fault.
                log.warning("The attachments of %s could not all be listed: %s", filename, error.message)
            yield replace(file, has_secret=any(each.withheld for each in attachments))
            yield from attachments

    def _members(self, outer: Unpacked, filename: str, kept_in: Staging | None) -> Iterator[Unpacked]:
        assert outer.staged and outer.facts
        path, media_type = outer.staged.path, outer.facts.type
        sizes = list(formats.member_sizes(path, media_type, self._limits))
        self._check(self._bytes + sum(sizes), self._count + len(sizes))
        about = outer.about | outer.facts.about
        handed_down = {name: about[name] for name in _HANDED_DOWN if name in about}
        withheld_before, stuck = self._withheld, list[Unpacked]()
        for member in formats.members(path, media_type, filename, self._limits):
            self._count += 1
            self._check(self._bytes, self._count)
            named = Unpacked((*outer.inside, member.name), handed_down | member.about)
            for file in self._member(member, named, kept_in):
                if self._keeps and file.fault and not file.staged and file.inside == named.inside:
                    stuck.append(file)
                else:
                    yield file
        # Members that could not be unpacked come last. The archive is stored in their place only if it holds no secret, which
        # is known only at the end.
        archive = replace(outer, has_secret=self._withheld > withheld_before)
        yield from (replace(file, archive=archive) for file in stuck)

    def _member(self, member: Member, found: Unpacked, kept_in: Staging | None) -> Iterator[Unpacked]:
        with ExitStack() as stack:
            staging = kept_in or stack.enter_context(self._staging.inner())
            withheld_before = self._withheld
            try:
                if len(found.inside) > self._limits.archive_depth:
                    self._too_deep += 1
                    kind = Bomb if self._too_deep > _MOST_TOO_DEEP else TooLarge
                    raise kind(
                        f"It has files that are nested {len(found.inside)} deep, {self._limits.over('archive_depth')}."
                    )
                staged = staging.add_blocks(self._counted(member))
                is_stored = self._is_stored if len(found.inside) == 1 else None
                if is_stored and is_stored(member.name, staged.sha256, found.about):
                    self.has_left_out = True
                    return
                if not self._include_secrets and (secret := secret_files.secret_in(staged.path, found.name)):
                    self._withheld += 1
                    yield replace(found, withheld=secret)
                    return
                found = replace(found, staged=staged)
                found = replace(found, facts=formats.file_facts(staged.path, found.name, self._limits))
                yield from self._files(found, found.name, kept_in)
            except Bomb:
                raise
            except InvalidInput as error:
                yield replace(found, fault=error, has_secret=self._withheld > withheld_before)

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
    """Whether a file counts as skipped rather than failed: its kind is unsupported, and its suffix suggests no supported kind."""
    is_promising = size != 0 and name.lower().endswith(formats.PROMISING_SUFFIXES)
    return isinstance(fault, Unsupported) and not is_promising
