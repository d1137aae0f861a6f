"""Opening a data folder: migrations, the lock, and what a crash left."""

from contextlib import closing

import pytest

from index.errors import SetupError
from index.records.types import Origin
from index.storage import database
from index.store import DATABASE_NAME, Store
from tests.index.support import NAME, item, put, stage

MIGRATIONS = database._migration_files()


def test_a_failed_migration_leaves_no_half(tmp_path, monkeypatch):
    later = tmp_path / "999_later.sql"
    monkeypatch.setattr(database, "_migration_files", lambda: [*MIGRATIONS, later])
    later.write_text("CREATE TABLE later (a); INSERT INTO absent VALUES (1);")
    with pytest.raises(SetupError, match="absent"):
        Store(tmp_path / "data")
    later.write_text("CREATE TABLE later (a);")
    Store(tmp_path / "data").close()


def test_a_newer_database_is_refused(tmp_path, monkeypatch):
    Store(tmp_path).close()
    monkeypatch.setattr(database, "_migration_files", lambda: MIGRATIONS[:-1])
    with pytest.raises(SetupError, match=f"newer crossfind .*{MIGRATIONS[-1].stem}"):
        Store(tmp_path)


def test_one_store_at_a_time(tmp_path):
    with closing(Store(tmp_path)), pytest.raises(SetupError, match="Another crossfind"):
        Store(tmp_path)
    Store(tmp_path).close()


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / DATABASE_NAME).write_text("not a database" * 100)
    with pytest.raises(SetupError, match="backup"):
        Store(tmp_path)


def test_leftovers_are_cleared_but_never_the_media_of_a_lost_database(tmp_path):
    with closing(Store(tmp_path)) as store:
        medium, staged = stage(store, b"cat")
        put(store, [item("a", origin=Origin((medium,)))], staged=staged)
        orphan, staged = stage(store, b"dog")
        store.originals.keep([orphan.sha256], staged)
        stage(store, b"eel")
        secret = store.signing_secret
    (tmp_path / "graphs" / "0123-256.graph").touch()
    with closing(Store(tmp_path)) as store:
        assert (store.signing_secret, store.find(NAME).item_count) == (secret, 1)
        assert [*store.staging.iterdir(), *tmp_path.glob("graphs/0123-*")] == []
    (tmp_path / DATABASE_NAME).unlink()
    with pytest.raises(SetupError, match="media but no database"):
        Store(tmp_path)
    assert [path.read_bytes() for path in store.originals.files()] == [b"cat"]
