"""Limits the hits for each value of a metadata field, for `group_by`."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from index.filters import facets
from index.ranking.query import Candidate
from index.records.snapshot import View
from index.vectors import Mask


class GroupCaps:
    """An item with a list counts towards each of its values. An item with no value is in no group, and has no limit."""

    def __init__(self, field: str, most: int) -> None:
        self._field, self._most = field, most
        self._counts = Counter[Hashable]()
        self._values: dict[int, list[Hashable]] = {}  # By item key.

    def begin(self, run: Sequence[Candidate]) -> None:
        """Reads the values of these candidates' items together."""
        unread = [each for each in run if each.item not in self._values]
        for view in {each.view for each in unread}:
            items = np.unique([each.item for each in unread if each.view is view])
            self._values |= {item: [] for item in items.tolist()}
            column = facets.values_of(view, self._field, items)
            for item, value in zip(column.items.tolist(), column.values[column.codes], strict=True):
                self._values[item].append(value)

    def count(self, candidate: Candidate) -> None:
        self._counts.update(self._of(candidate))

    def is_full(self, candidate: Candidate) -> bool:
        return any(map(self._is_spent, self._of(candidate)))

    def room(self, view: View) -> Mask | None:
        """Returns the mask of the parts that are in no full group, or None if no group is full."""
        if not any(map(self._is_spent, self._counts)):
            return None
        column = facets.values_of(view, self._field, view.matching_items(None))
        return np.isin(view.parts.items, column.where(self._is_spent).items, invert=True)

    def _is_spent(self, value: Hashable) -> bool:
        return self._counts[value] >= self._most

    def _of(self, candidate: Candidate) -> list[Hashable]:
        self.begin([candidate])
        return self._values[candidate.item]
