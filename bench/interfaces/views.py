"""The trials of the web page, in headless Chromium: the time from opening an address until its view is shown."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from bench.interfaces.library import KEY, NAME
from bench.interfaces.session import Session

_IS_SHOWN = "document.getElementById('view').ariaBusy === 'false'"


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
            def visit(label: str, view: str, shown: str = "#view", **state: str) -> None:
                with s.timing(label, f"view {view}"):
                    page.goto(f"{s.client.url}/?{urlencode({'view': view, **state})}", wait_until="commit")
                    page.wait_for_function(f"() => document.getElementById('view') && {_IS_SHOWN}")
                    page.wait_for_selector(shown, state="attached")
                if errors := page.locator("#status.error").all_inner_texts():
                    raise SystemExit(f"{label}: {errors[0]}")

            visit("The start", "search")
            visit("A search", "search", q=s.topic())
            visit("A search for photos", "search", "#view .hit", q=f"photos from {s.year()}")
            visit("A file", "search", "dialog[open] img", **{"in": NAME, "item": s.path(".jpg")})
            visit("The collections", "library")
            visit("The top folder", "library", collection=NAME)
            visit("Files by name", "library", collection=NAME, name=s.words(1), order="name")
            visit("Dimensions", "dimensions", q=s.topic())
            for view in ("map", "add", "activity", "keys"):
                visit(view.capitalize(), view)
            page.goto("about:blank")  # An open page polls the server.

        yield views
