"""Folds the copies, near-duplicates and companions of a hit into that hit. Only `auto` does this."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from index.ranking.near_duplicates import TEXT_STEPS, File, are_alike, content_key
from index.ranking.picture_pool import PicturePool
from index.ranking.query import Candidate, Hit
from index.records.snapshot import View
from index.storage.database import LISTED, listed, scalar

_MOST_NAMED = 20  # In each of `copies` and `similar`.
# The most files that one hit is compared with in full. It bounds the work on hundreds of screenshots of one app.
_MOST_COMPARED = 24
_SCORES_ALIKE = 0.03  # In units of cosine. An exact match of a file's name gains far more.
_FIRST_PICTURE = """SELECT key FROM parts INDEXED BY parts_by_item
    WHERE item = ? AND collection = ? AND modality = 1 ORDER BY number LIMIT 1"""


class Folds:
    """No decision depends on how many hits are wanted, so that pages of results agree."""

    def __init__(self, read: Callable[[list[Candidate]], list[Hit]], *, picks_best: bool) -> None:
        """With `picks_best`, a hit is replaced by the best of the pictures that score about as well."""
        self._read, self._picks_best = read, picks_best
        self.folded: set[int] = set()  # The keys of the items that must not be hits.
        self._files: dict[int, File] = {}
        self._by_item: dict[int, Hit] = {}  # Each item's first hit.
        self._by_content: dict[Hashable, Hit] = {}
        self._by_opening: dict[Hashable, list[tuple[File, Hit]]] = {}
        self._pool: PicturePool | None = None
        self._unpooled: Sequence[Candidate] = ()

    @property
    def has_documents(self) -> bool:
        return bool(self._by_opening)

    def begin(self, run: Sequence[Candidate]) -> None:
        """Sets the candidates among which a new hit's near-duplicates are looked for."""
        self._unpooled = run

    def look_ahead(self, hit: Hit) -> None:
        """Folds a candidate from beyond the last hit, if it has the bytes or the text of a hit."""
        if hit.candidate.item not in self._by_item and hit.candidate.item not in self.folded:
            self._absorbs_same(hit, _content(hit), self._opening(hit))

    def admit(self, hit: Hit, is_capped: Callable[[Candidate], bool]) -> Hit | None:
        """Returns the hit with its duplicates folded in, a better copy in its place, or None if it is folded itself."""
        if hit.candidate.item in self._by_item:
            return hit
        content, opening = _content(hit), self._opening(hit)
        if self._absorbs_same(hit, content, opening):
            return None
        best = hit
        if near := self._near_pictures(hit):
            if self._absorbs([self._by_item[key] for key in near if key in self._by_item], hit):
                return None
            best = self._gather(
                hit, [each for key, each in near.items() if key not in self._by_item], is_capped
            )
        self._by_item[best.candidate.item] = best
        self._by_content[content if best is hit else _content(best)] = best
        if opening:
            self._by_opening.setdefault(opening, []).append((self._file(best), best))
        return best

    def _absorbs_same(self, hit: Hit, content: Hashable, opening: Hashable) -> bool:
        """Folds the hit into an earlier hit that has the same bytes or the same text. Returns whether there is one."""
        if first := self._by_content.get(content):
            self._fold(first, hit)
            return True
        if not (earlier := self._by_opening.get(opening)):
            return False
        own = self._file(hit).text_key(length := TEXT_STEPS[1])
        return self._absorbs([first for file, first in earlier if file.text_key(length) == own], hit)

    def _absorbs(self, earlier: list[Hit], hit: Hit) -> bool:
        for first in earlier[:_MOST_COMPARED]:
            if are_alike(self._file(first), self._file(hit)):
                self._fold(first, hit)
                return True
        return False

    def _gather(self, hit: Hit, near: list[Candidate], is_capped: Callable[[Candidate], bool]) -> Hit:
        """Folds the hit and its duplicates among `near` into one of them, and returns that one."""
        twins = [
            each
            for each in self._read(sorted(near[:_MOST_COMPARED], key=lambda each: -each.score))
            if _content(each) == _content(hit) or are_alike(self._file(hit), self._file(each))
        ]
        best = hit
        if twins and self._picks_best and hit.part.modality == "image":
            least = _own_score(hit) - _SCORES_ALIKE
            rivals = [each for each in twins if _own_score(each) >= least and not is_capped(each.candidate)]
            best = max([hit, *rivals], key=lambda each: self._file(each).quality)
        if best is not hit:
            # A copy, because the tiers still compare later candidates with this one's own score.
            own = best.candidate
            best.candidate = replace(own, signals=dict(own.signals), relevance=hit.candidate.relevance)
            best.candidate.rescore("position", hit.score)
        for each in (hit, *twins):
            if each is not best:
                self._fold(best, each)
        return best

    def _fold(self, first: Hit, hit: Hit) -> None:
        self.folded.add(hit.candidate.item)
        self._by_content.setdefault(content := _content(hit), first)
        _name(first.copies if content == _content(first) else first.similar, hit.collection, hit.item.id)

    def _file(self, hit: Hit) -> File:
        if (file := self._files.get(key := hit.candidate.item)) is None:
            file = self._files[key] = File(hit.candidate.view, key, hit.item, hit.part)
        return file

    def _opening(self, hit: Hit) -> Hashable:
        is_document = hit.part.modality == "text" and not hit.part.is_repeat and hit.item.origin.media
        return self._file(hit).text_key(TEXT_STEPS[0]) if is_document else None

    def _near_pictures(self, hit: Hit) -> dict[int, Candidate]:
        """Returns the candidates that lie near the hit's picture, by their items' keys."""
        picture, view, own = hit.candidate, hit.candidate.view, hit.candidate.item
        if hit.part.modality != "image":
            # A picture may be found by the passage of its OCR words.
            key = hit.part.is_repeat and scalar(view.db, _FIRST_PICTURE, own, view.collection.key)
            if not key:
                return {}
            picture = replace(picture, row=int(view.parts.rows_of_parts(np.array([key]))[0]))
        self._pool = self._pool or PicturePool(view.collection.space.width)
        self._pool.add(self._unpooled)
        self._unpooled = ()
        if picture is not hit.candidate:
            self._pool.add([picture])
        near: dict[int, Candidate] = {}
        for each in self._pool.near(picture):
            if (key := each.item) != own and key not in self.folded:
                near.setdefault(key, each)
        return near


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
    sql = f"""SELECT companion_of, item, id FROM facts JOIN items ON items.key = facts.item
        WHERE companion_of IN {LISTED} AND hidden = 0 ORDER BY id"""
    for view, by_key in files.items():
        rows = view.db.execute(sql, (listed(by_key),)).fetchall()
        allowed = set(view.reached(np.array([own for _, own, _ in rows], np.int64)).tolist())
        for key, own, item_id in rows:
            if own in allowed and (view.collection.name, item_id) not in by_key[key].similar:
                by_key[key].similar.append((view.collection.name, item_id))
