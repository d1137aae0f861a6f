"""Long runs that show what the server stands, with the real model unless a trial says otherwise. Linux only."""

import argparse
import base64
import io
import json
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from app.models.embedder.card.survey import described_machine
from bench.server import Client, serving
from bench.table import markdown, megabytes, milliseconds, timed

Rows = Iterator[tuple[str, str]]
CLIENTS = 64


def _vectors(data: Path) -> np.ndarray:
    return np.load(data / "vectors" / "documents.npy").astype("<f4")


def _lines(path: Path) -> list[str]:
    return [json.loads(line)["text"] for line in path.read_bytes().splitlines()]


def crashes(arguments: argparse.Namespace) -> Rows:
    """With the tests' fake model, which leaves the time to the storage."""
    from tests.trust.crashing import crash

    with tempfile.TemporaryDirectory() as folder:
        counts = crash(Path(folder) / "data", arguments.rounds, seed=2)
    yield "Rounds that matched the plain model", str(arguments.rounds)
    yield from ((name, f"{count:,}") for name, count in sorted(counts.items()))


def load(arguments: argparse.Namespace) -> Rows:
    """Any error status raises, and ends the run."""
    vectors, queries = _vectors(arguments.data), _lines(arguments.data / "cranfield" / "queries.jsonl")
    stop = threading.Event()

    def work(port: int, seed: int) -> Counter[str]:
        chance, client, done = random.Random(seed), Client(port), Counter[str]()
        while not stop.is_set():
            action = chance.choices(["search", "add", "delete"], [6, 3, 1])[0]
            text, vector = f"{chance.choice(queries)} {chance.random()}", chance.choice(vectors).tobytes()
            item_id, embeds = str(chance.randrange(5000)), chance.random() < 0.02
            body = {
                "search": {"query": text, "vector": None if embeds else vector, "mode": "hybrid"},
                "add": {"items": [{"id": item_id, "text": text, "vector": None if embeds else vector}]},
                "delete": {"ids": [item_id]},
            }
            client.call(f"/collections/c/{action}", body[action])
            done[action] += 1
        return done

    with serving() as server, ThreadPoolExecutor(500) as pool:
        first = [{"id": n, "vector": vectors[n].tobytes(), "text": queries[n % 200]} for n in range(3750)]
        Client(server.port).call("/collections/c/add", {"items": first})
        flood = pool.map(
            lambda n: Client(server.port).call("/v1/embeddings", {"input": f"Text {n}"}), range(500)
        )
        yield "Embedding requests at once, answered", str(len(list(flood)))
        working = [pool.submit(work, server.port, seed) for seed in range(CLIENTS)]
        for fifth in range(1, 6):
            time.sleep(arguments.minutes * 12)
            yield f"Memory after {arguments.minutes * fifth / 5:g} min", megabytes(server.memory())
        stop.set()
        done = sum((result.result() for result in working), Counter[str]())
    yield from ((f"{CLIENTS} clients: {name}, answered", f"{count:,}") for name, count in done.items())


def churn(arguments: argparse.Namespace) -> Rows:
    vectors, noise = _vectors(arguments.data), np.random.default_rng(0)
    queries = np.load(arguments.data / "vectors" / "queries.npy").astype("<f4")[:200]
    with serving() as server:
        client = Client(server.port)

        def found(query: np.ndarray, exact: bool) -> set[str]:
            reply = client.call("/collections/c/search", {"vector": query.tobytes(), "exact": exact})
            return {hit["id"] for hit in reply["results"]}

        for number in range(11):
            changed = vectors + noise.standard_normal(vectors.shape, np.float32)
            items = [{"id": n, "vector": v.tobytes(), "text": f"{number} {n}"} for n, v in enumerate(changed)]
            for start in range(0, len(items), 1000):
                client.call("/collections/c/add", {"items": items[start : start + 1000]})
            if number in (0, 10):
                recall = np.mean([len(found(q, False) & found(q, True)) / 10 for q in queries])
                time.sleep(15)  # Upkeep rests between its turns.
                label = f"{len(items):,} items, {'replaced ten times' if number else 'fresh'}"
                yield (
                    f"{label}: disk, memory, recall",
                    f"{megabytes(server.disk())}, {megabytes(server.memory())}, {recall:.3f}",
                )


def ingest(arguments: argparse.Namespace) -> Rows:
    queries = _lines(arguments.data / "cranfield" / "queries.jsonl")
    photos = [{"image": path.read_bytes()} for path in sorted(arguments.data.glob("photos/*.jpg"))]
    with serving() as server:
        client = Client(server.port)
        client.call("/collections/c/add", {"items": photos[:1]})
        for state in ("idle", "during an image ingest"):
            searches, healths = [], []
            for query in queries[:60]:
                time.sleep(0.1)
                searches.append(
                    timed(client.call, "/collections/c/search", {"query": f"{query} {len(state)}"})
                )
                healths.append(timed(client.call, "/health"))
            yield f"Text search, p95, {state}", f"{milliseconds(np.percentile(searches, 95))} ms"
            yield f"/health, p95, {state}", f"{milliseconds(np.percentile(healths, 95))} ms"
            client.call("/collections/c/add?wait=false", {"items": photos[1:]})


def scaling(arguments: argparse.Namespace) -> Rows:
    words = " ".join(_lines(arguments.data / "cranfield" / "corpus.jsonl")[:200])
    speech = np.concatenate(
        [soundfile.read(p, dtype="int16")[0] for p in sorted(arguments.data.glob("speech/*.flac"))]
    )

    def wav(seconds: int) -> str:
        soundfile.write(file := io.BytesIO(), speech[: seconds * 16_000], 16_000, format="WAV")
        return base64.b64encode(file.getvalue()).decode()

    with serving() as server, closing(Client(server.port)) as client:

        def cut_to(tokens: int, start: int = 0) -> float:
            return timed(
                client.call, "/v1/embeddings", {"input": words[start:], "truncate_prompt_tokens": tokens}
            )

        before = server.memory()
        small = median(cut_to(819, start) for start in range(3))
        yield "One text, 8,192 tokens against 819: time", f"{cut_to(8192) / small:.1f}x"
        yield "8,192 tokens add to the peak memory", megabytes(server.memory("VmHWM") - before)
        for label, (warm_up, *items) in {
            "A document, 80,000 characters against 8,000": [
                {"text": words[n : 2 * n]} for n in (3000, 8000, 80_000)
            ],
            "A recording, 110 s against 11 s": [{"audio": wav(seconds)} for seconds in (1, 11, 110)],
        }.items():
            client.call("/collections/c/add", {"items": [warm_up]})
            small, large = (timed(client.call, "/collections/c/add", {"items": [item]}) for item in items)
            yield f"{label}: time", f"{large / small:.1f}x"


TRIALS = {trial.__name__: trial for trial in (crashes, load, churn, ingest, scaling)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.trust", description=__doc__)
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", help="for all but crashes; see docs/figures.md"
    )
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--rounds", type=int, default=200, help="of crashes (default: 200)")
    parser.add_argument("--minutes", type=float, default=10, help="of load (default: 10)")
    arguments = parser.parse_args()
    if arguments.data is None and arguments.only != ["crashes"]:
        parser.error("--data is needed for every trial but crashes")
    rows = [row for name in arguments.only for row in TRIALS[name](arguments)]
    print(f"{described_machine()}.\n\n{markdown(['Measure', 'Result'], rows)}")


if __name__ == "__main__":
    main()
