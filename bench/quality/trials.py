"""The measures of retrieval. Each gives a Markdown table."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any

from bench.quality.sets import SETS, Gains, Set, glosses
from bench.server import Client
from bench.table import markdown

Item = dict[str, Any]
Queries = Sequence[tuple[str, Gains]]

_MODES: dict[str, Item] = {
    "vector": {"mode": "vector"},
    "keyword": {"mode": "keyword"},
    "hybrid": {"mode": "hybrid"},
    "auto": {"mode": "auto", "min_relevance": 0},
    "auto, without weak hits": {"mode": "auto"},
}
_MIXED = ("photos", "speech", "xquad-en")
_RERANKED, _RERANKED_QUERIES = ("cranfield", "xquad-de", "captions"), 40
_SMALL = {"photos": 8, "speech": 4, "xquad-en": 8}
_SMALL_ROUNDS = 12

_vectors: dict[tuple[str, str], list[float]] = {}


def embedded(client: Client, texts: list[str], task: str = "query") -> list[list[float]]:
    if new := [text for text in dict.fromkeys(texts) if (task, text) not in _vectors]:
        rows = client.call("/v1/embeddings", {"input": new, "input_type": task})["data"]
        _vectors.update({(task, text): row["embedding"] for text, row in zip(new, rows, strict=True)})
    return [_vectors[task, text] for text in texts]


def _fill(client: Client, name: str, items: list[Item]) -> None:
    """Without OCR and transcripts, so that pictures and speech are found by their own vectors."""
    client.call(f"/collections/{name}", {"ocr": False, "transcribe": False}, "PUT")
    for start in range(0, len(items), 100):
        client.call(f"/collections/{name}/add", {"items": items[start : start + 100]})


def _found(client: Client, name: str, queries: Queries, fields: Item) -> Iterator[tuple[list[str], Gains]]:
    for (text, gains), vector in zip(queries, embedded(client, [text for text, _ in queries]), strict=True):
        is_bare = fields["mode"] == "vector" and "rerank" not in fields
        source: Item = {"vector": vector} if is_bare else {"query": text}
        source |= {"vector": vector} if fields["mode"] in ("hybrid", "auto") else {}
        reply = client.call(
            f"/collections/{name}/search", {**source, "per_item": 1, "fields": ["id"], **fields}
        )
        yield [hit["id"] for hit in reply["results"]], gains


def _ndcg(found: list[str], gains: Gains) -> float:
    def discounted(values: list[int]) -> float:
        return sum(value / math.log2(rank + 2) for rank, value in enumerate(values[:10]))

    return discounted([gains.get(item, 0) for item in found]) / discounted(
        sorted(gains.values(), reverse=True)
    )


def _mean_ndcg(client: Client, name: str, queries: Queries, fields: Item) -> float:
    return mean(_ndcg(*each) for each in _found(client, name, queries, fields))


def _right_first(client: Client, name: str, queries: Queries, fields: Item) -> list[bool]:
    return [bool(found and gains.get(found[0])) for found, gains in _found(client, name, queries, fields)]


def _answerable(queries: Queries, items: list[Item]) -> Queries:
    ids = {item["id"] for item in items}
    return [(text, gains) for text, gains in queries if any(gains[each] for each in ids & gains.keys())]


def modes(client: Client, data: Path, names: list[str]) -> str:
    rows = []
    for name in names:
        items, queries = SETS[name](data)
        _fill(client, name, items)
        scores = (_mean_ndcg(client, name, queries, fields) for fields in _MODES.values())
        rows.append([name, f"{len(items):,}; {len(queries)}", *(f"{score:.3f}" for score in scores)])
    return markdown(["nDCG@10", "Items; queries", *_MODES], rows)


def mixed(client: Client, data: Path, _: list[str]) -> str:
    """How often the right item comes first: among its own kind, among all kinds, and in collections of 20."""
    sets = {name: SETS[name](data) for name in _MIXED}
    crowd = glosses(data).items
    _fill(client, "mixed", [item for each in sets.values() for item in each.items] + crowd)
    asked = {mode: _MODES[mode] for mode in ("vector", "auto")}
    small: dict[tuple[str, str], list[bool]] = {}
    for seed in range(_SMALL_ROUNDS):
        drawn = {name: random.Random(seed).sample(sets[name].items, count) for name, count in _SMALL.items()}
        _fill(client, "small", [item for items in drawn.values() for item in items])
        for name, items in drawn.items():
            for mode, fields in asked.items():
                found = _right_first(client, "small", _answerable(sets[name].queries, items), fields)
                small.setdefault((name, mode), []).extend(found)
        client.call("/collections/small", {}, "DELETE")
    rows = []
    for name, modality in zip(_MIXED, ("image", "audio", "text"), strict=True):
        scores = [
            mean(found)
            for mode, fields in asked.items()
            for found in (
                _right_first(client, "mixed", sets[name].queries, fields | {"modality": modality}),
                _right_first(client, "mixed", sets[name].queries, fields),
                small[name, mode],
            )
        ]
        rows.append([name, *(f"{score:.3f}" for score in scores)])
    columns = [f"{mode}: {where}" for mode in asked for where in ("own modality", "all", "20 items")]
    return markdown(["Right item first", *columns], rows)


def _halved(whole: Set) -> list[Item]:
    """Without the answers to about half of its queries."""
    removed: set[str] = set()
    for _, gains in random.Random(0).sample(whole.queries, len(whole.queries)):
        if 2 * len(_answerable(whole.queries, [i for i in whole.items if i["id"] not in removed])) <= len(
            whole.queries
        ):
            break
        removed |= {each for each, gain in gains.items() if gain}
    return [item for item in whole.items if item["id"] not in removed]


def absent(client: Client, data: Path, names: list[str]) -> str:
    """A hit is kept if the default floor leaves it among the first ten, where it was without the floor."""
    sets = {name: SETS[name](data) for name in dict.fromkeys([*names, *_MIXED])}
    cases = {name: (_halved(sets[name]), sets[name].queries) for name in names}
    cases["mixed"] = (
        [item for name in _MIXED for item in _halved(sets[name])],
        [query for name in _MIXED for query in sets[name].queries],
    )
    rows = []
    for name, (items, queries) in cases.items():
        _fill(client, f"{name}-half", items)
        answerable = _answerable(queries, items)
        others = [query for query in queries if query not in answerable]
        weak_too, strong = (
            [
                any(map(gains.get, found))
                for found, gains in _found(client, f"{name}-half", answerable, _MODES[mode])
            ]
            for mode in ("auto", "auto, without weak hits")
        )
        empty = mean(not found for found, _ in _found(client, f"{name}-half", others, {"mode": "auto"}))
        rows.append(
            [name, f"{sum(strong) / sum(weak_too):.1%} of {sum(weak_too)}", f"{empty:.0%} of {len(others)}"]
        )
    return markdown(["With half of the answers removed", "Keep their right hit", "Find nothing"], rows)


def rerank(client: Client, data: Path, names: list[str]) -> str:
    rows = []
    for name in names:
        items, queries = SETS[name](data)
        if name not in _RERANKED:
            continue
        _fill(client, name, items)
        queries = random.Random(0).sample(queries, min(len(queries), _RERANKED_QUERIES))
        scores, seconds = [], []
        for fields in (_MODES["vector"], _MODES["auto"]):
            reranked = []
            for query in queries:
                started = time.perf_counter()
                reranked.append(_mean_ndcg(client, name, [query], fields | {"rerank": True}))
                seconds.append(time.perf_counter() - started)
            scores.append(f"{_mean_ndcg(client, name, queries, fields):.3f}; {mean(reranked):.3f}")
        rows.append([name, *scores, f"{median(seconds):.1f} s"])
    header = [
        f"nDCG@10 of {_RERANKED_QUERIES} queries: without `rerank`; with it",
        "vector",
        "auto",
        "Its time",
    ]
    return markdown(header, rows)
