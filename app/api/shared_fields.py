"""The fields that search, get and delete share."""

from typing import Any

from app.runtime.limits import Limits
from index.errors import InvalidInput, located
from index.filters import conditions
from index.filters.metadata import check_nesting
from index.records.types import Modality


def limit(asked: int | None, default: int, limits: Limits) -> int:
    if asked is not None and asked > limits.results:
        raise InvalidInput(f"limit is {asked}, {limits.over('results')}.", "limit")
    return asked or min(default, limits.results)


def condition(wire_filter: dict[str, Any] | None, limits: Limits) -> conditions.Filter | None:
    if not wire_filter:
        return None
    with located("filter"):
        # The size is checked first, because that check does not walk through long lists.
        conditions.check_size(wire_filter)
        check_nesting(wire_filter, limits.nesting)
        return conditions.parse(wire_filter)


def modalities(modality: Modality | list[Modality] | None) -> list[Modality] | None:
    return [modality] if isinstance(modality, str) else modality
