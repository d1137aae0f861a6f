"""What a user waits for while work is queued, and what an edit costs."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median

import numpy as np

from bench.ingest import inputs
from bench.ingest.servers import Rows, Server, serving
from bench.table import milliseconds, timed
from tests.files import text_pdf
from tests.servers import Client, eventually


def polling(scale: float) -> Rows:
    with serving() as server:
        for rows in (100, round(100_000 * scale)):
            with inputs.scratch_file(f"{rows}.csv") as path:
                inputs.write_table(path, rows)
                job = server.queue_file(f"c{rows}", path)
            server.wait_for(job)
            eventually(lambda: _graphs_are_built(server), 3600)
            times = (
                milliseconds(median(timed(server.get, f"/jobs/{job}{query}") for _ in range(50)))
                for query in ("?ids=false", "")
            )
            yield f"Polling a job of {rows:,} items: without `ids`; with", "{} ms; {} ms".format(*times)


def _graphs_are_built(server: Server) -> bool:
    collections = server.ok("GET", "/collections")["collections"]
    return all(graph["status"] != "building" for collection in collections for graph in collection["indexes"])


def queued_file(scale: float) -> Rows:
    rows = round(100_000 * scale)
    with inputs.scratch_file("articles.csv") as path, serving() as server:
        inputs.write_table(path, rows)
        large_job = server.queue_file("c", path)
        manual = path.with_name("dishwasher.pdf")
        manual.write_bytes(text_pdf(*(inputs.words(12, page) for page in range(49)), "Replacing the gasket"))
        started = time.perf_counter()
        job = server.queue_file("c", manual)
        for name, word in (("found by its name", "dishwasher"), ("found by its words", "gasket")):
            eventually(lambda word=word: server.search("c", word, mode="keyword"), 3600)
            yield f"A PDF queued behind {rows:,} rows: {name}", f"{time.perf_counter() - started:.2f} s"
        server.wait_for(job)
        yield "Its job is done", f"{time.perf_counter() - started:.2f} s"
        state = server.ok("GET", f"/jobs/{large_job}?ids=false")
        yield "The rows' job by then", f"{state['done']:,} of {state['total']:,}"


def insertion(scale: float) -> Rows:
    paragraphs = [inputs.paragraph(number) for number in range(round(1000 * scale))]
    with serving() as server:

        def store() -> tuple[set[str], float]:
            """The passages, and the tokens that the model has been given so far."""
            server.add("c", {"id": "book", "text": "\n\n".join(paragraphs)})
            tokens = re.search(r"\ncrossfind_tokens_total (\S+)", server.get("/metrics").text)[1]
            return {part["text"] for part in server.items("c")["book"]["parts"]}, float(tokens)

        (passages, tokens), new_passages, new_tokens = store(), [], []
        name = f"A paragraph inserted among {len(passages):,} passages, {tokens:,.0f} tokens"
        for position in np.linspace(0, len(paragraphs), 20, dtype=int):
            paragraphs.insert(position, inputs.paragraph(f"inserted {len(paragraphs)}"))
            passages_after, tokens_after = store()
            new_passages.append(len(passages_after - passages))
            new_tokens.append(tokens_after - tokens)
            passages, tokens = passages_after, tokens_after
    yield f"{name}: new passages, median; most", f"{median(new_passages):g}; {max(new_passages)}"
    yield "Tokens embedded, median; most", f"{median(new_tokens):,.0f}; {max(new_tokens):,.0f}"


def estimates(scale: float) -> Rows:
    texts = [{"text": inputs.words(20 + 40 * (n % 10), n)} for n in range(round(200 * scale))]
    photos = [{"image": inputs.photo(n)} for n in range(max(2, round(40 * scale)))]
    with serving(fake=False) as server:
        job, polls = server.ok("POST", "/collections/c/add?wait=false", {"items": texts + photos})["job"], []
        started = time.perf_counter()
        while (state := server.ok("GET", f"/jobs/{job}?ids=false"))["status"] in ("queued", "running"):
            polls.append((time.perf_counter() - started, state["eta_s"]))
            time.sleep(0.25)
        whole = time.perf_counter() - started
    yield f"A new server's job of {len(texts)} texts and {len(photos)} pictures", f"{whole:.0f} s"
    for share in (0.1, 0.25, 0.5, 0.75, 0.9):
        moment, estimate = min(polls, key=lambda poll: abs(poll[0] - share * whole))
        said = "unknown" if estimate is None else f"{estimate:.0f} s"
        yield f"After {share:.0%} of it: `eta_s`; the time that was left", f"{said}; {whole - moment:.0f} s"
    errors = [abs(estimate / (whole - moment) - 1) for moment, estimate in polls if estimate is not None]
    yield "Polls with an estimate", f"{len(errors) / len(polls):.0%}"
    yield "Their median error", f"{median(errors):.0%}" if errors else "none"


def picture_queries(scale: float) -> Rows:
    numbers, ended = count(), threading.Event()
    with serving(fake=False) as server, ThreadPoolExecutor(2) as pool:

        def ask_by_picture() -> None:
            with Client(server.url) as client:
                while not ended.is_set():
                    client.search("first", {"image": inputs.photo(next(numbers))})

        def text_p95(seed: str) -> str:
            seconds = []
            for number in range(max(5, round(100 * scale))):
                time.sleep(0.1)
                seconds.append(timed(server.search, "first", inputs.words(8, (seed, number))))
            return f"{milliseconds(np.percentile(seconds, 95))} ms"

        server.search("first", {"image": inputs.photo(next(numbers))})  # Loads the tower.
        yield "Text search, p95, idle", text_p95("idle")
        asking = [pool.submit(ask_by_picture) for _ in range(2)]
        try:
            yield "Text search, p95, while two clients search by picture", text_p95("busy")
        finally:
            ended.set()
        for result in asking:
            result.result()


TRIALS = (polling, queued_file, insertion, estimates, picture_queries)
