"""The rule for whether two files are copies or near-duplicates. Searches and the report of duplicates share it.

A false match hides a right answer, so the rule says no when in doubt. Vectors alone cannot decide, because two bills from one
template lie as near each other as two copies of one bill. So the words of the two files must be the same too.
"""

import hashlib
import re
import unicodedata
from collections.abc import Generator, Hashable
from contextlib import closing
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
import numpy as np

from index.ranking.surroundings import overlap
from index.records import annotations
from index.records.snapshot import PART_TEXT, View, as_part
from index.records.types import Item, Metadata, Part, is_figure, own_metadata
from index.vectors import Floats

# The least cosine of two pictures, and of two photos that were taken at the same moment. docs/figures.md has the measurements.
_SAME_PICTURE, LEAST_COSINE = 0.93, 0.90
_MOMENT_SECONDS = 1  # Nobody turns a page this quickly, so such photos can be compared without OCR.
BURST_SECONDS = 10  # Photos that were taken further apart are different photos, however alike they look.
_FEW_WORDS = 4  # A picture with more words counts as a document.

# Texts are compared in steps, by this many characters, so that most texts are never read to their end.
TEXT_STEPS = (32, 2000, None)
_SHORTEST_TEXT = 80  # Characters. Shorter texts are often equal by chance.
_MOST_LAYOUT = 6  # The most stored characters that are read for each character that is compared.

# Formats write these differently: the marks of headings, lists, quotations and emphasis, and the rules of tables.
_MARKUP = re.compile(r"^[ \t]*(?:#+|[-*>])[ \t]|\*\*|[|`]|[-=_]{3,}", re.MULTILINE)
_SPACE_IN_NUMBERS = re.compile(r"(?<=\d)\s+(?=\d)")
_TYPESET = (*zip("\u2018\u2019\u201c\u201d•", "''\"\"-", strict=True), ("\xad", ""))
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())
_PAGE_NUMBER = re.compile(r"(?:page )?[- ]*(\d+)[- ]*(?:(?:of|/) ?\d+)?", re.IGNORECASE)
# How phones, browsers and file managers name an edited or a second copy.
_COPY_NAME = re.compile(r"^IMG_E\d|^copy of |(?:\(\d+\)|[-_ ](?:copy|edit|edited)(?: \d+)?)$", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d")


class _Picture(NamedTuple):
    vector: Floats | None
    words: list[str] | None  # None until OCR has read the picture.
    is_figure: bool  # Whether it is only a region of a page.


class File:
    """An item, with what the rule compares. Each thing is read from the database when it is first needed."""

    def __init__(self, view: View, key: int, item: Item, part: Part | None = None) -> None:
        """`part` is any part of the item that has already been read."""
        self.view, self.key, self.item = view, key, item
        self.about: Metadata = item.about | item.facts
        self._modality = item.modality
        self._only_part = part if item.part_count == 1 else None
        self._text_keys: dict[int | None, Hashable] = {}
        self._pictures: list[_Picture] | None = None

    @property
    def is_comparable(self) -> bool:
        """Notes, rows, recordings and videos are only ever exact copies."""
        item, is_still = self.item, self._modality in ("text", "image")
        return is_still and len(item.origin.media) == 1 and not (item.has_own_text or item.origin.name_only)

    @property
    def may_be_photo(self) -> bool:
        return self._modality == "image" and self.about.get("kind") not in ("scan", "screenshot")

    @property
    def quality(self) -> tuple[bool, float]:
        """Is highest for the original. A messenger strips the camera's date from a photo, and shrinks the photo."""
        origin = self.item.origin
        size = origin.media[0].size if origin.media else 0
        # An editor may save a larger file than the camera did, so a file that is named as a copy counts for half its size.
        is_named_as_copy = _COPY_NAME.search(PurePosixPath(origin.filename or "").stem)
        return self.taken_at is not None, (size + 1) / (2 if is_named_as_copy else 1)

    @property
    def taken_at(self) -> datetime | None:
        written = self.about.get("taken_at")
        try:
            return (
                datetime.fromisoformat(written) if isinstance(written, str) and _TIME.match(written) else None
            )
        except ValueError:  # Any client may have written `_file`.
            return None

    def text_key(self, length: int | None) -> Hashable:
        """Returns a key that is equal for two documents with the same text, or None for a file with too little text.

        With a `length`, the key stands only for that many letters and digits from the start. Words from OCR do not count.
        """
        if length not in self._text_keys:
            if length:
                text = _letters(self._text(length * _MOST_LAYOUT))[:length]
            else:
                text = _without_layout(self._text(None)).encode()
            is_enough = len(text) >= min(length or _SHORTEST_TEXT, _SHORTEST_TEXT)
            self._text_keys[length] = hashlib.sha256(text).digest() if is_enough else None
        return self._text_keys[length]

    @property
    def identity(self) -> bytes:
        """What tells two files apart even if they read the same, such as the dates of two monthly reminders."""
        names = ["sender", "recipients", "subject", "date"] if "sender" in self.about else []
        return msgspec.json.encode([app_metadata(self.item), *map(self.about.get, names)], order="sorted")

    @property
    def pictures(self) -> list[_Picture]:
        if self._pictures is None:
            sql = """SELECT modality, vectors.vector, text, span, medium, input, text_source, is_repeat, heading
                FROM parts INDEXED BY parts_by_item LEFT JOIN vectors ON vectors.key = parts.vector
                WHERE item = ? AND collection = ? AND number >= 0 AND modality = 1 ORDER BY number"""
            parts = [as_part(*row) for row in self.view.db.execute(sql, (self.key, self.view.collection.key))]
            read = annotations.read(self.view.db, self.key).pictures if parts else {}
            texts = (part.text or read.get(annotations.position(part)) for part in parts)
            self._pictures = [
                _Picture(
                    part.vector,
                    None if text is None else _WORD.findall(_folded(text)),
                    is_figure(part.span),
                )
                for part, text in zip(parts, texts, strict=True)
            ]
        return self._pictures

    @property
    def has_text(self) -> bool:
        return bool(self._text(1))

    def _text(self, length: int | None) -> str:
        if self._modality != "text":
            return ""
        if part := self._only_part:
            return _without_number(part.text or "", 1)[:length] if part.modality == "text" else ""
        pieces, size = [], 0
        with closing(self._passages()) as passages:
            for passage in passages:
                pieces.append(passage)
                if length and (size := size + len(passage)) >= length:
                    break
        return "".join(pieces)[:length]

    def _passages(self) -> Generator[str, None, None]:
        """Yields the file's own text, without the overlaps of its passages and without page numbers."""
        sql = f"""SELECT {PART_TEXT}, json_extract(span, '$.page')
            FROM parts INDEXED BY parts_by_item JOIN items ON items.key = parts.item
            WHERE item = ? AND parts.collection = ? AND number >= 0 AND modality = 0 AND NOT is_repeat ORDER BY number"""
        before, page_before = "", None
        with closing(self.view.db.execute(sql, (self.key, self.view.collection.key))) as rows:
            for text, page in rows:
                if text:
                    shared = overlap(before, text) if page == page_before else 0
                    yield "\n" * bool(before and not shared) + _without_number(
                        text[shared:], page or int(self.item.part_count == 1)
                    )
                    before, page_before = text, page


def app_metadata(item: Item) -> Metadata:
    """Returns the metadata of a row or of an item that an app added. Such items are told apart by their metadata."""
    if item.origin.filename:
        return {}
    return item.metadata if item.row_number is None else own_metadata(item)


def content_key(key: int, item: Item) -> Hashable:
    """Returns a key that is equal for exact copies."""
    own = msgspec.json.encode(metadata, order="sorted") if (metadata := app_metadata(item)) else b""
    if item.origin.media:
        return tuple(medium.sha256 for medium in item.origin.media), item.has_own_text and item.digest, own
    return key if item.origin.name_only else (item.digest, item.row_number, own)


def are_alike(one: File, other: File) -> bool:
    """Whether the two files are near-duplicates."""
    if not (one.is_comparable and other.is_comparable) or one.identity != other.identity:
        return False
    if one.has_text or other.has_text:
        named_dates = [
            each.about.get("date") for each in (one, other) if each.about.get("date_source") == "name"
        ]
        if len(named_dates) == 2 and named_dates[0] != named_dates[1]:
            return False
        if not all(one.text_key(n) and one.text_key(n) == other.text_key(n) for n in TEXT_STEPS):
            return False
        return _have_same_figures(one, other)
    return _are_same_pictures(one, other)


def _have_same_figures(one: File, other: File) -> bool:
    is_converted = one.item.origin.media[0].type != other.item.origin.media[0].type
    if is_converted and not (one.pictures and other.pictures):  # Only some formats give their figures.
        return all(picture.is_figure for picture in (*one.pictures, *other.pictures))
    return len(one.pictures) == len(other.pictures) and all(
        a.words is not None and a.words == b.words and _cosine(a, b) >= _SAME_PICTURE
        for a, b in zip(one.pictures, other.pictures, strict=True)
    )


def _are_same_pictures(one: File, other: File) -> bool:
    seconds = _seconds_between(one.taken_at, other.taken_at)
    people = one.about.get("people"), other.about.get("people")
    if (seconds or 0) > BURST_SECONDS or (all(people) and people[0] != people[1]):
        return False
    if not one.pictures or len(one.pictures) != len(other.pictures):
        return False
    are_photos = one.may_be_photo and other.may_be_photo
    is_one_moment = are_photos and seconds is not None and seconds <= _MOMENT_SECONDS
    for a, b in zip(one.pictures, other.pictures, strict=True):
        if _cosine(a, b) < (LEAST_COSINE if is_one_moment else _SAME_PICTURE):
            return False
        if a.words is None or b.words is None:
            if not is_one_moment:
                return False
        elif not _have_same_words(a.words, b.words, are_photos):
            return False
    return True


def _have_same_words(one: list[str], other: list[str], are_photos: bool) -> bool:
    if are_photos and max(len(one), len(other)) <= _FEW_WORDS:
        # A crop or a shrunk copy may lose a sign's words. Two readings of a meter each have a number that the other lacks.
        return set(one) <= set(other) or set(other) <= set(one)
    return "".join(one) == "".join(other)  # OCR often drops or adds a space.


def _cosine(one: _Picture, other: _Picture) -> float:
    if one.vector is None or other.vector is None:
        return 0
    return float(np.einsum("i,i", one.vector, other.vector))


def _seconds_between(one: datetime | None, other: datetime | None) -> float | None:
    if one is None or other is None:
        return None
    if (one.tzinfo is None) != (other.tzinfo is None):
        one, other = one.replace(tzinfo=None), other.replace(tzinfo=None)
    return abs((one - other).total_seconds())


def _folded(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for typeset, plain in _TYPESET:
            text = text.replace(typeset, plain)
    return text.lower()


def _letters(text: str) -> bytes:
    """Removes all ASCII except letters and digits. It is many times quicker than `_without_layout`."""
    return _folded(text).encode().translate(None, _NOT_LETTERS)


def _without_layout(text: str) -> str:
    """Removes markup, and all space except between digits. Signs and punctuation stay, as they can change an amount."""
    return "".join(_SPACE_IN_NUMBERS.sub("\0", _MARKUP.sub(" ", _folded(text))).split())


def _without_number(passage: str, page: int | None) -> str:
    """Removes the passage's last line if that line is only the page's own number."""
    rest, _, last = passage.rstrip().rpartition("\n")
    found = _PAGE_NUMBER.fullmatch(last.strip()) if page else None
    return rest if found and found[1] == str(page) else passage
