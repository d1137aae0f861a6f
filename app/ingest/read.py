"""Reads an item into its parts: passages, pages, pictures and windows of time. Nothing here needs a tower."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from msgspec import structs

from app.ingest import splitter
from app.ingest.apply_annotations import worded
from app.ingest.passages import MARK_TOKENS, PART_TOKENS, Passages
from app.media import formats
from app.media.reader import Section
from app.models.embedder.interface import Abandoned, Embedder
from app.runtime.limits import Limits
from app.runtime.shifts import current_shift
from index.errors import InvalidInput, located, naming
from index.records import inputs
from index.records.types import Item, Medium, Part, Settings, Space, TimedText, is_figure, is_telling

_MOST_MIXED_MEDIA = 16
_LONGEST_OWN_TITLE = 200


def medium_param(media: Sequence[Medium], number: int) -> str:
    """Where a medium stood in its item: `image`, or `image[2]` among several."""
    fields = [medium.field for medium in media]
    field = fields[number]
    return f"{field}[{fields[:number].count(field)}]" if fields.count(field) > 1 else field


@dataclass(frozen=True)
class ItemReader:
    embedder: Embedder
    space: Space
    settings: Settings
    limits: Limits
    locate: Callable[[str], Path]
    stop: threading.Event  # Once it is set, reading raises Abandoned.
    # Whether a page that would be embedded as a picture is read as its text instead, if it has any.
    text_only: bool

    def _passages(self, item: Item) -> Passages:
        return Passages.for_item(self.embedder, self.settings, item)

    def read(self, item: Item, alike: Item | None = None, *, verify: bool = False) -> Item:
        """Returns the item with its parts and, for a file, its title and text.

        `alike` is a stored item with the same content, whose parts are reused instead of reading the file again. `verify`
        also decodes the pictures, in which damage otherwise shows only when they are embedded.
        """
        if item.origin.refusal:
            raise InvalidInput(item.origin.refusal)
        edits = item.annotations.edits
        # With `verify`, `alike` is reused only if it is fully embedded, since only that proves that its content decodes.
        if alike and (alike.status == "ready" or not verify) and edits.title is None:
            found = structs.replace(alike.annotations, edits=edits, subtitles=item.annotations.subtitles)
            item = replace(item, title=alike.title, text=alike.text, annotations=found)
            parts = [part for part in alike.parts or () if not part.is_repeat]
        else:
            title = item.title if edits.title is None else edits.title or None
            item = replace(item, title=title, text=None if item.origin.is_file else item.text)
            with naming(item.origin.filename):
                parts = []
                for part in self._parts(item, verify):
                    if self.stop.is_set():
                        raise Abandoned
                    current_shift().check()
                    parts.append(part)
        if self._fits_one_input(item, parts):
            item.parts = [self._mixed(item, parts)]
            inputs.hash_inputs(self.space, self.settings, item)
            return item
        return self.revised(item, parts)

    def revised(self, item: Item, parts: Sequence[Part], *, is_retitled: bool = False) -> Item:
        """Returns the item with `parts` as its parts, after applying its current annotations to them. No file is opened."""
        own = [replace(part, vector=None) for part in parts if not part.is_repeat]
        if is_retitled:  # The title counts towards each passage's token budget.
            own = [new for part in own for new in self._split_again(item, part)]
        item.parts = worded(item, own, self._passages(item))
        # An item's only part usually needs no span. One exception is a span that picks the page to show among blank pages.
        first, *others = (part for part in item.parts if not part.is_repeat)
        if not others and not is_telling(first) and (first.modality != "image" or first.span == {"page": 1}):
            first.span = first.span if len(item.parts) > 1 else None
        inputs.hash_inputs(self.space, self.settings, item)
        return item

    def _split_again(self, item: Item, part: Part) -> list[Part]:
        if part.modality != "text":
            return [part]
        text, span = part.text or "", part.span or {}
        # The text may begin with a table's repeated header, which lies before the span.
        shifted = span | {"start": span["end"] - len(text)} if "end" in span else span
        parts = [
            replace(part, text=new.text, span=new.span, heading=new.heading)
            for new in self._passages(item).within(item.title, text, shifted, part.heading)
        ]
        if "end" in span and parts[0].span:
            parts[0].span["start"] = span["start"]
        return parts

    def _parts(self, item: Item, verify: bool) -> Iterator[Part]:
        media = item.origin.media
        if item.text is not None and (item.text.strip() or not media):
            yield from self._passages(item).of(item.title, item.text)
        for number, medium in enumerate(media):
            path, document = self.locate(medium.sha256), _Document()
            with (
                located(medium_param(media, number)),
                closing(formats.decoder(path, medium.type, self.limits)) as decoder,
            ):
                for section in formats.sections(path, medium.type, self.limits):
                    if verify and medium.modality == "image":
                        decoder.from_picture(section.span, attrgetter("size"))
                    for part in self._section_parts(item, section, document):
                        part.medium = number
                        yield part
            if document.texts:
                item.text = "\n\n".join(document.texts)
                item.annotations = structs.replace(item.annotations, cues=tuple(document.cues))

    def _section_parts(self, item: Item, section: Section, document: "_Document") -> Iterator[Part]:
        text, span = section.text or "", section.span or {}
        if section.modality == "text" and "page" not in span:
            if section.title and len(section.title) > _LONGEST_OWN_TITLE:
                text = text if document.texts else f"{section.title}\n\n{text}"
            elif item.annotations.edits.title is None:
                item.title = item.title or section.title
            start = document.append(text, section.segments)
            yield from self._passages(item).of(
                item.title, text, span if "start_s" in span else span | {"start": start}
            )
        elif section.modality == "text" or (text and self.text_only):
            yield from self._passages(item).of(item.title, text, span)
        elif not (self.text_only and is_figure(span)):
            yield Part(section.modality, None, section.text, section.span)

    def _fits_one_input(self, item: Item, parts: Sequence[Part]) -> bool:
        """Whether the item's text, pictures and short sounds are embedded together as one vector.

        They are if each medium is a single part, and all fit in one input.
        """
        media, info = item.origin.media, self.embedder.info
        of_media = [part for part in parts if part.medium is not None]
        if not media or not 1 < len(media) + bool(item.text) <= _MOST_MIXED_MEDIA:
            return False
        if len(of_media) != len(media) or any(medium.field in ("video", "file") for medium in media):
            return False
        room = min(PART_TOKENS, info.max_tokens, self.limits.tokens) - MARK_TOKENS * (1 + len(media))
        for part in of_media:
            tokens = inputs.expected_tokens(self.settings, item, part)
            room -= info.nearest_image_budget(tokens) if part.modality == "image" else tokens
        text = info.document_prompt(item.title) + item.text if item.text else ""
        return room >= 0 and splitter.fits(text, room, self.embedder.preparer.token_starts)

    @staticmethod
    def _mixed(item: Item, parts: Sequence[Part]) -> Part:
        leading = next((part for part in parts if part.modality == "image"), parts[-len(item.origin.media)])
        text = " ".join(filter(None, [item.text, *(segment.text for segment in item.origin.segments)]))
        return Part(leading.modality, None, text or None, medium=leading.medium)


class _Document:
    """Gathers a file's sections into its item's text."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.cues: list[TimedText] = []
        self._length = 0

    def append(self, text: str, cues: Sequence[TimedText]) -> int:
        """Adds a section, and returns its offset in the item's text."""
        start, self._length = self._length, self._length + len(text) + 2
        self.texts.append(text)
        self.cues += cues
        return start
