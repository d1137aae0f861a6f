"""Several texts in a pass, and the choice of graphs, with tiny graphs."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from app.models.embedder.card.towers import PASS_SECONDS, CardText, TextGraph, plan_passes
from app.models.embedder.inputs import Input, Picture
from app.models.embedder.interface import Abandoned, Lane
from app.models.embedder.scheduler import Priority, Scheduler
from tests.servers import eventually
from tests.simulated import bundles

SLOTS = {128: 16, 512: 64, 1024: 128}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return bundles.write_packed(tmp_path_factory.mktemp("packed"))


def texts(embedder, lengths):
    """No two are alike."""
    return [
        embedder.preparer.prepare(Input((f"{number:02}" + " the" * (tokens - 4),)))
        for number, tokens in enumerate(lengths)
    ]


@pytest.mark.parametrize(
    ("tokens", "lengths"),
    [
        ([15], [128]),
        ([15] * 32, [128] * 4),  # 62 ms, against 78 in one pass.
        ([65] * 5, [128] * 5),
        ([65] * 7, [512]),  # 78 ms, against 108.
        ([200, 200, 15, 90], [512]),
        ([300] * 3, [512] * 3),  # 235 ms, against 247.
        ([15, 600, 400], [1024]),
        ([2] * 17, [128] * 2),
    ],
)
def test_the_quickest_graphs_are_chosen(tokens, lengths):
    assert [planned.length for planned in plan_passes(tokens, SLOTS)] == lengths


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 20) | st.integers(2, 140) | st.integers(2, 1024), max_size=60))
def test_every_text_has_room_once_and_packing_is_never_slower(tokens):
    passes, lone = list(plan_passes(tokens, SLOTS)), list(plan_passes(tokens, dict.fromkeys(SLOTS, 1)))
    assert sorted(text for planned in passes for text in planned.texts) == list(range(len(tokens)))
    for length, members in passes:
        assert sum(tokens[text] for text in members) <= length
        assert len(members) <= SLOTS[length]
    assert [length for length, _ in lone] == [
        min(length for length in SLOTS if length >= count) for count in sorted(tokens, reverse=True)
    ]
    packed_seconds, lone_seconds = (sum(PASS_SECONDS[p.length] for p in plan) for plan in (passes, lone))
    assert packed_seconds <= lone_seconds


def test_each_text_gets_its_own_vector(card, packed, no_weights, load):
    embedder = load(packed)
    batch = texts(embedder, [15, 300, 4, 600, 128, 40, 200, 1024, 9])
    with card.runs() as ran:
        together = embedder.embed(batch, Lane())
    assert ran == ["text_1024", "text_1024", "text_512"]
    lone = np.concatenate([embedder.embed([prepared], Lane()) for prepared in batch])
    np.testing.assert_allclose(together / np.abs(lone).max(), lone / np.abs(lone).max(), atol=1e-5)


def test_texts_that_wait_one_by_one_share_passes(card, packed, no_weights, load):
    embedder, entered, go_on = load(packed), threading.Event(), threading.Event()
    sys.modules["axengine"].during_run = lambda _: (entered.set(), go_on.wait(60))
    first, *rest = texts(embedder, [15] * 65)
    with closing(Scheduler(embedder)) as scheduler, card.runs() as ran:
        results = scheduler.submit([first], Priority.SHORT)
        assert entered.wait(60)
        results += [scheduler.submit([prepared], Priority.SHORT)[0] for prepared in rest]
        go_on.set()
        for result in results:
            result.result(60)
    # Eight full passes would do. The first text takes another, and each worker's first batch may.
    assert set(ran) == {"text_128"}
    assert len(ran) <= 8 + 1 + embedder.bulk_workers


@pytest.mark.parametrize(("abandoned", "texts_a_pass"), [(False, [1, 5]), (True, [1, 3])])
def test_a_batch_fills_its_pass_with_texts_of_another(abandoned, texts_a_pass):
    go_on, ran = threading.Event(), []

    def run(feed, lane):
        assert go_on.wait(60)
        lane.check()
        ran.append(feed["members"][0].any(axis=1).sum())
        return {"embedding": feed["members"][0] @ feed["inputs_embeds"][0]}

    table = SimpleNamespace(rows=lambda ids: np.zeros((1, 512), np.float32))
    tower = CardText("axcl", {128: TextGraph(SimpleNamespace(run=run), 16)}, table)
    batches, lanes, results = [[1], [2, 3], [4, 5, 6]], [Lane(urgent=False) for _ in range(3)], []
    with ThreadPoolExecutor(3) as pool:
        for values, lane in zip(batches, lanes, strict=True):
            rows = [np.full((128 if value == 1 else 10, 512), value, np.float32) for value in values]
            results.append(pool.submit(tower.run, rows, lane))
            eventually(lambda: tower._turns._taken + len(tower._turns._lines[False]) == len(results))
        if abandoned:
            lanes[1].abandon()
        go_on.set()
    assert ran == texts_a_pass
    assert results[2].result()[:, 0].tolist() == [40, 50, 60]
    if abandoned:
        assert isinstance(results[1].exception(), Abandoned)
    else:
        assert results[1].result()[:, 0].tolist() == [20, 30]


def test_a_picture_takes_the_smallest_graph_that_fits(card, packed, no_weights, load):
    embedder, image = load(packed), Image.new("RGB", (14 * 48, 10 * 48))  # 140 tokens fill the small graph.
    for budget, name in {70: "vision_140", 140: "vision_140", 280: "vision"}.items():
        with card.runs() as ran:
            embedder.embed([embedder.preparer.prepare(Input((Picture(image, budget),)))], Lane())
        assert ran[:-1] == [f"{name}_1", f"{name}_2"]


def test_a_bundle_of_version_1_takes_one_text_a_pass(card, ours, no_weights, load):
    embedder = load(ours)
    with card.runs() as ran:
        embedder.embed(texts(embedder, [15, 15, 200]), Lane())
    assert ran == ["text_512", "text_128", "text_128"]
    assert embedder.status()["towers"]["text"]["packs"] is False
