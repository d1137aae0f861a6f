"""Applies a query's hints in `auto` mode: finds the parts that fit them, raises those, and orders close hits by date."""

from collections.abc import Callable, Sequence

import numpy as np

from index.keywords import bm25_scores, words
from index.keywords.bm25_scores import Scores, Term
from index.ranking import relevance
from index.ranking.cosine_scale import Meaning
from index.ranking.hints import DateHint, Hints, KindHint, rows_on_page
from index.ranking.query import Candidate, Query
from index.ranking.scope import Scope
from index.ranking.term_coverage import Fitted
from index.records.snapshot import View
from index.vectors import Floats, Ints, Mask, distinct

# These are in units of cosine similarity.
_PAGE_BONUS = 0.18
_OTHER_DATE = 0.2  # What the margin of relevance loses if a lookup names a date, and the file has another.
# A part is lowered for having the avoided words. It is also lowered by a share of how much nearer to them it is in meaning than
# an unrelated part.
_AVOIDED_WORDS, _AVOIDED_SHARE, _UNRELATED = 0.1, 0.6, -0.1
_AS_GOOD = 0.045  # "First" and "latest" choose among the hits that score within this of the best.
_PER_SHARE = 0.12  # What having all the query's words counts for in that choice.

_KIND_MENTION = 0.25  # A note that has the word "photo" is hardly more of a photo than any other note.
# The share of a bonus that also counts towards relevance. A kind's bonus does not, as many files are of each kind.
_MARGIN_SHARE = 0.6
_MOST_PARTS_OF_ONE_DATE = 6  # A longer file may be about any number of dates.
_ORDERED = 20  # The number of oldest or newest parts that join the candidates.
_SHALLOWER = 5  # For a query with a topic, the search among the fitting parts goes this many times less deep.
# A topic of up to four words, apart from stop words, is a lookup of a file. With eight it is a question about a file's content,
# and its hints have only the least weight.
_LOOKUP_WORDS, _QUESTION_WORDS, _LEAST_WEIGHT = 4, 8, 0.3
_NONE: Ints = np.zeros(0, np.int64)


class HintScores:
    def __init__(self, views: Sequence[View], query: Query) -> None:
        self._hints = hints = query.hints or Hints(query.text)
        self._facts = facts = query.facts
        self.topic, self.order = hints.topic, hints.order if facts and not facts.is_empty else None
        self._masks = (
            [{view: hint.fits(facts, view) for view in views} for hint in hints.about_file] if facts else []
        )
        is_met = [any(mask.any() for mask in masks.values()) for masks in self._masks]
        found = list(zip(hints.about_file, self._masks, is_met, strict=False))
        self.fitted = [
            Fitted(hint.text, masks, _KIND_MENTION if isinstance(hint, KindHint) else 1)
            for hint, masks, has_parts in found
            if has_parts
        ]
        # A hint that nothing fits was probably misread, so its words stay ordinary words.
        self.plain_words = " ".join(
            [hints.topic, *(hint.text for hint, _, has_parts in found if not has_parts)]
        )
        self._avoided = None if hints.avoided_vector is None else Meaning(views, hints.avoided_vector, query)
        self._has_topic = words.has_content_word(hints.topic)
        self._terms: dict[tuple[View, str], list[Term]] = {}
        self._on_page: dict[View, Ints] = {}
        length = min(relevance.length_in_words(hints.topic), len(words.terms(hints.topic)))
        self._lookup = float(np.interp(length, (_LOOKUP_WORDS, _QUESTION_WORDS), (1, 0)))

    def _fitting(self, view: View) -> Mask | None:
        """Returns the parts that fit all the hints or, if there are none, as many of the hints as possible, rarest first."""
        fitting = None
        for mask in sorted((each.masks[view] for each in self.fitted), key=np.count_nonzero):
            if (both := mask if fitting is None else fitting & mask).any():
                fitting = both
        return fitting

    def lacking(self, scope: Scope, found: Ints, depth: int) -> tuple[Scope, int] | None:
        """Returns the scope of the parts that fit the hints, and how deep to search it. None if enough have been found already."""
        if (mask := self._fitting(scope.view)) is None:
            return None
        # With no topic, as in "photos from 2019", every fitting part is an answer, and must come before the other parts.
        wanted, enough = (
            (depth // _SHALLOWER, depth // (2 * _SHALLOWER)) if self._has_topic else (depth, depth)
        )
        if int(np.count_nonzero(mask[distinct(found)])) >= min(enough, int(np.count_nonzero(mask))):
            return None
        return None if (narrow := scope.narrowed(mask)).is_empty else (narrow, wanted)

    def oldest_or_newest(self, scope: Scope, wordiest: Callable[[Scope], Ints]) -> Ints:
        """Returns the parts that "first" or "latest" may mean, as a search by meaning could find any of a long series."""
        mask = self._fitting(scope.view)
        scope = scope if mask is None else scope.narrowed(mask)
        if self._has_topic:
            rows = wordiest(scope)
        else:
            rows = np.arange(len(scope.view.parts)) if scope.mask is None else np.flatnonzero(scope.mask)
        moments = self._moments(scope.view, rows)
        return rows if len(rows) <= _ORDERED else rows[np.argpartition(-moments, _ORDERED)[:_ORDERED]]

    def _moments(self, view: View, rows: Ints) -> Scores:
        """Returns a number for each part that is higher the better its date suits the order, or -inf if it has no date."""
        assert self._facts
        days, seconds = (self._facts.of(name, view.parts.items[rows]) for name in ("first_day", "second"))
        return np.where(days > 0, (days + seconds / 86_400) * (1 if self.order == "latest" else -1), -np.inf)

    def on_page(self, scope: Scope, best: Ints) -> Ints:
        """Returns the parts on the page that the query names, in the items of the `best` parts."""
        if self._hints.page is None:
            return _NONE
        rows = scope.among(
            rows_on_page(scope.view, np.unique(scope.view.parts.items[best]), self._hints.page)
        )
        self._on_page[scope.view] = np.union1d(self._on_page.get(scope.view, _NONE), rows)
        return rows

    def at(self, view: View, modality: int, rows: Ints, vectors: Floats) -> tuple[Scores, Scores]:
        """Returns what each part gains in its score, and in its margin of relevance. `vectors` are those of the last rows."""
        bonus, doubt = np.zeros((2, len(rows)))
        for hint, masks in zip(self._hints.about_file, self._masks, strict=False):
            bonus += hint.bonus * masks[view][rows]
            if isinstance(hint, KindHint):
                doubt += _MARGIN_SHARE * hint.bonus * masks[view][rows]
            elif isinstance(hint, DateHint):
                doubt += self._lookup * _OTHER_DATE * self._has_other_date(view, rows, hint, masks[view])
        # In a long question, "last night" or "a photo" is more often part of the story than of what is wanted.
        weight = max(self._lookup, _LEAST_WEIGHT)
        bonus, doubt = weight * bonus, weight * doubt
        if view in self._on_page:
            bonus += _PAGE_BONUS * np.isin(rows, self._on_page[view])
        if self._hints.avoided:
            bonus -= _AVOIDED_WORDS * self._having_all(view, rows, self._hints.avoided)
        if self._avoided and len(vectors):
            nearness = np.maximum(self._avoided.scores(modality, vectors) - _UNRELATED, 0)
            bonus[len(rows) - len(vectors) :] -= _AVOIDED_SHARE * nearness
        return bonus, _MARGIN_SHARE * bonus - doubt

    def _has_other_date(self, view: View, rows: Ints, hint: DateHint, fits: Mask) -> Mask:
        """Which parts are of a file with another date, and do not speak of the query's date either."""
        assert self._facts
        items = view.parts.items[rows]
        is_dated = (self._facts.of("is_own_date", items) > 0) & ~fits[rows]
        if not (self._lookup and is_dated.any()):
            return is_dated
        is_short = view.parts.part_counts[items] <= _MOST_PARTS_OF_ONE_DATE
        return np.asarray(is_dated & is_short & ~self._having_all(view, rows, hint.text))

    def _having_all(self, view: View, rows: Ints, text: str) -> Mask:
        if (view, text) not in self._terms:
            self._terms[view, text] = view.scorer.terms(view, words.terms(text))
        found = [bm25_scores.at(term, view.parts.keys[rows]) > 0 for term in self._terms[view, text]]
        return np.asarray(np.all(found, axis=0) if found else np.zeros(len(rows), bool))

    def put_in_order(self, candidates: list[Candidate], shares: Sequence[Scores]) -> None:
        """For "first" or "latest": puts the best hits in the order of their dates. `shares` has theirs of the query's words, in runs."""
        if not self.order or not candidates:
            return
        best = max(candidates, key=lambda each: each.score)
        if self._has_topic:
            # How often a bill has a word, and how like the top hits it is, must not keep it out of its series.
            steady = [
                each.score - each.signals["words"] - each.signals["feedback"] + _PER_SHARE * share
                for each, share in zip(candidates, np.concatenate(shares).tolist(), strict=True)
            ]
            floor = max(steady) - _AS_GOOD * max(self._lookup, 0.25)
            close = [each for each, score in zip(candidates, steady, strict=True) if score >= floor]
        else:
            most = max(each.signals["understood"] for each in candidates)
            close = [each for each in candidates if each.signals["understood"] == most]
        moments: dict[int, float] = {}
        for view in {each.view for each in close}:
            own = [each for each in close if each.view is view]
            rows = np.array([each.row for each in own])
            moments.update(zip(map(id, own), self._moments(view, rows).tolist(), strict=True))
        dated = sorted(
            (each for each in close if moments[id(each)] > -np.inf),
            key=lambda each: (moments[id(each)], each.score),
        )
        top = best.score
        for place, candidate in enumerate(dated, 1):
            candidate.rescore("order", top + _AS_GOOD * place / len(dated))
            candidate.relevance = best.relevance
