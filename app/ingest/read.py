"""Reads an item into its parts: passages, pages, pictures and windows of time. Nothing here needs a tower."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from app.embed.embedder import Abandoned, Embedder
from app.ingest import splitting
from app.limits import Limits
from app.media import formats
from app.media.reader import Section
from index import inputs
from index.errors import InvalidInput, located, naming
from index.records import Item, Medium, Part, Settings, Space, Span, TimedText

# What the card takes at once. Every device splits alike, so that a data folder works on any of them.
PART_TOKENS = 1024
_PASSAGE_TOKENS = 512
_SPARE_TOKENS = 6  # The two end marks, and room for a passage to tokenise differently on its own.
_MARK_TOKENS = 2  # Around the input, and around each medium.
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
    text_only: bool  # Whether a pictorial page that has words is read as those.

    def read(self, item: Item, alike: Item | None = None, *, verify: bool = False) -> Item:
        """The item with its parts and, from a file, its title and text.

        `alike` has been read from the same content, and spares reading it again. `verify` also decodes
        the pictures, in which damage otherwise shows only when they are embedded.
        """
        if alike and (alike.status == "ready" or not verify):  # Only its vectors prove it sound.
            item = replace(item, title=alike.title, text=alike.text)
            parts = alike.parts or []
        else:
            item = replace(item, text=None if item.source.is_file else item.text)
            with naming(item.source.filename):
                parts = []
                for part in self._parts(item, verify):
                    if self.stop.is_set():
                        raise Abandoned
                    parts.append(part)
        _attach_transcript(item.source.segments, parts)
        item.parts = [self._mixed(item, parts)] if self._fits_one_input(item, parts) else parts
        # The span of a lone part says nothing, unless it picks a page to show among blank ones.
        if len(item.parts) == 1 and (parts[0].modality != "image" or parts[0].span == {"page": 1}):
            item.parts[0].span = None
        inputs.hash_inputs(self.space, self.settings, item)
        return item

    def _parts(self, item: Item, verify: bool) -> Iterator[Part]:
        media = item.source.media
        if item.text is not None and (item.text.strip() or not media):
            yield from self._passages(item, item.text)
        for number, medium in enumerate(media):
            path = self.locate(medium.sha256)
            with (
                located(medium_param(media, number)),
                closing(formats.decoder(path, medium.type, self.limits)) as decoder,
            ):
                for section in formats.sections(path, medium.type, self.limits):
                    if verify and medium.modality == "image":
                        decoder.picture(section.span)
                    for part in self._section_parts(item, section):
                        part.medium = number
                        yield part

    def _section_parts(self, item: Item, section: Section) -> Iterator[Part]:
        if section.modality == "text" and section.span is None:
            item.text = section.text or ""
            if section.title and len(section.title) > _LONGEST_OWN_TITLE:
                item.text = f"{section.title}\n\n{item.text}"
            else:
                item.title = item.title or section.title
            yield from self._passages(item, item.text)
        elif section.modality == "text" or (section.text and self.text_only):
            yield from self._passages(item, section.text or "", section.span)
        else:
            yield Part(section.modality, None, section.text, section.span)

    def _passages(self, item: Item, text: str, span: Span | None = None) -> Iterator[Part]:
        info, token_starts = self.embedder.info, self.embedder.preparer.token_starts
        whole = min(self.settings.chunk_tokens or PART_TOKENS, info.max_tokens)
        prompt = info.document_prompt(item.title)
        if not splitting.fits(prompt, whole * 3 // 4 - _SPARE_TOKENS, token_starts):
            raise InvalidInput(
                f"The title leaves too little of a part's {whole} tokens for the text.", "title"
            )
        if splitting.fits(prompt + text, whole - _MARK_TOKENS, token_starts):
            bounds: Iterator[tuple[int, int]] = iter([(0, len(text))])
        else:
            room = whole - len(token_starts(prompt)) - _SPARE_TOKENS
            size = room if self.settings.chunk_tokens else min(room, _PASSAGE_TOKENS)
            bounds = splitting.passages(text, size, token_starts) if text.strip() else iter([(0, 0)])
        for start, end in bounds:
            yield Part("text", None, text[start:end], span or {"start": start, "end": end})

    def _fits_one_input(self, item: Item, parts: Sequence[Part]) -> bool:
        """Text with pictures and short sounds makes one vector, if each medium is a single part and all fit."""
        media, info = item.source.media, self.embedder.info
        of_media = [part for part in parts if part.medium is not None]
        if not media or not 1 < len(media) + bool(item.text) <= _MOST_MIXED_MEDIA:
            return False
        if len(of_media) != len(media) or any(medium.field in ("video", "file") for medium in media):
            return False
        room = min(PART_TOKENS, info.max_tokens, self.limits.tokens) - _MARK_TOKENS * (1 + len(media))
        for part in of_media:
            tokens = inputs.expected_tokens(self.settings, item, part)
            room -= info.nearest_image_budget(tokens) if part.modality == "image" else tokens
        text = info.document_prompt(item.title) + item.text if item.text else ""
        return room >= 0 and splitting.fits(text, room, self.embedder.preparer.token_starts)

    @staticmethod
    def _mixed(item: Item, parts: Sequence[Part]) -> Part:
        leading = next((part for part in parts if part.modality == "image"), parts[-len(item.source.media)])
        text = " ".join(filter(None, [item.text, *(segment.text for segment in item.source.segments)]))
        return Part(leading.modality, None, text or None, medium=leading.medium)


def _attach_transcript(transcript: Sequence[TimedText], parts: Sequence[Part]) -> None:
    """A segment goes to the first window that holds all of it, or else to each that it overlaps."""
    timed = [part for part in parts if part.modality in ("audio", "video")]
    windows = [part for part in timed if part.modality == "audio"] or timed
    starts = [(part.span or {}).get("start_s", 0) for part in windows]
    ends = [(part.span or {}).get("end_s", math.inf) for part in windows]
    said: list[list[str]] = [[] for _ in windows]
    for segment in sorted(transcript, key=lambda segment: segment.start_s) if windows else ():
        last = min(bisect_left(ends, segment.end_s), len(windows) - 1)
        first = min(max(0, bisect_right(starts, segment.start_s) - 1), last)
        for number in range(first, last + 1):
            said[number].append(segment.text.strip())
    for part, texts in zip(windows, said, strict=True):
        part.text = " ".join(texts) or None
