"""Parses a metadata filter, and finds the parts that it matches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from index.errors import InvalidInput, located, nearest, shown
from index.filters import dates
from index.filters.metadata import FILE_DATES, Kind, Value, as_huge, as_moment, first_day, path_key, typed
from index.storage.database import Connection, integers, listed, scalar
from index.vectors import Ints, Mask

_RANGES = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_AFFIXES = {"$starts_with": "1, length(?3)", "$ends_with": "-length(?3), length(?3)"}  # For substr.
_TEXT = f"kind IN ({Kind.STRING:d}, {Kind.INSTANT_TEXT:d})"
_FIELD_OPERATORS = ("$eq", "$ne", *_RANGES, "$in", "$nin", "$exists", "$contains", *_AFFIXES, "$not")
_LOGIC = ("$and", "$or", "$not")
_MAX_CONDITIONS = 1000
MAX_LISTED_VALUES = 500_000
_VALUES_PER_QUERY = 500


@dataclass(frozen=True)
class Condition:
    """Items with a row for `path` that satisfies `sql`. Users' values are only ever parameters."""

    path: str
    sql: str = "1"
    parameters: tuple[Value, ...] = ()
    # Whether matches are rare, so that listing them is always quicker than testing items.
    is_rare: bool = False
    is_range: bool = False  # Whether the rows that satisfy it lie together in the table's order.


@dataclass(frozen=True)
class _Group:
    members: tuple["Filter", ...]
    any: bool = False
    negated: bool = False


Filter = Condition | _Group


def parse(where: dict[str, Any]) -> Filter:
    check_size(where)
    return _parse(where)


def both(one: Filter, other: Filter | None) -> Filter:
    return one if other is None else _Group((one, other))


def check_size(where: dict[str, Any]) -> None:
    """Refuses a filter that is too large. It only counts, so that a refusal is quick, and leaves other faults to `parse`."""
    conditions = values = 0
    waiting: list[Any] = [where]
    while waiting:
        node = waiting.pop()
        for name, operand in node.items() if isinstance(node, dict) else ():
            if isinstance(operand, dict):
                waiting.append(operand)
            elif name in _LOGIC and isinstance(operand, list):
                waiting += operand
            else:
                conditions += 1
                values += len(operand) if isinstance(operand, list) else 0
            if conditions > _MAX_CONDITIONS:
                raise InvalidInput(
                    f"A filter may have at most {_MAX_CONDITIONS} conditions. A list of one field's values, in $in, counts as one."
                )
    if values > MAX_LISTED_VALUES:
        raise InvalidInput(
            f"A filter's lists have {values:,} values in all, over the limit of {MAX_LISTED_VALUES:,}. "
            "Send several requests, or mark the items with a field."
        )


def leaves(condition: Filter) -> Iterator[Condition]:
    if isinstance(condition, Condition):
        yield condition
    else:
        for member in condition.members:
            yield from leaves(member)


def count(condition: Filter) -> int:
    """Returns the number of SQL queries that `matches` runs for the filter."""
    return sum(1 for _ in leaves(condition))


def matches(
    db: Connection, collection: int, condition: Filter, items: Ints, *, are_few: bool = False
) -> Mask:
    """Returns which of the item keys match the filter. With `are_few`, it tests each item instead of listing all matches."""
    return combined(
        condition,
        items,
        lambda leaf: satisfying(db, collection, leaf, items if are_few and not leaf.is_rare else None),
    )


def satisfying(db: Connection, collection: int, condition: Condition, among: Ints | None = None) -> Ints:
    """Returns the keys of the items that satisfy the condition, with repeats. With `among`, it tests only those items."""
    test = f"collection = ? AND path = ? AND {condition.sql}"
    parameters = collection, path_key(condition.path), *condition.parameters
    if among is None:
        return integers(scalar(db, f"SELECT group_concat(item) FROM fields WHERE {test}", *parameters))
    # The test goes in a FILTER, because in a WHERE a list of values would be looked up once for each item.
    sql = f"""SELECT group_concat(item) FILTER (WHERE {test})
        FROM (SELECT value AS wanted FROM json_each(?)) CROSS JOIN fields INDEXED BY fields_by_item
        ON item = wanted AND collection = ?1 AND path = ?2"""
    return integers(scalar(db, sql, *parameters, listed(np.sort(among))))


def combined(condition: Filter, items: Ints, satisfiers: Callable[[Condition], Ints]) -> Mask:
    """Returns which of the item keys match the filter, given the keys of the items that satisfy each of its conditions."""
    if isinstance(condition, Condition):
        if not len(items) or not len(found := satisfiers(condition)):
            return np.zeros(len(items), bool)
        # A quicker np.isin, using a lookup table. Keys above the largest match are clipped to the table's final False.
        table = np.zeros(found.max() + 2, bool)
        table[found] = True
        return np.asarray(table.take(items, mode="clip"), bool)
    masks = (combined(member, items, satisfiers) for member in condition.members)
    if (mask := next(masks, None)) is None:
        mask = np.full(len(items), not condition.any)
    for other in masks:
        (np.logical_or if condition.any else np.logical_and)(mask, other, out=mask)
    return ~mask if condition.negated else mask


def _not(condition: Filter) -> Filter:
    return _Group((condition,), negated=True)


def _exists(path: str) -> Filter:
    return Condition(path, is_range=True)


def _parse(where: Any) -> Filter:
    if not isinstance(where, dict) or not where:
        raise InvalidInput(
            f'Expected an object with conditions, such as {{"year": 2024}}, not {shown(where)}.'
        )
    members = []
    for name, operand in where.items():
        with located(name):
            members.append(_logic(name, operand) if name.startswith("$") else _field(name, operand))
    return _Group(tuple(members))


def _logic(operator: str, operand: Any) -> Filter:
    if operator in _FIELD_OPERATORS and operator not in _LOGIC:
        raise InvalidInput(f'{operator} goes under a field, as in {{"year": {{"{operator}": ...}}}}.')
    if operator not in _LOGIC:
        raise InvalidInput(f"Unknown operator {shown(operator)}. Did you mean {nearest(operator, _LOGIC)}?")
    if operator == "$not":
        return _not(_parse(operand))
    if not isinstance(operand, list) or not operand:
        raise InvalidInput(f"{operator} takes a list of one or more filters.")
    return _Group(tuple(map(_parse, operand)), any=operator == "$or")


def _field(path: str, operand: Any) -> Filter:
    if not isinstance(operand, dict):
        return _one_of(path, [operand])
    if not operand:
        raise InvalidInput("Give a value or an operator.")
    members = []
    for operator, value in operand.items():
        if operator not in _FIELD_OPERATORS:
            hint = (
                ""
                if operator.startswith("$")
                else f" For a nested field, write {shown(f'{path}.{operator}')}."
            )
            guess = nearest(operator, _FIELD_OPERATORS)
            raise InvalidInput(f"Unknown operator {shown(operator)}. Did you mean {guess}?{hint}", operator)
        # The bounds of a range are separate conditions: an array's members may each meet one.
        with located(operator):
            members.append(_operator(path, operator, value))
    return _Group(tuple(members))


def _operator(path: str, operator: str, value: Any) -> Filter:
    if operator == "$not":
        return _not(_field(path, value))
    if operator == "$exists":
        if not isinstance(value, bool):
            raise InvalidInput("$exists takes true or false.")
        return _exists(path) if value else _not(_exists(path))
    if operator in ("$in", "$nin") and not isinstance(value, list):
        raise InvalidInput(f"{operator} takes a list.")
    if operator in ("$eq", "$ne", "$in", "$nin"):
        equal = _one_of(path, value if operator in ("$in", "$nin") else [value])
        return equal if operator in ("$eq", "$in") else _not(equal)
    if operator in _AFFIXES:
        if not isinstance(value, str) or not value:
            raise InvalidInput(f"{operator} takes a string that is not empty.")
        return Condition(path, f"{_TEXT} AND substr(value, {_AFFIXES[operator]}) = ?3", (value.encode(),))
    kind, stored = _scalar(value)
    if operator in _RANGES:
        if kind is Kind.BOOLEAN:
            raise InvalidInput(f"{operator} takes a number, a date or a string, not a boolean.")
        if kind is Kind.INSTANT or first_day(path, value):
            return _date_range(path, _RANGES[operator], value)
        bounds = {kind: stored}
        if kind in (Kind.NUMBER, Kind.HUGE):
            bounds = {Kind.NUMBER: stored if kind is Kind.NUMBER else float(value), Kind.HUGE: as_huge(value)}
        beyond = f"value {_RANGES[operator]} ?"
        ranges = (
            Condition(path, f"kind = {of:d} AND {beyond}", (bound,), is_rare=of is Kind.HUGE, is_range=True)
            for of, bound in bounds.items()
        )
        return _Group(tuple(ranges), any=True)
    local = dates.local_time(value)
    sql, parameters = dates.local_among([local]) if local else (f"kind = {kind:d} AND value = ?", (stored,))
    member = Condition(path, f"{sql} AND in_array", parameters)
    if not isinstance(value, str):
        return member
    substring = f"{_TEXT} AND NOT in_array AND instr(value, ?)"
    return _Group((member, Condition(path, substring, (value.encode(),))), any=True)


def _date_range(path: str, comparison: str, bound: str) -> Filter:
    """A bound with no zone is compared with each value's own local time, and a bound with a zone with its instant."""
    # All of a year or a month is inside "<=", and outside ">".
    moment = as_moment(bound) or dates.period(bound)[comparison in ("<=", ">")]
    whole: Filter
    if moment.tzinfo:
        whole = Condition(
            path, f"kind = {Kind.INSTANT:d} AND value {comparison} ?", (typed(bound)[1],), is_range=True
        )
    else:
        other_days, own_day = dates.local_beyond(comparison, moment)
        whole = _Group((Condition(path, *other_days, is_range=True), Condition(path, *own_day)), any=True)
    if path not in FILE_DATES:
        return whole
    return _Group((whole, Condition(path, *dates.partial_beyond(comparison, moment), is_rare=True)), any=True)


def _one_of(path: str, values: list[Any]) -> Filter:
    members: list[Filter] = [_not(_exists(path))] if None in values else []
    by_kind: dict[Kind, list[Value]] = {}
    local_times = []
    for value in values:
        if local := dates.local_time(value):
            local_times.append(local)
        elif value is not None:
            kind, stored = _scalar(value)
            by_kind.setdefault(kind, []).append(stored)
    # Once sorted, each group of times scans its own range of the index.
    local_times.sort()
    for start in range(0, len(local_times), _VALUES_PER_QUERY):
        members.append(Condition(path, *dates.local_among(local_times[start : start + _VALUES_PER_QUERY])))
    for kind, all_stored in by_kind.items():
        for start in range(0, len(all_stored), _VALUES_PER_QUERY):
            some = tuple(all_stored[start : start + _VALUES_PER_QUERY])
            sql = f"kind = {kind:d} AND value IN ({','.join('?' * len(some))})"
            members.append(Condition(path, sql, some, is_range=len(some) == 1))
    return _Group(tuple(members), any=True)


def _scalar(value: Any) -> tuple[Kind, Value]:
    if not isinstance(value, bool | int | float | str):
        hint = " To match any of several values, use $in." if isinstance(value, list) else ""
        raise InvalidInput(f"Expected a string, number or boolean, not {shown(value)}.{hint}")
    return typed(value)


def holders(db: Connection, collection: int, field: str) -> Ints:
    """The items that have a value in the field."""
    sql = "SELECT group_concat(item) FROM fields WHERE collection = ? AND path = ?"
    return integers(scalar(db, sql, collection, path_key(field)))


def is_held(db: Connection, collection: int, field: str) -> bool:
    """Whether any item has a value in the field."""
    sql = "SELECT 1 FROM fields WHERE collection = ? AND path = ? LIMIT 1"
    return bool(scalar(db, sql, collection, path_key(field)))
