"""BM25 summed in NumPy, against FTS5's own function."""

import sqlite3

import numpy as np
import pytest

from index.keywords import bm25_scores, fts, postings, words
from tests.index.support import NAME, ids, item, put, remove

COMMON = ["walrus", "swims", "swimming", "ice", "generalization", "北京大学", "read_file", "crème", "भाषा"]
VOCABULARY = [*COMMON, "x" * 200, *(f"word{'s' * (n % 2)}{chr(97 + n // 2)}" for n in range(50))]
CHANCES = (zipf := 1 / np.arange(1, len(VOCABULARY) + 1)) / zipf.sum()


def text(rng, longest):
    return " ".join(rng.choice(VOCABULARY, rng.integers(1, longest), p=CHANCES))


def passages(rng, numbers):
    """Some have a title, some no words, and some more than one byte of a varint can count."""
    return [
        item(
            n,
            text=text(rng, 400 if n % 9 == 0 else 20) if n % 17 else "?",
            title=text(rng, 4) if n % 3 else None,
        )
        for n in numbers
    ]


def assert_scores_agree(view, query):
    phrases, name = words.ranking_phrases(query), fts.table(view.collection.key)
    sql = f"SELECT rowid, -bm25({name}) FROM {name} WHERE {name} MATCH ?"
    wanted = dict(view.db.execute(sql, (" OR ".join(phrases),)))
    pages = bm25_scores.ranked(view.scorer.terms(view, phrases), 5)
    found = [pair for keys, scores in pages for pair in zip(keys.tolist(), scores.tolist(), strict=True)]
    assert dict(found) == pytest.approx(wanted, rel=1e-9), query
    assert found == sorted(dict(found).items(), key=lambda pair: (-pair[1], pair[0]))


@pytest.mark.parametrize("remembered", [0, 20_000, 1 << 20])
def test_scores_agree_with_fts5_through_changes(store, monkeypatch, remembered):
    monkeypatch.setattr(store._scorer._recent, "capacity", remembered)
    rng = np.random.default_rng(0)
    for turn in range(12):
        name = (NAME, "other")[turn % 2]
        put(store, passages(rng, rng.choice(300, 60, replace=False)), name)
        for _ in range(2):
            with store.view(name) as view:
                for _ in range(8):
                    assert_scores_agree(view, f'{text(rng, 12)} absent "{text(rng, 3)}" "!"')
                assert view.scorer._recent.size <= remembered
            remove(store, rng.choice(300, 30), name)


def test_cached_lists_are_brought_up_to_date_after_each_kind_of_write(store, monkeypatch):
    monkeypatch.setattr(postings, "_SHORT_LIST", 0)
    monkeypatch.setattr(postings, "is_near", lambda *_: True)
    rng, query = np.random.default_rng(0), "walrus swimming ice crème भाषा"
    put(store, passages(rng, range(60)))
    with store.view(NAME) as first:
        assert_scores_agree(first, query)
        with monkeypatch.context() as patch:
            patch.delattr(fts, "counts")  # No list may be read whole again.
            for write in (
                lambda: put(store, [item(100, text="ICE ice\0ice, Xmas ice-walrus", title="Walrus swims")]),
                lambda: put(store, passages(rng, range(50, 70))),
                lambda: remove(store, [69, 100, 3]),
                lambda: put(store, [item(n, text="ice " * 300) for n in (4, 200)]),
            ):
                write()
                with store.view(NAME) as view:
                    assert_scores_agree(view, query)
        assert_scores_agree(first, "ice walrus swims")


def test_a_snapshot_keeps_its_own_scores(store):
    put(store, [item(0, text="walrus ice"), item(1, text="ice ice")])
    with store.view(NAME) as before:
        assert_scores_agree(before, "walrus ice")
        put(store, [item(0, text="ice ice"), item(1, text="walrus ice")])  # As many parts and words.
        with store.view(NAME) as after:
            for view in (after, before, after):
                assert_scores_agree(view, "walrus ice")


def test_an_emptied_collection_has_no_words(store):
    put(store, [item(0, text="walrus"), item(1)])
    assert ids(store, text="walrus", mode="keyword") == ["0"]
    remove(store, [0])
    assert ids(store, text="walrus", mode="keyword") == []


def test_a_reader_still_cannot_write_after_a_keyword_search(store):
    put(store, [item(0, text="walrus")])
    with store.view(NAME) as view:
        assert_scores_agree(view, "walrus")
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            view.db.execute("DELETE FROM items")


def test_a_code_is_not_counted_again_for_its_other_spelling(store):
    put(store, [item(0, text="INV-204 ice"), item(1, text="INV204 ice ice ice")])
    put(store, [item(n, text="walrus swims") for n in range(2, 9)])
    with store.view(NAME) as view:
        (term,) = view.scorer.terms(view, [words.any_spelling("INV-204")])
    assert len(term.scores) == 2
    assert term.scores[0] == pytest.approx(term.scores[1])
