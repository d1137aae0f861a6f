"""Scores retrieval through the real server, and prints Markdown.

The data folder holds, of which each set reads only its own:
  cranfield/corpus.jsonl, queries.jsonl, qrels.tsv   any collection in BEIR's layout
  stsb/test.csv                                      sentence, sentence, score
  photos/captions.jsonl                              {"file", "captions"} on each line, beside the photos
  speech/transcripts.jsonl                           {"file", "text"} on each line, beside the clips
"""

import argparse
import base64
import csv
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from bench import hardware
from bench.server import Client, serving
from bench.table import markdown

Row = tuple[str, float]
Gains = dict[str, int]  # By document.

MODES = ("vector", "keyword", "hybrid")


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _add(client: Client, name: str, items: list[dict[str, Any]], at_once: int) -> None:
    for start in range(0, len(items), at_once):
        client.call(f"/collections/{name}/add", {"items": items[start : start + at_once]})


def _found(client: Client, name: str, query: str, **fields: object) -> list[str]:
    reply = client.call(f"/collections/{name}/search", {"query": query, "per_item": 1, **fields})
    return [hit["id"] for hit in reply["results"]]


def _ndcg(found: list[str], gains: Gains) -> float:
    def discounted(values: list[int]) -> float:
        return sum(value / math.log2(rank + 2) for rank, value in enumerate(values[:10]))

    return discounted([gains.get(item, 0) for item in found]) / discounted(
        sorted(gains.values(), reverse=True)
    )


def _by_mode(client: Client, name: str, label: str, queries: list[tuple[str, Gains]]) -> Iterator[Row]:
    for mode in MODES:
        yield (
            f"{label}, nDCG@10, {mode}",
            mean(_ndcg(_found(client, name, q, mode=mode), gains) for q, gains in queries),
        )


def _first_right(client: Client, name: str, queries: list[tuple[str, str]]) -> float:
    return mean(_found(client, name, query, limit=1) == [wanted] for query, wanted in queries)


def _media_items(folder: Path, rows: list[dict[str, Any]], field: str) -> list[dict[str, Any]]:
    return [
        {"id": row["file"], field: base64.b64encode((folder / row["file"]).read_bytes()).decode()}
        for row in rows
    ]


def cranfield(client: Client, data: Path) -> Iterator[Row]:
    folder = data / "cranfield"
    documents = [
        {"id": row["_id"], "title": row["title"], "text": row["text"]}
        for row in _lines(folder / "corpus.jsonl")
    ]
    _add(client, "cranfield", documents, 100)
    gains: dict[str, Gains] = defaultdict(dict)
    for line in (folder / "qrels.tsv").read_text().splitlines()[1:]:
        query, document, score = line.split("\t")
        gains[query][document] = int(score)
    queries = [
        (row["text"], gains[row["_id"]])
        for row in _lines(folder / "queries.jsonl")
        if any(gains[row["_id"]].values())
    ]
    yield from _by_mode(client, "cranfield", "Cranfield", queries)


def stsb(client: Client, data: Path) -> Iterator[Row]:
    with (data / "stsb" / "test.csv").open(newline="", encoding="utf-8") as file:
        first, second, scores = zip(*csv.reader(file), strict=True)
    left, right = (
        np.array(
            [
                row["embedding"]
                for row in client.call("/v1/embeddings", {"input": side, "input_type": "sts"})["data"]
            ]
        )
        for side in (first, second)
    )
    yield "STS-B, Spearman", spearmanr((left * right).sum(axis=1), list(map(float, scores))).statistic


def captions(client: Client, data: Path) -> Iterator[Row]:
    """One caption looks for the others of its photo. They are paraphrases, so keywords are weak."""
    rows = _lines(data / "photos" / "captions.jsonl")
    others = [{f"{row['file']}#{n}": text for n, text in enumerate(row["captions"][1:])} for row in rows]
    _add(
        client,
        "captions",
        [{"id": key, "text": text} for texts in others for key, text in texts.items()],
        500,
    )
    queries = [(row["captions"][0], dict.fromkeys(texts, 1)) for row, texts in zip(rows, others, strict=True)]
    yield from _by_mode(client, "captions", "Caption to caption", queries)


def photos(client: Client, data: Path) -> Iterator[Row]:
    rows = _lines(data / "photos" / "captions.jsonl")
    _add(client, "photos", _media_items(data / "photos", rows, "image"), 8)
    queries = [(caption, row["file"]) for row in rows for caption in row["captions"]]
    yield "Caption to photo, 140 tokens, recall@1", _first_right(client, "photos", queries)


def speech(client: Client, data: Path) -> Iterator[Row]:
    rows = _lines(data / "speech" / "transcripts.jsonl")
    _add(client, "speech", _media_items(data / "speech", rows, "audio"), 8)
    yield (
        "Transcript to speech, recall@1",
        _first_right(client, "speech", [(row["text"], row["file"]) for row in rows]),
    )


SETS = {function.__name__: function for function in (cranfield, captions, stsb, photos, speech)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.quality", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--precision", default="auto")
    parser.add_argument(
        "--port", type=int, help="use the server on this port, which keeps its vectors between runs"
    )
    arguments = parser.parse_args()
    rows = []
    with ExitStack() as stack:
        client = Client(
            arguments.port or stack.enter_context(serving("--precision", arguments.precision)).port
        )
        for name in arguments.only:
            client.connect()
            rows += [[label, f"{score:.4f}"] for label, score in SETS[name](client, arguments.data)]
        towers = client.call("/health")["towers"]
    print(f"{hardware.describe()}.")
    print(
        ", ".join(
            f"{name} on {tower['device']} {tower.get('precision', '')}".strip()
            for name, tower in towers.items()
        ),
        end=".\n\n",
    )
    print(markdown(["Measure", "Score"], rows))


if __name__ == "__main__":
    main()
