"""The migration from format 1 is a transaction for each SQL file, and then one for what needs Python. Any may be cut off."""

import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest

from app.maintenance import folder_check
from index.storage import format_1
from index.store import Store
from tests.servers import ROOT
from tests.trust.counting import CountingEmbedder
from tests.trust.doomed_migration import open_store
from tests.trust.forking import fork
from tests.trust.unfinished import Unfinished

BEFORE, BETWEEN, AFTER = "format 1", "between the transactions", "migrated"


@pytest.fixture
def old(tmp_path):
    return Unfinished(tmp_path)


def opened_and_killed(old, name, *limits):
    """A copy of the folder, its moments up to the kill, and the signal."""
    data, moments = shutil.copytree(old, old.with_name(name)), []
    process, pipe = fork(open_store, data, *limits)
    with pipe, suppress(EOFError):
        while True:
            moments.append(pipe.recv())
    process.join()
    return data, moments, -process.exitcode


def reading(data):
    """It leaves the log as it is, for the next start to recover."""
    return closing(sqlite3.connect(f"file:{data / 'crossfind.db'}?mode=ro", uri=True))


def state_of(data):
    with reading(data) as db:
        if db.execute("SELECT count(*) FROM _sqlite_migrations").fetchone() == (2,):
            return BEFORE
        return BETWEEN if format_1.has_work(db) else AFTER


def contents_once_opened(data):
    Store(data).close()
    with reading(data) as db:
        rows = [row for row in db.iterdump() if "_sqlite_migrations" not in row]  # Those have the time.
    return rows, {path.name: path.read_bytes() for path in data.glob("media/*/*")}


def assert_each_opens_whole(old, folders_by_state, unbroken, start_server):
    """Each ends as the unbroken migration does, row for row. A server takes over the last of each state."""
    expected = contents_once_opened(unbroken)
    for *others, last in folders_by_state.values():
        for data in others:
            assert contents_once_opened(data) == expected, data.name
        server = start_server(CountingEmbedder(), data=last)
        old.assert_finishes_whole(server)
        assert old.made_again(server.embedder) == 0
        server.stop()
        assert list(folder_check.check(last, repair=False)) == []


def test_a_kill_at_any_statement_of_the_migration_loses_nothing(old, start_server):
    unbroken, moments, _ = opened_and_killed(old.data, "unbroken")
    assert state_of(unbroken) == AFTER
    commits = [number for number, (statement, _) in enumerate(moments) if statement == "COMMIT"]
    commits = [number for number in commits if number - 1 not in commits]
    first = next(number for number, (_, is_in_transaction) in enumerate(moments) if is_in_transaction)
    assert len(commits) == len(list((ROOT / "migrations").glob("*.sql"))) - 1
    starts = first, *(commit + 2 for commit in commits[:-1])
    chosen = np.unique(np.linspace(starts, commits, 15, dtype=int))
    folders, in_transactions = {BEFORE: [], BETWEEN: []}, Counter()
    for moment in chosen:
        data, seen, cause = opened_and_killed(old.data, f"killed at {moment}", int(moment))
        assert (cause, seen) == (signal.SIGKILL, moments[: moment + 1])
        folders[state_of(data)].append(data)
        in_transactions[state_of(data)] += seen[-1][1]
    assert (len(folders[BEFORE]), len(folders[BETWEEN])) == (15, len(chosen) - 15)
    assert in_transactions[BEFORE] >= 14
    assert in_transactions[BETWEEN] >= len(folders[BETWEEN]) - 8 >= 90
    assert_each_opens_whole(old, folders, unbroken, start_server)


def test_a_kill_while_the_migration_commits_loses_nothing(old, start_server):
    unbroken, _, _ = opened_and_killed(old.data, "unbroken")
    log_bytes = (unbroken / "crossfind.db-wal").stat().st_size
    folders = {BEFORE: [], BETWEEN: []}
    # The first transaction is a small share of the log, so the early sizes lie closer together.
    for size in np.geomspace(40_000, log_bytes - 1, 16, dtype=int).tolist():
        data, seen, cause = opened_and_killed(old.data, f"killed at {size}", None, size)
        assert (cause, seen[-1][0]) == (signal.SIGXFSZ, "COMMIT")
        assert (data / "crossfind.db-wal").stat().st_size == size
        folders[state_of(data)].append(data)
    assert min(map(len, folders.values())) >= 2
    assert_each_opens_whole(old, folders, unbroken, start_server)
