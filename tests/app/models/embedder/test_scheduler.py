import numpy as np
import pytest

from app.models.embedder.interface import Prepared
from app.models.embedder.scheduler import Priority, Scheduler
from index.errors import DeviceFault, InvalidInput
from tests.fakes import FakeEmbedder
from tests.servers import eventually

QUERY, SHORT, BULK = Priority.QUERY, Priority.SHORT, Priority.BULK


def given(name, tokens=10, media=False):
    return Prepared(name.encode(), tokens, media, np.random.default_rng(list(name.encode())).random(768, "f"))


def submit(scheduler, name, priority=BULK, **options):
    return scheduler.submit([given(name, **options)], priority)[0]


def batches(scheduler):
    return [b" ".join(keys).decode() for keys in scheduler.embedder.batches]


def release(scheduler, *futures):
    scheduler.embedder.gate.set()
    return [future.result(60) for future in futures]


@pytest.fixture
def scheduler():
    embedder = FakeEmbedder()
    embedder.bulk_workers = 1  # So that batches have one order.
    running = Scheduler(embedder)
    yield running
    running.close()


@pytest.fixture
def held(scheduler):
    """A batch that occupies the bulk worker until it is released."""
    scheduler.embedder.gate.clear()
    future = submit(scheduler, "held")
    eventually(lambda: not scheduler.queue_depths())
    return future


def test_texts_of_several_requests_are_packed(scheduler, held):
    vectors = release(scheduler, *(submit(scheduler, name, tokens=100) for name in "abc"))
    assert batches(scheduler) == ["held", "a b", "c"]
    for name, vector in zip("abc", vectors, strict=True):
        raw = given(name).payload
        np.testing.assert_allclose(vector, raw / np.linalg.norm(raw), atol=1e-6)


def test_media_and_long_texts_run_alone(scheduler, held):
    inputs = [given("a"), given("photo", media=True), given("b"), given("long", 1000), given("c")]
    release(scheduler, *scheduler.submit(inputs, BULK))
    assert batches(scheduler) == ["held", "a", "photo", "b", "long", "c"]


@pytest.mark.parametrize("priority", [QUERY, SHORT])
def test_a_query_overtakes_bulk_work(scheduler, held, priority):
    waiting = submit(scheduler, "waiting")
    submit(scheduler, "query", priority).result(60)
    assert batches(scheduler) == ["query"]
    release(scheduler, held, waiting)


def test_a_media_query_overtakes_bulk_work(scheduler, held):
    waiting = submit(scheduler, "waiting")
    submit(scheduler, "photo", QUERY, media=True).result(60)
    assert batches(scheduler) == ["photo"]
    release(scheduler, held, waiting)


def test_cancelled_work_is_dropped(scheduler, held):
    first, second, third = (submit(scheduler, name) for name in "abc")
    second.cancel()
    assert scheduler.queue_depths() == {BULK: 2}
    release(scheduler, first, third)
    assert batches(scheduler) == ["held", "a c"]


def test_a_running_batch_is_abandoned(scheduler, held):
    after = submit(scheduler, "after")
    held.cancel()
    eventually(lambda: not scheduler.queue_depths())
    release(scheduler, after)
    assert batches(scheduler) == ["after"]
    assert scheduler.fault is None


def test_a_running_batch_goes_on_while_one_input_is_wanted(scheduler):
    scheduler.embedder.gate.clear()
    unwanted, wanted = scheduler.submit([given("a"), given("b")], BULK)
    eventually(lambda: not scheduler.queue_depths())
    unwanted.cancel()
    with pytest.raises(TimeoutError):  # Gives the held batch the chance to notice.
        wanted.result(0.1)
    release(scheduler, wanted)
    assert batches(scheduler) == ["a b"]


def test_results_are_remembered_up_to_a_bound(scheduler, monkeypatch):
    monkeypatch.setattr("app.models.embedder.scheduler._REMEMBERED", 2)
    vectors = [submit(scheduler, name).result(60) for name in "aabca"]
    assert batches(scheduler) == ["a", "b", "c", "a"]
    np.testing.assert_array_equal(vectors[0], vectors[1])


@pytest.mark.parametrize("failure", [np.nan, np.inf, 0, RuntimeError("lost")])
def test_a_failure_is_reported_and_not_remembered(scheduler, failure):
    scheduler.embedder.failure = failure
    with pytest.raises(DeviceFault):
        submit(scheduler, "a").result(60)
    assert scheduler.fault
    scheduler.embedder.failure = None
    assert np.isfinite(submit(scheduler, "a").result(60)).all()
    assert scheduler.fault is None
    assert scheduler.last_fault


def test_an_input_that_the_model_refuses_fails_alone(scheduler, monkeypatch):
    embed = scheduler.embedder.embed

    def refusing(batch, lane):
        if any(prepared.key == b"bad" for prepared in batch):
            raise InvalidInput("Not this one.")
        return embed(batch, lane)

    monkeypatch.setattr(scheduler.embedder, "embed", refusing)
    results = scheduler.submit([given(name) for name in ("a", "bad", "b")], BULK)
    assert [type(result.exception(60)) for result in results] == [type(None), InvalidInput, type(None)]
    assert (batches(scheduler), scheduler.fault) == (["a", "b"], None)
