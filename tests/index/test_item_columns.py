"""Listings and facets from the columns in memory, against those read from the database, through every kind of write."""

from dataclasses import replace

import numpy as np
import pytest

from index.filters import facets
from index.records import file_list, item_columns, item_selection
from index.records.item_columns import Column
from index.records.item_selection import Selection
from index.records.snapshot import read_items
from index.records.types import Origin
from tests.index.support import NAME, SPACE, item, put, remove


@pytest.fixture(autouse=True)
def every_column_is_kept(monkeypatch):
    monkeypatch.setattr(item_columns, "FEW_ITEMS", 0)


def file(n, **metadata):
    about = {"name": f"Scan {n}.txt", "size": n % 7, "taken_at": f"20{n % 3}0-01-0{n % 9 + 1}T10:00:00"}
    about |= {"folder": f"/a/{n % 4}"} if n % 5 else {"path": f"/b/{n % 2}/x"}
    values = {"_file": about, "tags": [f"t{n % 3}", "all"]} | metadata
    return item(n, text=f"page {n}", metadata=values, origin=Origin(filename=about["name"]))


def answers(view):
    keys = view.matching_items(None)
    listings = [
        file_list.listing(view, keys, folder, name, order, 1, 30)
        for folder, name in [("", ""), ("/a", ""), ("/a/1", ""), ("", "SCAN 1"), ("/b", "txt"), ("", "über")]
        for order in ("name", "date", "size", "newest")
    ]
    fields = ("tags", "_file.folder", "_file.date", facets.YEAR)
    return (
        listings,
        [facets.count(view, field, some) for field in fields for some in (keys, keys[::3])],
        [Selection(name=name).keys(view).tolist() for name in ("scan 2", "ÜBER")],
        item_selection.page(view, keys, "name", 3, 40),
    )


def assert_fresh(view):
    assert answers(view) == answers(replace(view, columns=None))


def edit(store, item_id, *, title=None, metadata=None):
    with store.change() as change:
        writer = change.items(change.ensure(NAME, SPACE))
        key = writer.view.key(str(item_id))
        if title:
            writer.revise(key, replace(writer.view.whole_item(key), title=title))
        if metadata:
            writer.set_metadata(key, read_items(change.db, [key])[key].metadata | metadata)


def test_columns_follow_every_write_without_being_read_whole(store):
    put(store, list(map(file, range(60))))
    with store.view(NAME) as first:
        seen = [answers(first)]
        assert seen[0][1][0] == {(3, b"all"): 60, (3, b"t0"): 20, (3, b"t1"): 20, (3, b"t2"): 20}
        for write in (
            lambda: put(store, [file(100), file(101)]),
            lambda: remove(store, [101, 11]),
            lambda: put(store, [file(12, tags="replaced")]),
            lambda: edit(store, 13, title="Über alles"),
            lambda: edit(store, 21, metadata={"tags": ["new"], "_file": {"folder": "/c", "size": "large"}}),
        ):
            write()
            with store.view(NAME) as view:
                assert_fresh(view)
                assert answers(view) not in seen
                seen.append(answers(view))
        assert all(known.updated for known in first.columns._known._values.values())
        assert answers(first) == seen[0]
    with store.view(NAME) as view:
        assert answers(view) == seen[-1]


def test_a_column_is_read_whole_once_the_log_has_lost_its_changes(store):
    put(store, list(map(file, range(30))))
    with store.view(NAME) as view:
        before = answers(view)
    edit(store, 1, metadata={"tags": "changed"})
    with store.change() as change:
        for _ in range(5001):
            item_columns.mark_changed(change.db, 2)
    with store.view(NAME) as view:
        assert view.db.execute("SELECT count(*) FROM changed_items").fetchone() == (5000,)
        assert_fresh(view)
        assert answers(view) != before


def test_the_columns_stay_within_their_memory(store):
    put(store, list(map(file, range(60))))
    with store.view(NAME) as view:
        view.columns._known.capacity = 20_000
        assert_fresh(view)
        assert 0 < view.columns._known.size <= 20_000


def test_an_item_is_counted_once_for_a_value_that_it_has_twice(store):
    put(store, [item(0, metadata={"a": [{"b": 1}, {"b": [1, 2]}]}), item(1, metadata={"a": {"b": 1.0}})])
    with store.view(NAME) as view:
        assert facets.commonest([facets.count(view, "a.b", view.parts.items)]) == [(1, 2), (2, 1)]


def test_a_joined_column_keeps_each_items_value():
    column = Column.of([(5, "x"), (2, "y")]).joined(Column.of([(3, "x")]))
    assert column.at(np.array([2, 3, 5])) == ["y", "x", "x"]
    assert column.where("x".__eq__).items.tolist() == [5, 3]
