"""The trials of the web page, in headless Chromium: the time from opening an address until its view is shown."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from bench.interfaces.library import KEY, NAME
from bench.interfaces.session import Session


@contextmanager
def browsing() -> Iterator[Callable[[Session], None]]:
    """Yields the trial. Its runs share one browser, as a user's visits do."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        page = browser.new_page()
        page.add_init_script(f"sessionStorage.setItem('crossfind-key', '{KEY}')")

        def views(s: Session) -> None:
            def visit(label: str, view: str, shown: str, **state: str) -> None:
                with s.timing(label, f"view {view}"):
                    page.goto(f"{s.client.url}/?{urlencode({'view': view, **state})}", wait_until="commit")
                    page.wait_for_selector(f"{shown}, .failure", state="attached", timeout=120_000)
                if errors := page.locator(".failure").all_inner_texts():
                    raise SystemExit(f"{label}: {errors[0]}")

            visit("The timeline", "timeline", ".tile > a")
            visit("A search", "search", "#hits", q=s.topic())
            visit("A search for photos", "search", "#hits", q=f"photos from {s.year()}")
            visit("A file", "timeline", "dialog[open] img", **{"in": NAME, "item": s.path(".jpg")})
            visit("The collections", "library", ".shelves")
            visit("The top folder", "library", ".folders", collection=NAME)
            visit("Files by name", "library", ".hits, .empty", collection=NAME, name=s.words(1), order="name")
            few = json.dumps([{"$folder": {"$eq": s.path(".jpg").rpartition("/")[0]}}])
            visit("The timeline of a folder", "timeline", ".tile > a", filter=few)
            visit("Dimensions", "dimensions", ".columns", q=s.topic())
            for view, shown in {
                "map": ".chart",
                "add": "#note",
                "activity": ".entries",
                "keys": "#view form",
            }.items():
                visit(view.capitalize(), view, shown)
            # Its time is that of the route, which is timed with the work on whole collections.
            visit("Choosing a collection for duplicates", "duplicates", "#view .chips")
            page.goto("about:blank")  # An open page polls the server.

        yield views
