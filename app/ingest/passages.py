"""Cuts an item's text into the parts that the model takes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from app.ingest import code_sections, splitter
from app.ingest.code_sections import CodeSection
from app.ingest.splitter import Passage
from app.media import definitions
from app.models.embedder.interface import Embedder
from index.errors import InvalidInput
from index.records.inputs import embedded_title
from index.records.types import PASSAGE_TOKENS, Item, Part, Settings, Span

# The most tokens that the card takes at once. All devices use this size, so that a data folder works on any of them.
PART_TOKENS = 1024
MARK_TOKENS = 2  # The marker tokens around the whole input, and around each medium.
_SPARE_TOKENS = 6  # The two end marks, and room for a passage to tokenise differently on its own.


@dataclass(frozen=True)
class Passages:
    embedder: Embedder
    tokens: int | None
    overlap: int | None
    grammar: str | None = None  # Set for source code.

    @classmethod
    def for_item(cls, embedder: Embedder, settings: Settings, item: Item) -> Self:
        origin = item.origin
        is_plain = [medium.type for medium in origin.media] == ["text/plain"]
        grammar = definitions.grammar_of(origin.filename) if is_plain else None
        tokens, overlap = origin.chunking or settings.chunking
        return cls(embedder, tokens, overlap, grammar)

    def of(self, title: str | None, text: str, span: Span | None = None) -> Iterator[Part]:
        """Yields the passages of `text` as parts.

        If `span` is a page or a time range, all the passages share it. Otherwise each passage's character offsets are added
        to it.
        """
        span = span or {}
        if not self.grammar or not text.strip():
            return self.within(title, text, span, None)
        found = []
        with suppress(
            InvalidInput
        ):  # Code that the parser cannot manage is still searchable, without its names.
            found = definitions.find(self.grammar, text)
        return (
            part
            for section in code_sections.sections(text, found)
            for part in self._of_section(title, text, section, int(span.get("start", 0)))
        )

    def within(
        self, title: str | None, text: str, span: Span, heading: tuple[str, ...] | None
    ) -> Iterator[Part]:
        """Splits text that is not to be parsed: prose, or a piece of code with this heading."""
        while heading and not self._fits_title(embedded_title(title, heading)):
            heading = heading[1:]
        is_shared, offset = "page" in span or "start_s" in span, int(span.get("start", 0))
        for start, end, header in self._bounds(
            embedded_title(title, heading), text, is_code=heading is not None
        ):
            own = span if is_shared else span | {"start": offset + start, "end": offset + end}
            yield Part("text", None, header + text[start:end], own, heading=heading)

    def _of_section(self, title: str | None, text: str, section: CodeSection, offset: int) -> Iterator[Part]:
        return self.within(
            title, text[section.start : section.end], {"start": offset + section.start}, section.path
        )

    @property
    def _whole(self) -> int:
        return min(self.tokens or PART_TOKENS, self.embedder.info.max_tokens)

    def _fits_title(self, title: str | None) -> bool:
        prompt, most = self.embedder.info.document_prompt(title), self._whole * 3 // 4 - _SPARE_TOKENS
        return splitter.fits(prompt, most, self.embedder.preparer.token_starts)

    def _bounds(self, title: str | None, text: str, *, is_code: bool) -> Iterator[Passage]:
        whole, token_starts = self._whole, self.embedder.preparer.token_starts
        prompt = self.embedder.info.document_prompt(title)
        if not self._fits_title(title):
            raise InvalidInput(
                f"The title leaves too little room for the text in a passage of {whole} tokens. Shorten the title.",
                "title",
            )
        if splitter.fits(prompt + text, whole - MARK_TOKENS, token_starts):
            return iter([Passage(0, len(text))])
        if not text.strip():
            return iter([Passage(0, 0)])
        room = whole - len(token_starts(prompt)) - _SPARE_TOKENS
        size = room if self.tokens else min(room, PASSAGE_TOKENS)
        return splitter.passages(text, size, token_starts, self.overlap, is_code=is_code)
