"""Priorities and cancellations reach the card in its child process."""

import os
from contextlib import closing
from functools import partial

import pytest
from PIL import Image

from app.models.embedder.card.supervision import SupervisedEmbedder
from app.models.embedder.inputs import Input, Picture
from app.models.embedder.scheduler import Priority, Scheduler
from tests.servers import eventually
from tests.simulated.watched import load_watched

PICTURE = Picture(Image.new("RGB", (48, 48)), 70)
# Each is known by the graph that it takes: text_1024 and text_512. The picture ends in text_128.
DOCUMENT, QUERY = " cat" * 600, " cat" * 200


@pytest.fixture
def scheduler(card, ours, no_weights):
    embedder = SupervisedEmbedder(partial(load_watched, ours), ours / "tokenizer.json")
    with closing(Scheduler(embedder)) as scheduler:
        yield scheduler
        card.set()


@pytest.fixture
def line_up(card, scheduler):
    """Submits an input, and waits until the child wants the card for it."""

    def line_up(segment, priority):
        before = len(card.events("line"))
        (result,) = scheduler.submit([scheduler.embedder.preparer.prepare(Input((segment,)))], priority)
        eventually(lambda: len(card.events("line")) > before)
        return result

    return line_up


@pytest.fixture
def picture(card, line_up):
    """Bulk work that holds the card in its first stage, until `card.set()`."""
    card.set(fault="hang")
    result = line_up(PICTURE, Priority.BULK)
    assert eventually(lambda: card.events("run"))[0]["pid"] != os.getpid()
    return result


def test_a_query_overtakes_bulk_work(card, line_up, picture):
    document, query = line_up(DOCUMENT, Priority.BULK), line_up(QUERY, Priority.QUERY)
    card.set()
    for result in (picture, document, query):
        result.result(60)
    assert card.graphs("run") == ["vision_1", "text_512", "text_1024", "vision_2", "text_128"]


def test_abandoned_work_is_dropped(card, scheduler, line_up, picture):
    for result in (line_up(DOCUMENT, Priority.BULK), line_up(QUERY, Priority.QUERY), picture):
        assert result.cancel()
    eventually(lambda: len(card.events("abandon")) == 3)
    card.set()
    eventually(lambda: not scheduler._running)
    assert card.graphs("run") == ["vision_1"]
    assert scheduler.fault is None

    # The same channels then take the same inputs, none of which was remembered.
    line_up(QUERY, Priority.QUERY).result(60)
    line_up(PICTURE, Priority.BULK).result(60)
    assert card.graphs("run")[1:] == ["text_512", "vision_1", "vision_2", "text_128"]
    assert scheduler.embedder.status()["restarts"] == 0
