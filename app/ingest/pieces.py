"""Cuts an item into its parts: passages, pages, pictures and windows of time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from app.embed.embedder import Embedder, Prepared
from app.embed.inputs import SAMPLE_RATE, Input, Picture, Segment, Sound
from app.inference import content
from app.ingest import splitting
from app.ingest.drafts import Body
from app.limits import Limits
from app.media import formats
from app.media.formats.known import by_type
from app.media.reader import WINDOW_SECONDS
from index.errors import InvalidInput, TooLong, located
from index.records import Medium, Modality, Settings, Span

# What the card takes at once. Every device splits alike, so that a data folder works on any of them.
PART_TOKENS = 1024

_PASSAGE_TOKENS = 512
_PICTURE_TOKENS, _PAGE_TOKENS = 140, 280
_SPARE_TOKENS = 6  # The two end marks, and room for a passage to tokenise differently on its own.
_CHARACTERS_PER_TOKEN = 4  # Only for estimates.
_MOST_MIXED_MEDIA = 16
_LONGEST_OWN_TITLE = 200


@dataclass
class Piece:
    """A part that awaits its vector."""

    prepared: Prepared
    modality: Modality
    text: str | None = None
    span: Span | None = None
    medium: int | None = None


def _family(medium: Medium) -> str:
    family = medium.type.partition("/")[0]
    return family if family in content.FIELDS else "pdf" if medium.type == "application/pdf" else "document"


def _param(media: Sequence[Medium], number: int) -> str:
    """Where a medium stood in its item: `image`, or `image[2]` among several."""
    fields = [medium.field for medium in media]
    field = fields[number]
    return f"{field}[{fields[:number].count(field)}]" if fields.count(field) > 1 else field


def expected_parts(body: Body, locate: Callable[[str], Path], limits: Limits) -> int:
    """A quick guess, for a job's progress. It refuses what a file's header shows to be too much."""
    parts = len(body.text or "") / (_CHARACTERS_PER_TOKEN * _PASSAGE_TOKENS)
    for medium in body.source.media:
        parts += by_type(medium.type).reader.facts(locate(medium.sha256), medium.type, limits).expected_parts
    return max(1, math.ceil(parts))


class Cutter:
    """Iterating decodes as it goes. Afterwards `title` and `text` are the item's, read from its file if need be."""

    def __init__(
        self,
        body: Body,
        locate: Callable[[str], Path],
        embedder: Embedder,
        settings: Settings,
        limits: Limits,
    ) -> None:
        self.title, self.text = body.title, body.text
        self._source = body.source
        self._locate = locate
        self._embedder = embedder
        self._settings = settings
        self._limits = limits

    def __iter__(self) -> Iterator[Piece]:
        media = self._source.media
        for medium in media:
            if _family(medium) in content.FIELDS:
                with located(medium.field):
                    self._embedder.info.check_modality(_family(medium))
        if whole := self._as_one_mixed_part():
            yield whole
            return
        if self.text is not None and (self.text.strip() or not media):
            yield from self._passages(self.text)
        for number, medium in enumerate(media):
            with located(_param(media, number)):
                for piece in self._medium_pieces(medium):
                    piece.medium = number
                    yield piece

    def _prepare(self, *segments: Segment) -> Prepared:
        return self._embedder.preparer.prepare(
            Input(segments, self._embedder.info.document_prompt(self.title))
        )

    def _budget(self, usual: int) -> int:
        wanted, possible = self._settings.image_tokens or usual, self._embedder.info.image_budgets
        return min(possible or [wanted], key=lambda budget: abs(budget - wanted))

    def _as_one_mixed_part(self) -> Piece | None:
        media = self._source.media
        pieces = len(media) + bool(self.text)
        if (
            not media
            or not 1 < pieces <= _MOST_MIXED_MEDIA
            or any(m.field in ("video", "file") for m in media)
        ):
            return None
        attachments = [
            content.Attachment(
                "image" if m.field == "image" else "audio", self._locate(m.sha256), _param(media, n)
            )
            for n, m in enumerate(media)
        ]
        try:
            arranged = content.arranged(self.text, attachments)
            segments = content.decoded(
                arranged, self._embedder.info, self._limits, self._budget(_PICTURE_TOKENS)
            )
            if any(isinstance(s, Sound) and len(s.samples) > WINDOW_SECONDS * SAMPLE_RATE for s in segments):
                return None
            prepared = self._prepare(*segments)
        except TooLong:
            return None
        if prepared.tokens > PART_TOKENS:
            return None
        first = next((n for n, medium in enumerate(media) if medium.field == "image"), 0)
        text = (
            " ".join(filter(None, [self.text, *(segment.text for segment in self._source.segments)])) or None
        )
        return Piece(prepared, attachments[first].field, text, medium=first)

    def _passages(self, text: str, page: int | None = None) -> Iterator[Piece]:
        info, token_starts = self._embedder.info, self._embedder.preparer.token_starts
        whole = min(self._settings.chunk_tokens or PART_TOKENS, info.max_tokens)
        prompt = info.document_prompt(self.title)
        if not splitting.fits(prompt, whole * 3 // 4 - _SPARE_TOKENS, token_starts):
            raise InvalidInput(
                f"The title leaves too little of a part's {whole} tokens for the text.", "title"
            )
        if splitting.fits(prompt + text, whole - 2, token_starts):
            bounds: Iterator[tuple[int, int]] = iter([(0, len(text))])
        else:
            room = whole - len(token_starts(prompt)) - _SPARE_TOKENS
            size = room if self._settings.chunk_tokens else min(room, _PASSAGE_TOKENS)
            bounds = splitting.passages(text, size, token_starts) if text.strip() else iter([(0, 0)])
        for start, end in bounds:
            span: Span = {"page": page} if page else {"start": start, "end": end}
            yield Piece(self._prepare(text[start:end]), "text", text[start:end], span)

    def _medium_pieces(self, medium: Medium) -> Iterator[Piece]:
        path = self._locate(medium.sha256)
        with closing(formats.decoder(path, medium.type, self._limits)) as decoder:
            for section in formats.sections(path, medium.type, self._limits):
                span, text = section.span, section.text
                page = int(span["page"]) if span and "page" in span else None
                if section.modality == "audio":
                    yield Piece(self._prepare(Sound(decoder.sound(span))), "audio", span=span)
                elif text is None or (
                    section.modality == "image" and "image" in self._embedder.info.modalities
                ):
                    budget = self._budget(_PAGE_TOKENS if page else _PICTURE_TOKENS)
                    yield Piece(
                        self._prepare(Picture(decoder.picture(span), budget)), section.modality, text, span
                    )
                elif page:
                    yield from self._passages(text, page)
                else:
                    self.text = text
                    if section.title and len(section.title) > _LONGEST_OWN_TITLE:
                        self.text = f"{section.title}\n\n{text}"
                    else:
                        self.title = self.title or section.title
                    yield from self._passages(self.text)
