"""The `auto` search mode, which ranks by meaning and keywords together, on one scale for all modalities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np

from index.contract import DEFAULT_FLOOR, MODALITIES
from index.hnsw.graphs import Graphs
from index.hnsw.nearest import shortlist
from index.keywords import bm25_scores
from index.keywords.bm25_scores import Scores
from index.ranking import relevance
from index.ranking.cosine_scale import Meaning
from index.ranking.exact import Exact
from index.ranking.hint_scores import HintScores
from index.ranking.modes import Ranking
from index.ranking.query import Candidate, Query, Signals
from index.ranking.scope import Scope
from index.ranking.selection import repeats
from index.ranking.term_coverage import Wording
from index.ranking.vector_reader import VectorReader
from index.records.snapshot import View
from index.records.types import FILE_KINDS
from index.vectors import Floats, Ints, Mask, distinct, unit

_TEXT, _DOCUMENT = MODALITIES.index("text"), FILE_KINDS.index("document")
# The scores below are in units of cosine similarity.
# The bonus for a part that has each of the query's words once, and the largest bonus for words.
_WORDS, _MOST_WORDS = 0.09, 0.11
# The model knows little about names. So a part that contains every query word is boosted, by `_MADE_UP` of the gap between
# its score and `_GOOD`.
_MADE_UP, _GOOD = 0.75, 0.06
_RARITY, _MOST_RARITY = 0.0133, 0.07  # The bonus for each unit of a modality's rarity, and its cap.
# A bonus for pictures, to offset what a text gains from query words that it contains by chance.
_WORDLESS = 0.025
# Until a part has a vector, its meaning score is estimated from the share of the query's words that it has.
_UNEMBEDDED, _UNEMBEDDED_PER_SHARE = (
    -0.06,
    0.07,
)
_EMPTY = -0.2
_FEEDBACK, _FEEDBACK_HITS, _FEEDBACK_FALL = 0.5, 5, 0.03
_PAGED = 5  # A page that the query names is looked up in the items of this many best parts.
_STEP = 2.0  # Larger than any difference that the other signals can make between two scores.


@dataclass
class _Group:
    """The candidates of one modality in one collection."""

    view: View
    modality: int
    rows: Ints  # Ascending, so the parts with no vector come first.
    vectors: Floats
    meaning: Scores
    words: Scores
    shares: Scores
    hinted: Scores  # The bonus for fitting the query's hints.
    shift: Scores  # What the hints add to the margin of relevance.
    is_empty: Mask | bool = False

    @property
    def embedded(self) -> slice:
        return slice(len(self.rows) - len(self.vectors), None)


class Auto:
    def __init__(self, views: Sequence[View], graphs: Graphs | None, query: Query) -> None:
        assert query.vector is not None
        self._graphs, self._query = graphs, query
        self._meaning = Meaning(views, query.vector, query)
        self._vectors = {view: VectorReader(view, len(self._meaning.vector)) for view in views}
        self._hints = HintScores(views, query)
        self._wording = Wording(views, self._hints.plain_words, self._hints.fitted)
        self._exact = Exact(views, query.text, self._hints.topic, requires_quotes=query.operators)
        # The first call of `rank` sets these, so that deeper calls give the same scores.
        self._feedback: tuple[Floats, float] | None = None
        self._best_margin: float | None = None

    def rank(self, scopes: Sequence[Scope], depth: int, *, only_counts: bool = False) -> Ranking:
        """With `only_counts`, the candidates will not be shown. So they have no signals, and their vectors may be rounded."""
        # The best hits will mostly come from the search among the fitting parts, so the search of all parts goes less deep.
        ranking = Ranking(depth=depth // 2 if self._hints.fitted else None)
        groups = [group for scope in scopes for group in self._groups(scope, depth, ranking, only_counts)]
        texts = [group for group in groups if group.modality == _TEXT]
        for group in texts:
            _lend_words(group, [other for other in groups if other.view is group.view and other is not group])
        if self._feedback is None and self._query.is_of_words and any(len(group.vectors) for group in texts):
            self._feedback = _feedback(texts)
        evidence = list(map(self._evidence, groups))
        margins = [
            relevance.margins(each, self._hints.topic, self._meaning.is_calibrated) for each in evidence
        ]
        if self._best_margin is None:
            self._best_margin = max((float(each.max()) for each in margins), default=0)
        for group, own, margin in zip(groups, evidence, margins, strict=True):
            relevances = relevance.of(own, margin, self._best_margin, self._exact.is_required)
            relevances = np.where(group.is_empty, 0, relevances)
            ranking.candidates += self._candidates(group, own, relevances, only_counts)
        self._hints.put_in_order(ranking.candidates, [group.shares for group in groups])
        relevance.make_falling(ranking.sorted().candidates)
        return ranking

    def _groups(self, scope: Scope, depth: int, ranking: Ranking, only_counts: bool) -> list[_Group]:
        view, vectors = scope.view, self._vectors[scope.view]
        if only_counts and self._graphs and self._query.min_similarity is None:
            graph = self._graphs.loaded(view.collection, view.collection.space.funnel)
            vectors = VectorReader(view, len(self._meaning.vector), graph.codes if graph else None)
        found = [
            scope.among(rows)[: 10 * depth] for rows in (self._exact.named[view], self._exact.rows[view])
        ]
        terms, reach = self._wording.terms(view), ranking.depth or depth
        found += [_wordiest(scope, terms, reach), *self._nearest(scope, vectors, reach, ranking)]
        if lacking := self._hints.lacking(scope, np.concatenate(found), depth):
            fitting, few = lacking
            found += [_wordiest(fitting, terms, few), *self._nearest(fitting, vectors, few, Ranking())]
        if self._hints.order:
            found.append(
                self._hints.oldest_or_newest(scope, partial(_wordiest, terms=terms, depth=10 * depth))
            )
        found.append(self._hints.on_page(scope, np.concatenate([rows[:_PAGED] for rows in found])))
        rows = distinct(*found)
        modalities = view.parts.modalities[rows]
        return [
            self._group(view, vectors, code, rows[modalities == code])
            for code in np.unique(modalities).tolist()
        ]

    def _nearest(self, scope: Scope, vectors: VectorReader, depth: int, ranking: Ranking) -> Iterator[Ints]:
        own_graph = self._query.dimensions is not None
        for narrow in scope.by_modality():
            assert narrow.modality is not None
            direction = unit(self._meaning.direction(narrow.modality))
            rows, plan = shortlist(narrow, self._graphs, direction, depth, own_graph=own_graph, steers=True)
            ranking.plans.append(plan)
            yield vectors.nearest(rows, direction, depth)

    def _group(self, view: View, reader: VectorReader, modality: int, rows: Ints) -> _Group:
        vectors = reader.at(rows[rows >= view.parts.first_embedded])
        words, shares = self._wording.at(view, rows)
        meaning = _UNEMBEDDED + _UNEMBEDDED_PER_SHARE * shares
        group = _Group(
            view,
            modality,
            rows,
            vectors,
            meaning,
            words,
            shares,
            *self._hints.at(view, modality, rows, vectors),
        )
        if len(vectors):
            group.meaning[group.embedded] = self._meaning.scores(modality, vectors)
        if modality == _TEXT and len(empty := view.empty_items()):
            group.is_empty = np.isin(view.parts.items[rows], empty)
            # The vector of an empty text lies near every query.
            group.meaning[group.is_empty] = _EMPTY
        return group

    def _evidence(self, group: _Group) -> relevance.Evidence:
        is_exact = np.isin(
            group.rows, np.concatenate([self._exact.rows[group.view], self._exact.named[group.view]])
        )
        modality = MODALITIES[group.modality]
        view, lengths = group.view, np.zeros(len(group.rows), np.int64)
        worded = np.flatnonzero(group.shares) if group.modality == _TEXT else lengths[:0]
        lengths[worded] = view.scorer.lengths(view, view.parts.keys[group.rows[worded]])
        return relevance.Evidence(
            group.meaning,
            group.shares,
            lengths,
            is_exact,
            modality,
            group.shift,
            self._wording.unknown,
            sum(self._meaning.counts[MODALITIES.index(each)] for each in ("image", "video")),
        )

    def _is_of_document(self, view: View, rows: Ints) -> Mask:
        facts = self._query.facts
        return facts.kinds(view.parts.items[rows]) == _DOCUMENT if facts else np.zeros(len(rows), bool)

    def _candidates(
        self, group: _Group, evidence: relevance.Evidence, relevances: Scores, only_counts: bool
    ) -> list[Candidate]:
        view, rows, embedded = group.view, group.rows, group.embedded
        cosines: list[float | None] = [None] * len(rows)
        cosines[embedded] = np.einsum("ij,j->i", group.vectors, self._meaning.vector).clip(-1, 1).tolist()
        feedback = np.zeros(len(rows))
        if self._feedback and group.modality == _TEXT:
            centre, shift = self._feedback
            feedback[embedded] = _FEEDBACK * np.einsum("ij,j->i", group.vectors, centre) - shift
        rarity = min(_RARITY * self._meaning.rarity(group.modality), _MOST_RARITY)
        # A document's figures are few beside its text, but that makes them no likelier to be the answer.
        evening = np.full(len(rows), rarity)
        if evidence.is_picture:
            evening = evening * ~self._is_of_document(view, rows) + _WORDLESS * self._query.is_of_words
        signals = {
            "meaning": group.meaning,
            "words": _by_words(group),
            "understood": group.hinted,
            "feedback": feedback,
            "modality": evening,
            "exact": _STEP * evidence.is_exact + _STEP * np.isin(rows, self._exact.named[view]),
            "weak": -_STEP * (relevances < DEFAULT_FLOOR),
        }
        scores = np.sum(list(signals.values()), axis=0).tolist()
        shown: Iterator[Signals] = ({} for _ in scores)
        if self._hints.order or not only_counts:
            columns = zip(*(values.tolist() for values in signals.values()), strict=True)
            shown = (dict(zip(signals, values, strict=True)) for values in columns)
        return list(map(Candidate, repeat(view), rows.tolist(), scores, cosines, shown, relevances.tolist()))


def _by_words(group: _Group) -> Scores:
    scores = np.minimum(_WORDS * group.words, _MOST_WORDS)
    return scores + _MADE_UP * np.maximum(_GOOD - group.meaning - scores, 0) * (
        group.shares > relevance.WHOLE
    )


def _wordiest(scope: Scope, terms: list[bm25_scores.Term], depth: int) -> Ints:
    found = np.zeros(0, np.int64)
    for keys, _ in bm25_scores.ranked(terms, depth):
        if len(found := np.concatenate([found, scope.among(scope.view.parts.rows_of_parts(keys))])) >= depth:
            break
    return found[:depth]


def _lend_words(texts: _Group, media: list[_Group]) -> None:
    """Gives each derived passage the keyword score of the scan or recording whose words it repeats.

    Keyword search finds the original part and vector search finds the derived passage, but they make one hit.
    """
    view = texts.view
    for group in media:
        items, own_items = view.parts.items[group.rows], view.parts.items[texts.rows]
        origins = np.flatnonzero((group.words > 0) & np.isin(items, own_items))
        if not len(origins):
            continue
        others = np.flatnonzero(np.isin(own_items, items[origins]))
        other_parts = view.parts_at(texts.rows[others].tolist(), vectors=False)
        for origin, (_, part) in zip(
            origins, view.parts_at(group.rows[origins].tolist(), vectors=False), strict=True
        ):
            for other in np.flatnonzero(own_items[others] == items[origin]):
                if (
                    repeats(part, other_parts[other][1])
                    and group.words[origin] > texts.words[at := others[other]]
                ):
                    texts.words[at], texts.shares[at] = group.words[origin], group.shares[origin]


def _feedback(texts: list[_Group]) -> tuple[Floats, float]:
    """Returns the centroid of the best hits, and an offset that keeps the best score unchanged.

    Parts near the centroid are boosted, as pseudo-relevance feedback.
    """
    scores = np.concatenate(
        [(group.meaning + _by_words(group) + group.hinted)[group.embedded] for group in texts]
    )
    vectors = np.concatenate([group.vectors for group in texts])
    best = np.argsort(-scores, kind="stable")[:_FEEDBACK_HITS]
    weights = np.exp((scores[best] - scores.max()) / _FEEDBACK_FALL)
    centre = np.einsum("i,ij->j", weights / weights.sum(), vectors[best]).astype(np.float32)
    return centre, float((scores + _FEEDBACK * np.einsum("ij,j->i", vectors, centre)).max() - scores.max())
