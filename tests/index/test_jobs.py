import pytest

from index import jobs
from tests.index.support import NAME, at, item, put, stage


@pytest.fixture
def job(store):
    """Two entries of two parts each. The first holds an original."""
    put(store, [item("old")])
    medium, staged = stage(store, b"cat")
    entries = [jobs.Entry(0, 0, "a", 2, {"n": 1}, b"", [medium.sha256]), jobs.Entry(1, 1, "b", 2, {}, b"")]
    with store.change(staged) as change:
        created = jobs.create(change.db, "add", NAME, 4)
        jobs.add_entries(change.db, created, entries)
        change.wanted_originals.add(medium.sha256)
    assert len(list(store.originals.files())) == 1
    return created


def test_progress_counts_the_true_parts_once(store, job):
    with store.change() as change:
        jobs.add_failures(change.db, job, [jobs.Failure(2, "c", "Unreadable.")])
        for _ in range(2):
            jobs.settle(change.db, job.key, 1, "stored", 3)
        now = jobs.get(change.db, job.id)
        assert (now.done, now.total) == (3, 5)
        assert jobs.results(change.db, job) == (["b"], [jobs.Failure(2, "c", "Unreadable.")])


def test_later_writes_beat_a_job(store, job):
    with store.change() as change:
        jobs.patch_pending(change.db, NAME, "b", {"seen": True})
        change.supersede_jobs(NAME, ["a"])
        assert [(e.id, e.metadata) for e in jobs.pending(change.db, job, 0, 10)] == [("b", {"seen": True})]
    assert list(store.originals.files()) == []


def test_dropping_a_collection_cancels_its_jobs(store, job):
    with store.change() as change:
        jobs.remember_vectors(change.db, job, {b"input": at(0.5)})
        assert jobs.remembered_vectors(change.db, job)[b"input"].tolist() == at(0.5).tolist()
    store.drop(NAME)
    with store.database.read() as db:
        assert jobs.get(db, job.id).status == "cancelled"
        assert (jobs.pending(db, job, 0, 10), jobs.remembered_vectors(db, job)) == ([], {})
    assert list(store.originals.files()) == []
