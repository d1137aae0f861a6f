import random

from index.filters import conditions
from tests.index.support import NAME, item, put, remove

ODD = conditions.parse({"odd": True})


def remembered(store, view):
    return store.recent_matches.of(view.db, view.collection, view.parts.items, ODD).tolist()


def numbered(numbers):
    return [item(n, metadata={"odd": bool(n % 2)}) for n in numbers]


def test_remembered_matches_follow_every_change(store):
    rng = random.Random(0)
    put(store, numbered(range(100)))
    for step in range(40):
        with store.view(NAME) as older:
            wanted = older.matching_items(ODD).tolist()
            n = rng.randrange(120)
            if step % 4 == 0:
                remove(store, [n])
            else:  # New metadata for the same content, new content, or a new item.
                put(store, [item(n, text=rng.choice([None, "new"]), metadata={"odd": rng.random() < 0.5})])
            with store.view(NAME) as view:
                assert remembered(store, view) == view.matching_items(ODD).tolist()
                if step % 3 == 0:
                    assert remembered(store, older) == wanted


def test_a_later_page_tests_only_the_items_added_since(store, monkeypatch):
    put(store, numbered(range(100)))
    with store.view(NAME) as view:
        remembered(store, view)
    tested, matches = set(), conditions.matches

    def noting(db, collection, condition, items, *, are_few):
        tested.add((len(items), are_few))
        return matches(db, collection, condition, items, are_few=are_few)

    monkeypatch.setattr(conditions, "matches", noting)
    with store.view(NAME) as view:
        assert (len(remembered(store, view)), tested) == (50, set())
    put(store, numbered([100, 101]))
    with store.view(NAME) as view:
        assert (len(remembered(store, view)), tested) == (51, {(2, True)})
