"""Chooses the date that a person would give a file, among the dates in its metadata, its name and its text."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from index.facts import kinds
from index.facts.dates import date_in_name, date_in_text
from index.facts.moments import Moment, as_local, parsed
from index.facts.written_dates import day_comes_first, written_dates
from index.records.types import USER_DATE, FileKind, Item, Metadata

DateSource = Literal["user", "metadata", "name", "text", "modified"]

_FOLDERS_TRIED = 3
_NOTE_HEAD = 120  # A date further into a note is one that the note mentions.
_DAYS_OF_NOTICE = 60
_PERIOD_HEAD = 1000
_UNTIL = re.compile(r"\s*(?:[-\u2013\u2014~]|to|until|through|bis|au|al?)\s*", re.IGNORECASE)
_NESTED_FOLDERS = re.compile(r"(?:^|/)((?:19|20)\d\d)/(\d\d)(?:/(\d\d))?$")
# What programs write in place of a creation date, when they have no clock or want the same bytes each time.
_UNSET_CLOCK = re.compile(r"(0001|1601|1904|1970|1980|2000|2001)-01-01")
_DATE_COLUMN = re.compile(
    r"date|datum|fecha|time|\b(dat[ao]|day|tag|when)\b|buchung|created|posted|дата|日付|日期|날짜|일자",
    re.IGNORECASE,
)
# These columns have a date, but not that of their row.
_OTHER_COLUMN = re.compile(
    r"birth|born|\bdob\b|geburt|naissance|nacimiento|\bdue|expir|until|fällig|échéance|deadline|renew|warranty",
    re.IGNORECASE,
)


class FileDate(NamedTuple):
    moment: Moment
    source: DateSource


def date_of(item: Item, path: str, kind: FileKind, text: str, companions: Sequence[Item]) -> FileDate | None:
    about = item.about
    for each in (item, *companions):
        if corrected := parsed(each.about.get(USER_DATE)):
            return FileDate(corrected, "user")
    if item.row_number is not None and (cell := date_in_cells(item.metadata)):
        return FileDate(cell, "text")
    has_start = kind == "event" or about.get("type") == "text/x-conversation"
    if has_start and (start := parsed(about.get("date"))):
        return FileDate(as_local(start) if start.text.endswith("Z") else start, "text")
    folder, _, name = path.rpartition("/")
    if kind in ("event", "contact") and item.origin.inside:
        name = ""  # A member of a calendar or an address book is named by a hash, whose digits are no date.
    # A plain text file may be a receipt or a letter, with its date anywhere.
    is_plain = kind == "note" and about.get("type") == "text/plain"
    named, written = _in_name(name), _in_text("document" if is_plain and not _in_name(name) else kind, text)
    # An attachment is given its message's `date`, which is only the day on which it was sent on.
    is_attached = bool(item.origin.inside) and kind != "mail" and ("sender" in about or "subject" in about)
    stated, taken = parsed(about.get("date")), parsed(about.get("taken_at"))
    own = (taken or stated if item.origin.inside else stated or taken) if not is_attached else taken
    is_scanned = kinds.is_from_scanner(item, name) if written else False
    # A scanner records the day on which the page was copied.
    if own is taken and written and (is_scanned or not about.get("camera")):
        own = None if own and written.last_day < own.first_day else own
    if recorded := _with_companions(own, named, companions):
        return FileDate(recorded, "metadata")
    if named and written:
        # A name with a time of day was made by a machine, when it scanned or downloaded the document.
        is_copy_date = (is_scanned or named.time) and kind != "note" and written.last_day < named.first_day
        if is_copy_date or (named.is_partial and named.covers(written)):
            return FileDate(written, "text")
    if named:
        return FileDate(named, "name")
    if written:
        return FileDate(written, "text")
    if stated:
        return FileDate(stated, "metadata")
    hint, created = _in_folders(folder), parsed(about.get("created_at"))
    created = None if created and _UNSET_CLOCK.match(created.text) else created
    # A policy or a contract may give only the period that it covers. A file made much later is a copy.
    start = _start_of_period(text) if kind in ("document", "scan") else None
    if start and not (created and created.days_from(start) <= _DAYS_OF_NOTICE):
        return FileDate(start, "text")
    if created and (not hint or hint.covers(created)):
        return FileDate(created, "metadata")
    if hint:
        return FileDate(hint, "name")
    modified = when_modified(
        about.get("modified_at"), is_whole_file=not item.origin.inside and item.row_number is None
    )
    return modified and FileDate(modified, "modified")


def when_modified(value: object, *, is_whole_file: bool) -> Moment | None:
    """A row or a member gets only the day, so that most changes to a long file leave the facts of its items alone."""
    if not (moment := parsed(value)):
        return None
    local = as_local(moment)
    return local if is_whole_file else parsed(local.text[:10])


def _with_companions(own: Moment | None, named: Moment | None, companions: Sequence[Item]) -> Moment | None:
    """A sidecar that disagrees with the camera has corrected it. Any other companion only fills a gap."""
    for companion in companions:
        if not (lent := parsed(companion.about.get("taken_at"))):
            continue
        if (sidecar := companion.about.get("sidecar")) == "takeout":
            # Takeout records UTC, so the file itself knows the local time best.
            local = own or named
            return local if local and local.differs_only_in_zone(lent) else as_local(lent, own)
        if sidecar:
            is_vaguer = own and not lent.time and lent.covers(own)
            is_same = own and own.time and lent.time and own.text.startswith(lent.text)
            return own if is_vaguer or is_same else lent
        own = own or lent
    return own


@lru_cache(maxsize=1024)
def _in_name(name: str) -> Moment | None:
    return parsed(date_in_name(name)) if any(map(str.isdigit, name)) else None


@lru_cache(maxsize=256)
def _in_folders(folder: str) -> Moment | None:
    nested = _NESTED_FOLDERS.search(folder)
    if nested and (moment := parsed("-".join(filter(None, nested.groups())))):
        return moment
    return next(filter(None, map(_in_name, reversed(folder.split("/")[-_FOLDERS_TRIED:]))), None)


def _in_text(kind: FileKind, text: str) -> Moment | None:
    if not text:
        return None
    if kind == "note":
        # The cut falls at the end of a line, so that it cannot shorten a date.
        text = text if len(text) <= _NOTE_HEAD else text[: _NOTE_HEAD + 1].rpartition("\n")[0]
    return parsed(date_in_text(text)) if text and kind in ("document", "scan", "slides", "note") else None


def _start_of_period(text: str) -> Moment | None:
    """Returns the first day of a period, if its two ends are the only dates near the start of the text."""
    dates = list(islice(written_dates(text[:_PERIOD_HEAD]), 3))
    if len(dates) != 2 or not dates[0].day or not _UNTIL.fullmatch(text, dates[0].end, dates[1].start):
        return None
    return parsed(dates[0].iso(day_comes_first(text, dates)))


@lru_cache(maxsize=64)
def _ranked_columns(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Returns the columns that are named as dates, and the other columns that may hold the row's date."""
    possible = [
        name for name in names if name != "_file" and not _OTHER_COLUMN.search(name.replace("_", " "))
    ]
    named = [name for name in possible if _DATE_COLUMN.search(name.replace("_", " "))]
    return named, [name for name in possible if name not in named]


def _cell_dates(cells: Metadata) -> Iterator[Moment | None]:
    named, others = _ranked_columns(tuple(cells))
    for name in named:
        if isinstance(cell := cells[name], str):
            yield parsed(cell) or (_in_name(cell) if len(cell) < 40 else None)
    for name in others:
        if isinstance(cell := cells[name], str) and cell[7:8] == "-":  # Any shorter value may be a code.
            yield parsed(cell)


def date_in_cells(cells: Metadata) -> Moment | None:
    """The table's reader has already turned a column into ISO 8601 if its cells together show the order of day and month."""
    return next(filter(None, _cell_dates(cells)), None)
