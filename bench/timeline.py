"""Times the page's first screen on a large photo library, and follows the page's memory while it scrolls. Prints Markdown.

The photos are small crops of the samples, each with its own date, in a watched folder. The server has the tests' fake model.
It needs the test extra, and `chromium` on the PATH.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil
import websocket
from PIL import ExifTags, Image
from playwright.sync_api import Browser, Page, sync_playwright

from app.models.embedder.card.survey import described_machine
from bench.interfaces.library import HOME, KEY, Libraries, wait_until_idle
from bench.table import markdown, megabytes, milliseconds
from tests.servers import SAMPLES, Client, eventually, free_port

_YEARS, _VISITS, _SCREENS, _READINGS = 20, 7, 1000, 5
_DEVICES = {"Laptop": (1280, 800), "Phone": (390, 844)}
# True once every tile on the screen has its picture.
_IS_FULL = """() => {
    const seen = [...document.querySelectorAll(".tile")].filter((tile) => {
        const { top, bottom } = tile.getBoundingClientRect();
        return bottom > 0 && top < innerHeight;
    });
    return seen.length > 0 && seen.every((tile) => tile.querySelector("img")?.naturalWidth) && performance.now();
}"""
_DRAWN = f"""(async () => {{
    do await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    while (!({_IS_FULL})());
}})()"""


def _write_photos(folder: Path, count: int) -> None:
    chance, samples = (
        random.Random(0),
        [Image.open(path).convert("RGB") for path in sorted(SAMPLES.glob("*.jpg"))],
    )
    for number in range(count):
        taken = datetime(2026 - _YEARS, 1, 1) + timedelta(days=365 * _YEARS * chance.random())
        sample, exif = chance.choice(samples), Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
        left, top = chance.randrange(sample.width - 256), chance.randrange(sample.height - 256)
        (path := folder / f"{taken:%Y/%m}/IMG_{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        sample.crop((left, top, left + 256, top + 256)).save(path, quality=70, exif=exif)


@contextmanager
def _library(folder: Path, count: int) -> Iterator[Client]:
    """Serves the photos, which are written and indexed unless an earlier run has left them."""
    photos, libraries = folder / f"{count}-photos", Libraries(folder, None)
    if not photos.exists():
        _write_photos(unfinished := folder / "unfinished", count)
        unfinished.rename(photos)
    with libraries.serving(folder / f"{count}-data") as client:
        client.ok("PUT", HOME, {"ocr": False})
        client.ok("POST", f"{HOME}/folders", {"path": str(photos)})
        wait_until_idle(client)
        yield client


def _opened(browser: Browser, client: Client, size: tuple[int, int]) -> tuple[Page, float]:
    """Returns a page in a new profile, so with nothing cached, and the seconds from its request to its full first screen."""
    page = browser.new_page(viewport={"width": size[0], "height": size[1]})
    page.add_init_script(f"sessionStorage.setItem('crossfind-key', '{KEY}')")
    page.goto(client.url, wait_until="commit")
    return page, page.wait_for_function(_IS_FULL).json_value() / 1000


def _jump(page: Page, share: float) -> float:
    started = time.perf_counter()
    page.evaluate(f"scrollTo(0, {share} * document.body.scrollHeight); {_DRAWN}")
    return time.perf_counter() - started


@contextmanager
def _bare_browser(url: str) -> Iterator[tuple[psutil.Process, Callable[..., Any]]]:
    """Yields a Chromium and a function that sends it DevTools commands.

    Playwright has the tab record every reply that it gets, which would count as the page's memory.
    """
    port = free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = f"--headless --no-proxy-server --no-first-run --disable-background-networking --disable-component-update --window-size=1280,900 --remote-debugging-port={port}".split()
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium refuses to start as root without it.
        browser = psutil.Popen(
            ["chromium", *flags, f"--user-data-dir={profile}", url], stderr=subprocess.DEVNULL
        )

        def tab() -> str | None:
            with suppress(httpx.TransportError):
                targets = httpx.get(f"http://127.0.0.1:{port}/json", trust_env=False).json()
                return next(
                    (each["webSocketDebuggerUrl"] for each in targets if each["title"] == "crossfind"), None
                )
            return None

        def send(method: str, **parameters: object) -> Any:
            connection.send(json.dumps({"id": 1, "method": method, "params": parameters}))
            return json.loads(connection.recv())["result"]

        try:
            connection = websocket.create_connection(
                eventually(tab), suppress_origin=True, http_no_proxy=["127.0.0.1"]
            )
            yield browser, send
        finally:
            browser.terminate()
            browser.wait()


def _memory_while_scrolling(client: Client) -> Iterator[list[str]]:
    with _bare_browser(client.url) as (browser, send):
        send(
            "Runtime.evaluate",
            expression=f"sessionStorage.setItem('crossfind-key', '{KEY}'); location.reload()",
        )
        eventually(lambda: send("Runtime.evaluate", expression=f"({_IS_FULL})()")["result"].get("value"))
        for screen in range(_SCREENS + 1):
            if not screen % (_SCREENS // _READINGS):
                send("HeapProfiler.collectGarbage")
                heap, nodes = send("Runtime.getHeapUsage")["usedSize"], send("Memory.getDOMCounters")["nodes"]
                tabs = (
                    each
                    for each in browser.children(recursive=True)
                    if "--type=renderer" in " ".join(each.cmdline())
                )
                memory = max(each.memory_info() for each in tabs)
                yield [
                    f"{screen:,}",
                    f"{heap / 1e6:.1f} MB",
                    f"{nodes:,}",
                    megabytes(memory.rss - memory.shared),
                    megabytes(memory.rss),
                ]
            send("Runtime.evaluate", expression=f"scrollBy(0, innerHeight); {_DRAWN}", awaitPromise=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the photos and their index are kept between runs")
    parser.add_argument("--photos", type=int, default=100_000)
    arguments = parser.parse_args()
    folder, times, chance = arguments.folder.resolve(), [], random.Random(0)
    with _library(folder, arguments.photos) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        for device, size in _DEVICES.items():
            for number in range(_VISITS):
                # A change comes before each visit, so that the server must sort the photos again.
                first = client.ok("POST", f"{HOME}/get", {"limit": 1})["items"][0]["id"]
                client.ok(
                    "POST", f"{HOME}/update", {"ids": [first], "metadata": {"visit": f"{device} {number}"}}
                )
                page, seconds = _opened(browser, client, size)
                jump = _jump(page, chance.random())
                page.close()
                times.append((device, seconds, jump))
        browser.close()
        memory = list(_memory_while_scrolling(client))
    tiles = [path.stat().st_size for path in (folder / f"{arguments.photos}-data").glob("tiles/*/*")]
    print(
        f"{described_machine()}\n\n{arguments.photos:,} photos have {len(tiles):,} tiles of {sum(tiles) / len(tiles) / 1e3:.1f} kB on average.\n"
    )
    rows = []
    for device in _DEVICES:
        firsts, jumps = zip(*(pair for name, *pair in times if name == device), strict=True)
        rows.append([device, *map(milliseconds, (median(firsts), max(firsts), median(jumps)))])
    print(markdown(["Screen", "First screen, ms", "The slowest", "A jump, ms"], rows), end="\n\n")
    print(
        markdown(
            [
                "Screens scrolled",
                "Script heap",
                "DOM nodes",
                "The tab's private memory",
                "With shared memory",
            ],
            memory,
        )
    )


if __name__ == "__main__":
    main()
