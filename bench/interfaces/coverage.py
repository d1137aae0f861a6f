"""Finds the routes, commands, tools and views that no trial has timed."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
from litestar.routes import HTTPRoute

from app.api.mcp.definitions import TOOLS
from app.cli.main import crossfind
from index.resources import bundled
from tests.servers import ThreadServer

# These commands neither call a server nor open a collection.
_OTHER_COMMANDS = {"bench", "doctor", "export-axcl", "grpc", "models", "service"}


def _offered() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        server = ThreadServer(Path(folder))
        server.stop()
    for route in server.app.routes:
        if isinstance(route, HTTPRoute):
            yield from (f"{method} {route.path}" for method in route.methods - {"OPTIONS", "HEAD"})
    names = set(crossfind.list_commands(click.Context(crossfind))) - _OTHER_COMMANDS
    yield from (f"command {name}" for name in names)
    yield from (f"tool {name}" for name in TOOLS)
    views = (bundled("app", "assets") / "web").glob("*-view.js")
    # The view of a collection's files is part of the library's.
    yield from (f"view {path.name.partition('-')[0]}" for path in views if path.name != "files-view.js")


def untimed(used: set[str]) -> list[str]:
    bare = {each.partition("?")[0] for each in used}
    patterns = {each: re.compile(re.sub(r"\{[^}]+\}", "[^/]+", each)) for each in _offered()}
    return sorted(each for each, pattern in patterns.items() if not any(map(pattern.fullmatch, bare)))
