from contextlib import closing

import pytest
from msgspec import structs

from index.errors import Conflict, NotFound, Stale
from index.filters import metadata
from index.records import removal
from index.records.types import Origin
from index.store import Store
from tests.index.support import NAME, SPACE, at, clustered, ids, item, numbered, put, remove, stage, stored


def part_keys(store):
    with store.view(NAME) as view:
        return view.parts.keys.tolist()


def picture(item_id, *media, **origin):
    return item(item_id, origin=Origin(media, **origin))


def kept(store):
    return sorted(path.read_bytes() for path in store.originals.files())


def test_an_item_comes_back_whole(store):
    assert put(store, [item("a\0'", at(0.5), "Tides", title="Sea", metadata={"n": 1})]) == {"added": 1}
    found = stored(store)["a\0'"]
    assert (found.title, found.text, found.metadata) == ("Sea", "Tides", {"n": 1})
    assert (found.parts[0].text, found.parts[0].vector.tolist()) == ("Tides", at(0.5).tolist())


def test_replacing_leaves_nothing_of_the_old_item(store):
    put(store, [item("a", text="walrus", metadata={"old": 1})])
    assert put(store, [item("a", text="heron")]) == {"updated": 1}
    assert part_keys(store) == [2]
    assert store.find(NAME).item_count == 1
    assert ids(store, text="heron", mode="keyword") == ["a"]
    assert ids(store, text="walrus", mode="keyword") == ids(store, at(1), where={"old": 1}) == []


def test_the_same_content_keeps_its_parts(store):
    put(store, [item("a", metadata={"n": 1})])
    assert put(store, [item("a", metadata={"n": 1})]) == {"unchanged": 1}
    assert put(store, [item("a", metadata={"n": True}, parts=None)]) == {"updated": 1}
    assert part_keys(store) == [1]
    assert ids(store, at(1), where={"n": True}) == ["a"]
    assert ids(store, at(1), where={"n": 1}) == []


def test_keeping_the_parts_of_other_content_is_stale(store):
    put(store, [item("a", text="one")])
    with pytest.raises(Stale):
        put(store, [item("a", text="two", parts=None)])


def test_keys_are_not_reused(store):
    put(store, [item("a"), item("b")])
    remove(store, "ab")
    assert ids(store, at(1)) == []
    put(store, [item("a")])
    assert part_keys(store) == [3]


def test_counts_survive_repeats_within_one_change(store):
    put(store, [item("a"), item("b")])
    with store.change() as change:
        for text in ("one", "two"):
            writer = change.items(change.ensure(NAME, SPACE))
            writer.put([item("c", text=text)])
        writer.remove([writer.view.key("a")] * 2 + [999])
    collection = store.find(NAME)
    assert (collection.item_count, collection.vector_count) == (2, 2)
    assert ids(store, at(1)) == ["b", "c"]


def test_a_failed_change_leaves_nothing(store):
    put(store, [item("a", text="walrus")])
    medium, staged = stage(store, b"new")
    with pytest.raises(ZeroDivisionError), store.change(staged) as change:
        change.items(change.ensure(NAME, SPACE)).put([item("a", text="heron"), picture("b", medium)])
        change.items(change.ensure("other", SPACE)).put([item("c")])
        raise ZeroDivisionError
    assert (store.find("other"), kept(store)) == (None, [])
    assert ids(store, at(1)) == ids(store, text="walrus", mode="keyword") == ["a"]
    put(store, [item("d")])
    assert ids(store, at(1)) == ["a", "d"]


def test_an_original_leaves_with_its_last_item(store):
    medium, staged = stage(store, b"cat")
    put(store, [picture("a", medium), picture("b", medium)], staged=staged)
    put(store, [picture("c", medium)], "other")
    remove(store, "a")
    removal.drop(store, "other")
    assert kept(store) == [b"cat"]
    put(store, [item("b", text="no picture")])
    assert kept(store) == []


def test_an_original_is_not_kept_unless_wanted(store):
    medium, staged = stage(store, b"cat")
    put(store, [picture("a", medium, kept=False)], staged=staged)
    assert kept(store) == []


def test_a_stale_write_keeps_its_staged_files_for_the_next_attempt(store):
    media, staged = [], {}
    for n in range(20):
        medium, file = stage(store, bytes([n]))
        media.append(medium)
        staged |= file
    for medium in media[:3]:
        with pytest.raises(Stale):
            put(store, [picture("a", *media)], staged={k: v for k, v in staged.items() if k != medium.sha256})
    assert store.find(NAME) is None
    put(store, [picture("a", *media)], staged=staged)
    assert len(kept(store)) == 20


def test_dropping_removes_rows_and_files(tmp_path):
    with closing(Store(tmp_path)) as store:
        medium, staged = stage(store, b"cat")
        put(store, [picture("a", medium), item("b", text="walrus", metadata={"n": 1})], staged=staged)
    assert list((tmp_path / "graphs").iterdir())
    with closing(Store(tmp_path)) as store:
        removal.drop(store, NAME)
        with pytest.raises(NotFound):
            stored(store)
        with store.database.read() as db:
            for table in ("items", "parts", "vectors", "fields", "originals"):
                assert db.execute(f"SELECT * FROM {table}").fetchall() == []
        assert kept(store) == list((tmp_path / "graphs").iterdir()) == []


def test_deleted_content_leaves_the_files(store):
    def on_disk():
        store.scrub()
        return b"".join(path.read_bytes() for path in store.folder.glob("crossfind.db*"))

    put(store, [item("a", text="xqzzyk", metadata={"note": "xqzzyk"}), *numbered(clustered(300))])
    before = on_disk()
    remove(store, ["a", *range(299)])
    after = on_disk()
    assert b"xqzzyk" in before and b"xqzzyk" not in after
    assert len(after) < len(before) / 2


def test_only_an_empty_collection_takes_another_model(store):
    other = structs.replace(SPACE, model="other/model")
    put(store, [item("a")])
    with pytest.raises(Conflict, match="reindex"), store.change() as change:
        change.ensure(NAME, other)
    with pytest.raises(Conflict, match="reindex"):
        store.configure(NAME, SPACE, {"chunk_tokens": 64})
    remove(store, "a")
    store.configure(NAME, other, {"chunk_tokens": 64})
    assert (store.find(NAME).space, store.find(NAME).settings.chunk_tokens) == (other, 64)


def test_a_patch_merges_objects_and_null_removes():
    before = {"a": {"b": 1, "c": 2}, "d": [1], "e": 1}
    assert metadata.merged(before, {"a": {"b": None}, "d": [2], "e": None}) == {"a": {"c": 2}, "d": [2]}
