"""A range that is sliced from a field's remembered order must have the matches that SQLite lists."""

import random

import pytest

from index.filters import conditions, field_orders
from tests.index.support import NAME, item, put, remove

VALUES = [
    *(-1, 0, 1, 1.0, 1.5, 2, 7, 2**70, True, False, "", "a", "b", "é"),
    *("2024-03-01", "2024-03-01T12:00", "2024-03-02T01:00+02:00", "2024-02-29T23:00Z", "2025-01-01"),
]
FILTERS = [
    conditions.parse({"a": test})
    for test in (
        {"$exists": True},
        {"$gt": 0, "$lte": 2},
        *({operator: value} for operator in ("$eq", "$ne") for value in VALUES),
        *(
            {op: value}
            for op in ("$lt", "$lte", "$gt", "$gte")
            for value in VALUES
            if type(value) is not bool
        ),
    )
]


@pytest.fixture(autouse=True)
def slices(monkeypatch):
    made, take = [], field_orders._slice
    monkeypatch.setattr(field_orders, "_slice", lambda *arguments: made.append(1) or take(*arguments))
    return made


def drawn(rng, number, text=None):
    value = rng.choice([None, rng.choice(VALUES), rng.sample(VALUES, 4), {"b": 1}])
    return item(number, text=text, metadata={"a": value})


def check(view, filters=FILTERS):
    for condition in filters:
        listed = conditions.matches(view.db, view.collection.key, condition, view.parts.items)
        assert view.matching(condition).tolist() == listed.tolist()


def test_every_range_follows_every_kind_of_write(store, slices):
    rng = random.Random(0)
    put(store, [drawn(rng, n) for n in range(80)])
    put(store, [drawn(rng, n) for n in range(20)], "other")
    writes = [
        lambda: put(store, [drawn(rng, n) for n in range(80, 90)]),
        lambda: remove(store, range(0, 90, 3)),
        lambda: put(store, [drawn(rng, n, "new content") for n in range(1, 90, 3)]),
        lambda: put(store, [drawn(rng, n) for n in range(2, 90, 3)]),  # Only their metadata changes.
    ]
    for write in writes:
        with store.view(NAME) as older:
            check(older)
            write()
            slices.clear()
            with store.view(NAME) as view:
                check(view)
            assert len(slices) > len(FILTERS) / 2
            check(older)
    with store.view("other") as view:
        check(view)


def test_an_earlier_snapshot_keeps_the_items_deleted_since(store):
    put(store, [item(n, metadata={"a": 1}) for n in range(10)])
    with store.view(NAME) as older:
        remove(store, [0, 5])
        with store.view(NAME) as view:
            check(view)
        check(older)


def test_a_field_is_read_again_once_many_items_are_new(store, slices, monkeypatch):
    monkeypatch.setattr(field_orders, "_MOST_NEW_ITEMS", 3)
    positive = [conditions.parse({"a": {"$gt": 0}})]
    for first in (0, 10):
        put(store, [item(n, metadata={"a": n % 3}) for n in range(first, first + 10)])
        with store.view(NAME) as view:
            slices.clear()
            check(view, positive)
            assert not slices and not view.lists_quickly(*positive)
            check(view, 5 * positive)
            assert slices and view.lists_quickly(*positive)


def test_a_field_too_large_to_remember_is_listed(store, slices, monkeypatch):
    monkeypatch.setattr(field_orders, "_MOST_ROWS", 9)
    put(store, [item(n, metadata={"a": n}) for n in range(10)])
    with store.view(NAME) as view:
        check(view)
    assert not slices
