"""Cuts an item's text into the parts that the model takes."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.ingest import splitter
from app.ingest.splitter import Passage
from app.models.embedder.interface import Embedder
from index.errors import InvalidInput
from index.records.types import Part, Settings, Span

# The most tokens that the card takes at once. All devices use this size, so that a data folder works on any of them.
PART_TOKENS = 1024
MARK_TOKENS = 2  # The marker tokens around the whole input, and around each medium.
_PASSAGE_TOKENS = 512
_SPARE_TOKENS = 6  # The two end marks, and room for a passage to tokenise differently on its own.


@dataclass(frozen=True)
class Passages:
    embedder: Embedder
    settings: Settings

    def of(self, title: str | None, text: str, span: Span | None = None) -> Iterator[Part]:
        """Yields the passages of `text` as parts.

        If `span` is a page or a time range, all the passages share it. Otherwise each passage's character offsets are added
        to it.
        """
        span = span or {}
        is_shared, offset = "page" in span or "start_s" in span, int(span.get("start", 0))
        for start, end, header in self._bounds(title, text):
            own = span if is_shared else span | {"start": offset + start, "end": offset + end}
            yield Part("text", None, header + text[start:end], own)

    def _bounds(self, title: str | None, text: str) -> Iterator[Passage]:
        info, token_starts = self.embedder.info, self.embedder.preparer.token_starts
        whole = min(self.settings.chunk_tokens or PART_TOKENS, info.max_tokens)
        prompt = info.document_prompt(title)
        if not splitter.fits(prompt, whole * 3 // 4 - _SPARE_TOKENS, token_starts):
            raise InvalidInput(
                f"The title leaves too little of a part's {whole} tokens for the text.", "title"
            )
        if splitter.fits(prompt + text, whole - MARK_TOKENS, token_starts):
            return iter([Passage(0, len(text))])
        room = whole - len(token_starts(prompt)) - _SPARE_TOKENS
        size = room if self.settings.chunk_tokens else min(room, _PASSAGE_TOKENS)
        return splitter.passages(text, size, token_starts) if text.strip() else iter([Passage(0, 0)])
