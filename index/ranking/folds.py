"""Folds the copies, near-duplicates and companions of a hit into that hit. Only `auto` does this."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from index.ranking.near_duplicates import LEAST_COSINE, TEXT_STEPS, File, are_alike, content_key
from index.ranking.query import Candidate, Hit
from index.records.snapshot import View, read_vectors
from index.records.types import MODALITIES
from index.storage.database import LISTED, listed
from index.vectors import Floats

_IMAGE = MODALITIES.index("image")
_MOST_NAMED = 20  # In each of `copies` and `similar`.
# The most files that one hit is compared with in full. It bounds the work on hundreds of screenshots of one app.
_MOST_COMPARED = 24
_SCORES_ALIKE = 0.03  # In units of cosine. An exact match of a file's name gains far more.


class Folds:
    """No decision depends on how many hits are wanted, so that pages of results agree."""

    def __init__(self, read: Callable[[list[Candidate]], list[Hit]], *, picks_best: bool) -> None:
        """With `picks_best`, a hit is replaced by the best of the pictures that score about as well."""
        self._read, self._picks_best = read, picks_best
        self.folded: set[int] = set()  # The keys of the items that must not be hits.
        self._files: dict[int, File] = {}
        self._hit_items: set[int] = set()
        self._by_content: dict[Hashable, Hit] = {}
        self._by_opening: dict[Hashable, list[Hit]] = defaultdict(list)
        self._picture_hits: list[Hit] = []
        self._hit_vectors: Floats = np.zeros((0, 0), np.float32)
        self._run: Sequence[Candidate] = ()
        self._run_pictures: _Pictures | None = None

    @property
    def has_documents(self) -> bool:
        return bool(self._by_opening)

    def begin(self, run: Sequence[Candidate]) -> None:
        """Sets the candidates among which a new hit's near-duplicates are looked for."""
        self._run, self._run_pictures = run, None

    def absorbs(self, hit: Hit) -> bool:
        """Folds the hit into an earlier hit that it duplicates, and returns whether there is one."""
        key = hit.candidate.item
        if key in self._hit_items or key in self.folded:
            return key in self.folded
        first = self._by_content.get(_content(hit)) or next(
            (each for each in self._likely(hit) if are_alike(self._file(each), self._file(hit))), None
        )
        if first:
            self._fold(first, hit)
        return first is not None

    def gather(self, hit: Hit, is_capped: Callable[[Candidate], bool]) -> Hit:
        """Folds the run's pictures that duplicate a new hit. Returns the hit, or a better copy that takes its place."""
        if hit.candidate.item in self._hit_items:
            return hit
        vector = self._picture_vector(hit)
        group = [hit, *self._twins(hit, vector)] if vector is not None else [hit]
        best = hit
        if self._picks_best and len(group) > 1 and hit.part.modality == "image":
            rivals = (each for each in group if _own_score(each) >= _own_score(hit) - _SCORES_ALIKE)
            best = max(
                (each for each in rivals if not is_capped(each.candidate)),
                key=lambda each: self._file(each).quality,
            )
        if best is not hit:
            # A copy, because the tiers still compare later candidates with this one's own score.
            own = best.candidate
            best.candidate = replace(own, signals=dict(own.signals), relevance=hit.candidate.relevance)
            best.candidate.rescore("position", hit.score)
        self._hit_items.add(best.candidate.item)
        self._by_content[_content(best)] = best
        for each in group:
            if each is not best:
                self._fold(best, each)
        if opening := self._opening(best):
            self._by_opening[opening].append(best)
        if vector is not None:
            self._remember(best, vector)
        return best

    def _fold(self, first: Hit, hit: Hit) -> None:
        self.folded.add(hit.candidate.item)
        self._by_content.setdefault(content := _content(hit), first)
        _name(first.copies if content == _content(first) else first.similar, hit.collection, hit.item.id)

    def _file(self, hit: Hit) -> File:
        if (key := hit.candidate.item) not in self._files:
            self._files[key] = File(hit.candidate.view, key, hit.item)
        return self._files[key]

    def _opening(self, hit: Hit) -> Hashable:
        is_document = hit.item.origin.is_file and hit.item.modality == "text"
        return self._file(hit).text_key(TEXT_STEPS[0]) if is_document else None

    def _likely(self, hit: Hit) -> Iterator[Hit]:
        """Yields the earlier hits that are worth comparing with this one."""
        if earlier := self._by_opening.get(self._opening(hit)):
            own = self._file(hit).text_key(TEXT_STEPS[1])
            same = [each for each in earlier if self._file(each).text_key(TEXT_STEPS[1]) == own]
            yield from same[-_MOST_COMPARED:]
        if self._picture_hits and (vector := self._picture_vector(hit)) is not None:
            near = _nearest(self._hit_vectors[: len(self._picture_hits)], vector)
            yield from (self._picture_hits[number] for number in near[:_MOST_COMPARED])

    def _twins(self, hit: Hit, vector: Floats) -> list[Hit]:
        pictures, own = self._pictures(), hit.candidate.item
        near: dict[int, Candidate] = {}
        for number in _nearest(pictures.vectors, vector):
            key = pictures.candidates[number].item
            if key != own and key not in self.folded and key not in self._hit_items:
                near.setdefault(key, pictures.candidates[number])
            if len(near) == _MOST_COMPARED:
                break
        others = self._read(sorted(near.values(), key=lambda each: -each.score)) if near else []
        return [
            each
            for each in others
            if _content(each) == _content(hit) or are_alike(self._file(hit), self._file(each))
        ]

    def _pictures(self) -> "_Pictures":
        self._run_pictures = self._run_pictures or _Pictures(self._run)
        return self._run_pictures

    def _picture_vector(self, hit: Hit) -> Floats | None:
        """Returns the vector of the hit's picture, or None if it has no embedded picture."""
        if hit.part.modality == "image":
            return self._pictures().vector_of(hit.candidate)
        if hit.part.is_repeat and hit.item.modality in ("text", "image"):  # It was found by its OCR words.
            pictures = self._file(hit).pictures
            return pictures[0].vector if pictures else None
        return None

    def _remember(self, hit: Hit, vector: Floats) -> None:
        if (count := len(self._picture_hits)) == len(self._hit_vectors):
            self._hit_vectors = np.resize(self._hit_vectors, (2 * count + 16, len(vector)))
        self._hit_vectors[count] = vector
        self._picture_hits.append(hit)


class _Pictures:
    """The embedded pictures among some candidates."""

    def __init__(self, run: Sequence[Candidate]) -> None:
        self.candidates: list[Candidate] = []
        blocks = []
        for view in dict.fromkeys(candidate.view for candidate in run):
            own = [candidate for candidate in run if candidate.view is view]
            rows = np.array([candidate.row for candidate in own])
            wanted = np.flatnonzero(
                (view.parts.modalities[rows] == _IMAGE) & (rows >= view.parts.first_embedded)
            )
            if len(wanted):
                self.candidates += [own[number] for number in wanted.tolist()]
                blocks.append(read_vectors(view.db, view.parts.vectors[rows[wanted]]))
        self.vectors = np.concatenate(blocks) if blocks else np.zeros((0, 0), np.float32)
        self._numbers = {id(candidate): number for number, candidate in enumerate(self.candidates)}

    def vector_of(self, candidate: Candidate) -> Floats | None:
        number = self._numbers.get(id(candidate))
        return None if number is None else self.vectors[number]


def _nearest(vectors: Floats, vector: Floats) -> list[int]:
    """Returns the positions of the vectors that are near enough, nearest first."""
    if not len(vectors):
        return []
    cosines = np.einsum("ij,j->i", vectors, vector)
    near = (cosines >= LEAST_COSINE).nonzero()[0]
    return list((near[np.argsort(-cosines[near], kind="stable")] if len(near) > 1 else near).tolist())


def _own_score(hit: Hit) -> float:
    """Returns the score without the step for weak hits, as two copies may lie just on either side of that step."""
    return hit.score - hit.candidate.signals.get("weak", 0)


def _content(hit: Hit) -> Hashable:
    if not (hit.part.text or hit.item.origin.media):  # A bare vector says too little of what it stands for.
        return hit.candidate.item
    return content_key(hit.candidate.item, hit.item)


def _name(names: list[tuple[str, str]], collection: str, item_id: str) -> None:
    if len(names) < _MOST_NAMED and (collection, item_id) not in names:
        names.append((collection, item_id))


def name_companions(hits: Sequence[Hit]) -> None:
    """Adds each hit's sidecars, RAW file and Live Photo video to its `similar`."""
    files: dict[View, dict[int, Hit]] = defaultdict(dict)
    for hit in hits:
        if hit.item.origin.filename:
            files[hit.candidate.view].setdefault(hit.candidate.item, hit)
    sql = f"""SELECT companion_of, id FROM facts JOIN items ON items.key = facts.item
        WHERE companion_of IN {LISTED} AND hidden = 0 ORDER BY id"""
    for view, by_key in files.items():
        for key, item_id in view.db.execute(sql, (listed(by_key),)):
            if (view.collection.name, item_id) not in by_key[key].similar:
                by_key[key].similar.append((view.collection.name, item_id))
