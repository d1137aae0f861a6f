"""Cuts an item into its parts: passages, pages, pictures and windows of time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.embed.embedder import Embedder, Prepared
from app.embed.inputs import SAMPLE_RATE, Input, Picture, Segment, Sound
from app.inference import content
from app.ingest import splitting
from app.ingest.drafts import Body
from app.limits import Limits
from app.media import containers, documents, images, pdf, sound, video
from index.errors import InvalidInput, TooLong, located
from index.records import Medium, Modality, Settings, Span

# What the card takes at once. Every device splits alike, so that a data folder works on any of them.
PART_TOKENS = 1024
_WINDOW_SECONDS, _WINDOW_STEP_SECONDS = 11.2, 9.0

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


def _seconds(start: float, end: float) -> Span:
    return {"start_s": round(start, 3), "end_s": round(end, 3)}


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
        path, family = locate(medium.sha256), _family(medium)
        if family in ("image", "pdf"):
            parts += (images if family == "image" else pdf).page_count(path, limits)
        elif family == "document":
            parts += (
                medium.size / (_CHARACTERS_PER_TOKEN * _PASSAGE_TOKENS) / (1 if "text/" in medium.type else 4)
            )
        else:
            seconds = (
                sound.declared_seconds(path) if family == "audio" else containers.tracks(path).seconds
            ) or 0
            containers.check_length(seconds, limits)
            parts += seconds / _WINDOW_STEP_SECONDS + (
                seconds / video.DRIFT_SECONDS if family == "video" else 0
            )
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
            if any(isinstance(s, Sound) and len(s.samples) > _WINDOW_SECONDS * SAMPLE_RATE for s in segments):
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
        path, family = self._locate(medium.sha256), _family(medium)
        if family == "image":
            pages = images.page_count(path, self._limits)
            budget = self._budget(_PICTURE_TOKENS if pages == 1 else _PAGE_TOKENS)
            for page in range(1, pages + 1):
                picture = Picture(images.decode_page(path, self._limits, page), budget)
                yield Piece(self._prepare(picture), "image", span={"page": page} if pages > 1 else None)
        elif family == "audio":
            yield from self._windows(path)
        elif family == "video":
            for scene in video.scenes(path, self._limits):
                prepared = self._prepare(Picture(scene.picture, self._budget(_PICTURE_TOKENS)))
                yield Piece(prepared, "video", span=_seconds(scene.start_s, scene.end_s))
            if containers.tracks(path).has_sound:
                yield from self._windows(path)
        elif family == "pdf":
            yield from self._pdf_pages(path)
        else:
            document = documents.read_document(path, medium.type, self._limits)
            self.text = document.text
            if document.title and len(document.title) > _LONGEST_OWN_TITLE:
                self.text = f"{document.title}\n\n{document.text}"
            else:
                self.title = self.title or document.title
            yield from self._passages(self.text)

    def _windows(self, path: Path) -> Iterator[Piece]:
        size, step = round(_WINDOW_SECONDS * SAMPLE_RATE), round(_WINDOW_STEP_SECONDS * SAMPLE_RATE)
        for start, samples in sound.windows(sound.samples(path, SAMPLE_RATE, self._limits), size, step):
            span = _seconds(start / SAMPLE_RATE, (start + len(samples)) / SAMPLE_RATE)
            yield Piece(self._prepare(Sound(samples)), "audio", span=span)

    def _pdf_pages(self, path: Path) -> Iterator[Piece]:
        for page in pdf.pages(path, self._limits):
            if page.picture is None:
                yield from self._passages(page.text, page.number)
            elif "image" in self._embedder.info.modalities or not page.text:
                prepared = self._prepare(Picture(page.picture, self._budget(_PAGE_TOKENS)))
                yield Piece(prepared, "image", page.text or None, {"page": page.number})
            else:
                yield from self._passages(page.text, page.number)
