"""The fields that search, get and delete share."""

from typing import Any

from app.limits import Limits
from index.errors import InvalidInput, located
from index.filters import conditions
from index.filters.metadata import check_nesting
from index.records import Modality


def limit(given: int | None, default: int, limits: Limits) -> int:
    if given is not None and given > limits.results:
        raise InvalidInput(f"limit is {given}, {limits.over('results')}.", "limit")
    return given or min(default, limits.results)


def condition(given: dict[str, Any] | None, limits: Limits) -> conditions.Filter | None:
    if not given:
        return None
    with located("filter"):
        check_nesting(given, limits.nesting)
        return conditions.parse(given)


def modalities(given: Modality | list[Modality] | None) -> list[Modality] | None:
    return [given] if isinstance(given, str) else given
