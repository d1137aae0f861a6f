"""The parts of one collection that a search may return."""

from dataclasses import dataclass, field

import numpy as np

from index.filters import conditions
from index.records.snapshot import View
from index.vectors import Ints, Mask

_LOOKUP_COST = 6  # Testing one item costs about as much as listing this many matches.
_USUAL_SHORTLIST = 100
_LEAST_SAMPLED = 10_000  # With fewer parts than this, listing all the matches is quick.
_MOST_CONDITIONS = 16
# Sample positions from the golden ratio, which are evenly spread and align with no period in the data.
_SPREAD = np.sort(np.arange(128) * 0.6180339887 % 1)


@dataclass
class Matches:
    """The parts of one collection that match a filter."""

    view: View
    condition: conditions.Filter
    _mask: Mask | None = field(default=None, init=False)

    @property
    def mask(self) -> Mask:
        # Not a cached_property: on Python 3.11 all instances share its lock, so a slow filter would stall every search.
        if self._mask is None:
            self._mask = self.view.matching(self.condition)
        return self._mask

    def at(self, rows: Ints) -> Mask:
        view = self.view
        items = view.parts.items[rows]
        return conditions.matches(view.db, view.collection.key, self.condition, items, are_few=True)


class Scope:
    """The parts that a search may return. Listing a broad filter's matches is slow, so only candidates are tested against it."""

    def __init__(
        self, view: View, within: Mask | None, matches: Matches | None, modality: int | None = None
    ) -> None:
        """`within` masks the parts that the search allows, apart from its filter. `modality` is set if it allows only one."""
        self.view, self.modality = view, modality
        self._within = within
        self._matches = matches
        self._mask: Mask | None = None
        self._share = self._broad_share(matches) if matches else None  # None once the matches are listed.

    @property
    def mask(self) -> Mask | None:
        """The mask of the allowed parts, or None if all are allowed. Reading it lists the filter's matches."""
        self._share = None
        if self._matches is None:
            return self._within
        if self._mask is None:
            self._mask = self._matches.mask if self._within is None else self._matches.mask & self._within
        return self._mask

    @property
    def is_empty(self) -> bool:
        return not len(self.view.parts) or (
            self._share is None and self.mask is not None and not self.mask.any()
        )

    def by_modality(self) -> list["Scope"]:
        modalities = self.view.parts.modalities
        present = self.view.parts.present_modalities
        if len(present) > 1 and self._within is not None:
            present = [code for code in present if (self._within & (modalities == code)).any()]
        if len(present) == 1:
            return [Scope(self.view, self._within, self._matches, present[0])]
        within = True if self._within is None else self._within
        scopes = (Scope(self.view, within & (modalities == code), self._matches, code) for code in present)
        return [scope for scope in scopes if not scope.is_empty]

    def narrowed(self, mask: Mask) -> "Scope":
        return Scope(
            self.view, mask if self._within is None else self._within & mask, self._matches, self.modality
        )

    def vector_count(self) -> int:
        """Returns the number of allowed parts that have vectors. For a broad filter, it is an estimate."""
        parts, mask = self.view.parts, self.mask if self._share is None else self._within
        first = parts.first_embedded
        count = len(parts) - first if mask is None else np.count_nonzero(mask[first:])
        return int(count * (self._share or 1))

    def rows_with_vectors(self) -> Ints:
        parts = self.view.parts
        first = parts.first_embedded
        return (
            np.arange(first, len(parts)) if self.mask is None else first + np.flatnonzero(self.mask[first:])
        )

    def allows(self, rows: Ints, *, are_few: bool = False) -> Mask:
        """Returns which rows are allowed, which -1 never is. With `are_few`, a broad filter tests the rows and lists nothing."""
        allowed, mask = rows >= 0, self._within
        if (
            self._matches
            and self._share
            and (are_few or _LOOKUP_COST * len(rows) < self._share * len(self.view.parts))
        ):
            allowed &= self._matches.at(rows)
        else:
            mask = self.mask
        return allowed if mask is None else allowed & mask[rows]

    def among(self, rows: Ints, *, are_few: bool = False) -> Ints:
        return rows[self.allows(rows, are_few=are_few)] if len(rows) else rows

    def _broad_share(self, matches: Matches) -> float | None:
        """Returns the share of a sample that matches, or None if listing the matches is cheaper than testing a shortlist."""
        rows = None if self._within is None else np.flatnonzero(self._within)
        count = len(self.view.parts if rows is None else rows)
        if count < _LEAST_SAMPLED or conditions.count(matches.condition) > _MOST_CONDITIONS:
            return None
        if self.view.lists_quickly(matches.condition):
            return None
        sample = (_SPREAD * count).astype(np.int64)
        share = np.count_nonzero(matches.at(sample if rows is None else rows[sample])) / len(sample)
        return share if share and _LOOKUP_COST * _USUAL_SHORTLIST / share < share * count else None
