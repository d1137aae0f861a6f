"""Large inputs: the memory and time that they take, or how quickly they are refused."""

import time
from functools import partial

from bench.ingest import inputs
from bench.ingest.servers import Rows, Server, serving
from bench.table import megabytes, milliseconds, timed

_NO_GRAPHS = ("--index-memory", "0")  # They have a budget of their own, whichever way the items came.


def collections(scale: float) -> Rows:
    count = round(300 * scale)
    with serving() as server:
        before = server.memory()
        for number in range(count):
            server.add(f"c{number}", *({"text": inputs.words(20, (number, n))} for n in range(10)))
            server.search(f"c{number}", inputs.words(3, number), mode="hybrid")
        yield f"{count} collections of 10 items: memory added", megabytes(server.memory() - before)


def table(scale: float) -> Rows:
    rows, seconds = round(300_000 * scale), []
    with inputs.scratch_file("articles.csv") as path, serving(*_NO_GRAPHS) as server:
        inputs.write_table(path, rows)

        def add() -> None:
            started = time.perf_counter()
            job = server.queue_file("c", path)
            seconds.append(time.perf_counter() - started)
            server.wait_for(job)
            seconds.append(time.perf_counter() - started)

        yield f"A CSV job of {rows:,} rows: peak memory added", server.peak_memory(add)
        _check_count(server, rows)
        yield "Time to its 202; to its end", "{:.1f} s; {:.0f} s".format(*seconds)


def importing(scale: float) -> Rows:
    items, seconds = round(100_000 * scale), []
    with inputs.scratch_file("export.ndjson") as path, serving(*_NO_GRAPHS) as server:
        inputs.write_export(path, server.get("/collections/first/export").content, items)

        def send() -> None:
            with path.open("rb") as file:
                options = {"content": file, "headers": {"Content-Type": "application/x-ndjson"}}
                seconds.append(timed(partial(server.ok, "POST", "/collections/c/add", **options)))

        size = megabytes(path.stat().st_size)
        yield f"An import of {items:,} items, {size}: peak memory added", server.peak_memory(send)
        _check_count(server, items)
        yield "Its time", f"{seconds[0]:.0f} s"


def _check_count(server: Server, expected: int) -> None:
    if (count := server.ok("GET", "/collections/c")["count"]) != expected:
        raise RuntimeError(f"{count} items were stored, not {expected}.")


def heavy_files(scale: float) -> Rows:
    for name, filename, write, size in [
        ("A PNG with alpha, {:g} megapixels", "a.png", inputs.write_png_with_alpha, 94 * scale),
        ("A PDF page of {:,} lines", "a.pdf", inputs.write_pdf_drawing, round(1_800_000 * scale)),
        ("A PDF page with a scan of {:g} megapixels", "a.pdf", inputs.write_pdf_scan, 94 * scale),
    ]:
        with inputs.scratch_file(filename) as path, serving() as server:
            write(path, size)
            with path.open("rb") as file:
                replies = []
                peak = server.peak_memory(
                    lambda: replies.append(server.post("/collections/c/add", files={"file": file}))  # noqa: B023
                )
        outcome = "" if replies[0].is_success else f", refused with {replies[0].status_code}"
        yield f"{name.format(size)}: peak memory added", peak + outcome


def tiff(scale: float) -> Rows:
    few, seconds = max(2, round(100 * scale)), []
    with inputs.scratch_file("pages.tiff") as path, serving() as server:
        for pages in (few + 1, few, 10 * few):  # The first only loads the decoder.
            inputs.write_tiff(path, pages)
            seconds.append(timed(server.add_file, f"c{pages}", path))
    yield f"A TIFF of {10 * few:,} pages against {few}: time", f"{seconds[2] / seconds[1]:.1f}x"


def refusals(scale: float) -> Rows:
    texts = [{"text": inputs.words(200, n), "metadata": {"n": n}} for n in range(round(2000 * scale))]
    with serving() as server:
        server.add("c", *texts)
        for name, request in {
            "A phrase of 10,000 words": {"query": f'"{inputs.words(10_000, 0)}"', "mode": "keyword"},
            "An `$in` of a million values": {"query": "a", "filter": {"n": {"$in": list(range(10**6))}}},
        }.items():
            reply = server.post("/collections/c/search", json=request)
            message = "" if reply.is_success else f": {reply.json()['error']['message']}"
            yield name, f"{reply.status_code} in {milliseconds(reply.elapsed.total_seconds())} ms{message}"


TRIALS = (collections, table, importing, heavy_files, tiff, refusals)
