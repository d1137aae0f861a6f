"""The measures of retrieval. Each gives a Markdown table."""

import json
import math
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

from bench.quality import receipts
from bench.quality.sets import MANUALS, SETS, Gains, Set, glosses
from bench.server import Client
from bench.table import markdown

Item = dict[str, Any]
Queries = Sequence[tuple[str, Gains]]

STRONG = 0.5  # A hit of a lower relevance is weak.
MODES: dict[str, Item] = {
    "vector": {"mode": "vector"},
    "keyword": {"mode": "keyword"},
    "hybrid": {"mode": "hybrid"},
    "auto": {"mode": "auto", "min_relevance": 0},
    "auto, without weak hits": {"mode": "auto", "min_relevance": STRONG},
}
_MIXED = ("photos", "speech", "xquad-en")
_RERANKED, _RERANKED_QUERIES = ("cranfield", "xquad-de", "captions"), 40
_SMALL = {"photos": 8, "speech": 4, "xquad-en": 8}
_SMALL_ROUNDS = 12

_vectors: dict[tuple[str, str], list[float]] = {}


class Options(NamedTuple):
    data: Path
    sets: list[str]
    modes: list[str]
    archive: Path
    checkout: Path | None


def embedded(client: Client, texts: list[str], task: str = "query") -> list[list[float]]:
    if new := [text for text in dict.fromkeys(texts) if (task, text) not in _vectors]:
        rows = client.call("/v1/embeddings", {"input": new, "input_type": task})["data"]
        _vectors.update({(task, text): row["embedding"] for text, row in zip(new, rows, strict=True)})
    return [_vectors[task, text] for text in texts]


def fill(client: Client, name: str, items: list[Item]) -> None:
    """Without OCR and transcripts, so that pictures and speech are found by their own vectors."""
    client.call(f"/collections/{name}", {"ocr": False, "transcribe": False}, "PUT")
    for start in range(0, len(items), 100):
        # As a job, because whole PDFs can take longer than a request may.
        job = client.call(f"/collections/{name}/add?wait=false", {"items": items[start : start + 100]})["job"]
        client.wait_until(
            f"/jobs/{job}?ids=false", lambda state: state["status"] not in ("queued", "running")
        )
        state = client.call(f"/jobs/{job}?ids=false")
        if state["status"] != "done" or state["failed"]:
            raise SystemExit(f"Not all of {name} was stored: {state}")
    await_work(client, name)


def await_work(client: Client, name: str) -> None:
    """A library that older code filled may have background work left, even if nothing was added."""
    client.wait_until(
        f"/collections/{name}",
        lambda state: not any(state["pending"][work] for work in ("read", "embed", "annotate")),
    )
    # `pending` does not count the files whose facts are still to be derived.
    lacking = {"filter": {"_file.name": {"$exists": True}, "_file.kind": {"$exists": False}}, "limit": 1}
    while has_field(client, "understood") and client.call(f"/collections/{name}/get", lacking)["total"]:
        time.sleep(1)


def has_field(client: Client, name: str) -> bool:
    """Whether the measured checkout's API has a field of this name."""
    return f'"{name}"' in json.dumps(client.call("/schema/openapi.json"))


def _requests(client: Client, texts: list[str], fields: Item) -> list[Item]:
    """In auto mode the server decides which text to embed, so it gets no vector."""
    if fields["mode"] in ("auto", "keyword") or "rerank" in fields:
        return [{"query": text, **fields} for text in texts]
    words = [{"query": text} if fields["mode"] == "hybrid" else {} for text in texts]
    vectors = embedded(client, texts)
    return [{**query, "vector": vector, **fields} for query, vector in zip(words, vectors, strict=True)]


def _found(client: Client, name: str, queries: Queries, fields: Item) -> Iterator[tuple[list[str], Gains]]:
    """The ids of the hits, or in a set of manuals their distinct pages as `id#page`."""
    is_by_page = name in MANUALS
    shape = {"fields": ["id", "span"]} if is_by_page else {"fields": ["id"], "per_item": 1}
    requests = _requests(client, [text for text, _ in queries], fields | shape)
    for request, (_, gains) in zip(requests, queries, strict=True):
        hits = client.call(f"/collections/{name}/search", request)["results"]
        found = (f"{hit['id']}#{hit['span']['page']}" if is_by_page else hit["id"] for hit in hits)
        yield list(dict.fromkeys(found)), gains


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


def modes(client: Client, options: Options) -> str:
    rows = []
    for name in options.sets:
        items, asked = SETS[name](options.data)
        queries = [(text, gains) for text, gains in asked if gains]
        fill(client, name, items)
        scores = (_mean_ndcg(client, name, queries, MODES[mode]) for mode in options.modes)
        rows.append([name, f"{len(items):,}; {len(queries)}", *(f"{score:.3f}" for score in scores)])
    return markdown(["nDCG@10", "Items; queries", *options.modes], rows)


def mixed(client: Client, options: Options) -> str:
    """How often the right item comes first: among its own kind, among all kinds, and in collections of 20."""
    sets = {name: SETS[name](options.data) for name in _MIXED}
    crowd = glosses(options.data).items
    fill(client, "mixed", [item for each in sets.values() for item in each.items] + crowd)
    asked = {mode: MODES[mode] for mode in ("vector", "auto")}
    small: dict[tuple[str, str], list[bool]] = {}
    for seed in range(_SMALL_ROUNDS):
        drawn = {name: random.Random(seed).sample(sets[name].items, count) for name, count in _SMALL.items()}
        fill(client, "small", [item for items in drawn.values() for item in items])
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


def _cases(options: Options) -> Iterator[tuple[str, list[Item], Queries, Queries]]:
    """Collections with their items, the queries that those answer, and the queries that they do not."""
    groups = {name: [name] for name in options.sets if name not in MANUALS}
    if set(_MIXED) <= set(options.sets):
        groups["mixed"] = list(_MIXED)
    for name, members in groups.items():
        items, queries = [], []
        for member in members:
            whole = SETS[member](options.data)
            # When a shop's latest receipt is removed, another of its receipts becomes the answer.
            asked = [(text, gains) for text, gains in whole.queries if not text.startswith(receipts.LATEST)]
            items += _halved(Set(whole.items, asked))
            queries += asked
        answerable = _answerable(queries, items)
        yield f"{name}-half", items, answerable, [query for query in queries if query not in answerable]
    for name in options.sets:
        if name in MANUALS:
            items, queries = SETS[name](options.data)
            yield (
                name,
                items,
                [each for each in queries if each[1]],
                [each for each in queries if not each[1]],
            )


def absent(client: Client, options: Options) -> str:
    """A right hit is kept if it is among the first ten both with the weak hits and without them.

    Half of a set's answers are removed. The manuals stay whole, and have questions that they do not answer.
    """
    rows = []
    for name, items, answerable, others in _cases(options):
        fill(client, name, items)
        weak_too, strong = (
            [any(map(gains.get, found)) for found, gains in _found(client, name, answerable, MODES[mode])]
            for mode in ("auto", "auto, without weak hits")
        )
        kept = [is_strong for is_found, is_strong in zip(weak_too, strong, strict=True) if is_found]
        empty = mean(not found for found, _ in _found(client, name, others, MODES["auto, without weak hits"]))
        rows.append(
            [name.removesuffix("-half"), f"{mean(kept):.1%} of {len(kept)}", f"{empty:.0%} of {len(others)}"]
        )
    return markdown(["Without weak hits", "Keep their right hit", "Find nothing, with no answer"], rows)


def rerank(client: Client, options: Options) -> str:
    rows = []
    for name in options.sets:
        if name not in _RERANKED:
            continue
        items, queries = SETS[name](options.data)
        fill(client, name, items)
        queries = random.Random(0).sample(queries, min(len(queries), _RERANKED_QUERIES))
        scores, seconds = [], []
        for fields in (MODES["vector"], MODES["auto"]):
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
