"""Writes the answer to a question: with the owner's language model, or else by quoting the best sentences."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import date
from typing import Literal

import numpy as np

from app.models.inference.pipeline import Recipe, embed
from app.models.language_model import AnswerCutOff, LanguageModel, ModelFailed, PromptTooLong
from app.search.answers import prompt
from app.search.answers.citations import CitationFilter
from app.search.answers.prompt import Passage
from app.search.answers.sentences import sentences
from app.search.run_search import Found
from app.service import Service

AnswerKind = Literal["model", "quotations", "nothing"]

_NOTHING = "Nothing in the files matches this question well enough to answer it."
_QUOTING = "No language model is set, so these are quotations from the files."
_QUOTED, _QUOTED_HITS, _MOST_SENTENCES = 3, 5, 32
# In units of cosine: a sentence's bonus for each word of the query, its loss for each rank of its hit, and how far behind the
# best sentence it may be.
_WORD, _RANK, _BEHIND = 0.015, 0.015, 0.08
_TRIES = 3  # Each has two thirds of the last one's tokens.
_LONGEST_ANSWER = 20_000  # In characters. A small model may repeat itself for ever.


class Answer:
    """`found` has only strong hits. Iterate over `pieces`, and then read `citations`."""

    def __init__(self, service: Service, question: str, found: Found, today: date) -> None:
        self._service, self._question, self._found, self._today = service, question, found, today
        self._hits = found.page.hits
        self.kind: AnswerKind = (
            "nothing" if not self._hits else "model" if service.language_model else "quotations"
        )
        self.citations: dict[int, Passage] = {}  # By the number in the text.

    async def pieces(self) -> AsyncGenerator[str, None]:
        if not self._hits:
            yield _NOTHING
        elif model := self._service.language_model:
            async with aclosing(self._written(model)) as pieces:
                async for piece in pieces:
                    yield piece
        else:
            self.citations = dict(enumerate(await self._best_sentences(), 1))
            yield "\n\n".join(
                [_QUOTING, *(f"{_as_quotation(each)} [{n}]" for n, each in self.citations.items())]
            )

    async def _written(self, model: LanguageModel) -> AsyncGenerator[str, None]:
        preparer, budget = (await self._service.model.ready()).embedder.preparer, model.options.prompt_tokens
        for tries_left in reversed(range(_TRIES)):
            arguments = (
                self._question,
                self._hits,
                self._today,
                budget,
                lambda text: len(preparer.token_starts(text)),
            )
            written = await self._service.pools.reads.run(prompt.write, *arguments)
            try:
                async with aclosing(self._checked(model, written)) as pieces:
                    async for piece in pieces:
                        yield piece
                return
            except PromptTooLong:  # The model's own tokenizer needs more tokens than were estimated.
                if not tries_left:
                    raise
                budget = 2 * budget // 3

    async def _checked(self, model: LanguageModel, written: prompt.Prompt) -> AsyncGenerator[str, None]:
        marks, length = CitationFilter(len(written.passages)), 0
        async with aclosing(model.answer(written.messages)) as pieces:
            is_last = False
            while not is_last:
                piece = await anext(pieces, None)
                text = marks.feed(piece or "", is_last=(is_last := piece is None))
                self.citations = {number: written.passages[number - 1] for number in sorted(marks.cited)}
                if (length := length + len(text)) > _LONGEST_ANSWER:
                    raise AnswerCutOff(
                        f"The language model's answer was stopped after {_LONGEST_ANSWER:,} characters."
                    )
                if text:
                    yield text
        if not length:
            raise ModelFailed("The language model gave an empty answer.")

    async def _best_sentences(self) -> list[Passage]:
        bonuses: dict[str, tuple[float, Passage]] = {}  # By text, as passages overlap.
        for rank, hit in enumerate(self._hits[:_QUOTED_HITS]):
            for start, end, matches in sentences(hit):
                text = (hit.part.text or "")[start:end].strip()
                bonuses.setdefault(text, (_WORD * matches - _RANK * rank, Passage(hit, text)))
        # The best hit may be a photo, which has nothing to quote but is still worth naming.
        wordless = [Passage(hit, "") for hit in self._hits[: 1 if bonuses else _QUOTED] if not hit.part.text]
        if not (likely := sorted(bonuses.values(), key=lambda each: -each[0])[:_MOST_SENTENCES]):
            return wordless
        service, scheduler = self._service, await self._service.model.ready()
        recipe = Recipe(scheduler.embedder.info.document_prompt(None), is_query=True)
        inputs = {str(number): (passage.text,) for number, (_, passage) in enumerate(likely)}
        vectors, _ = await embed(scheduler, service.pools, service.limits, inputs, recipe)
        assert self._found.vector is not None
        scores = vectors @ self._found.vector + [bonus for bonus, _ in likely]
        best = np.argsort(-scores, kind="stable")[:_QUOTED]
        return [*wordless, *(likely[at][1] for at in best if scores[at] >= scores.max() - _BEHIND)]


def _as_quotation(passage: Passage) -> str:
    if not passage.text:
        return f"{prompt.source_name(passage.hit) or passage.hit.item.id} matches, and has no words to quote."
    return f"“{' '.join(prompt.without_marks(passage.text).split())}”"
