"""Builds libraries: a watched folder that the server reads and embeds, the owner's titles and tags, and imports for the rest."""

import random
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import msgspec

from bench.interfaces.household import words, write_files
from bench.interfaces.variations import Variations
from bench.server import HOST, free_port, running
from tests.servers import Client, crossfind

NAME = "home"
HOME = f"/collections/{NAME}"
KEY = "the-key-of-this-measurement"
TAGS = ("favourite", "tax", "to print", "holiday", "school")
WATCHED = 1000  # Files.
_EDITED = 0.02  # The share of the files that get a title and a tag.


def item_route(item_id: object) -> str:
    return f"{HOME}/items/{quote(str(item_id), safe='')}"


def wait_until_idle(client: Client) -> None:
    def is_idle() -> bool:
        state = client.ok("GET", HOME)
        return not (
            any(state["pending"][stage] for stage in ("read", "embed", "annotate"))
            or any(index["status"] == "building" for index in state["indexes"])
            or any(each["status"] == "scanning" for each in client.ok("GET", f"{HOME}/folders")["folders"])
        )

    pause = 0.05
    while not is_idle():
        time.sleep(pause := min(1.5 * pause, 5))


@dataclass(frozen=True)
class Libraries:
    """`folder` has the watched files, and a data folder for each size. With `checkout`, the code in that folder serves."""

    folder: Path
    checkout: Path | None

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @contextmanager
    def serving(self, data: Path) -> Iterator[Client]:
        port = free_port()
        flags = "--port", port, "--data", data, "--api-key", KEY, "--allow-local-files", self.folder
        with (
            running(crossfind("serve", *flags), port, "/health", self.checkout),
            Client(f"http://{HOST}:{port}", KEY) as client,
        ):
            yield client

    def data(self, count: int) -> Path:
        """Returns the data folder with this many files, which is built if no earlier run has left it."""
        if not (data := self.folder / str(count)).exists():
            shutil.rmtree(unfinished := self.folder / f"{count}.unfinished", ignore_errors=True)
            if count > WATCHED:
                shutil.copytree(self.data(WATCHED), unfinished)
            with self.serving(unfinished) as client:
                self._watch(client) if count == WATCHED else self._grow(client, count - WATCHED)
                wait_until_idle(client)
            unfinished.rename(data)
        return data

    def _watch(self, client: Client) -> None:
        write_files(self.files, WATCHED)
        client.ok("POST", f"{HOME}/folders", {"path": str(self.files)})
        wait_until_idle(client)
        chance, paths = (
            random.Random(0),
            sorted(each for each in self.files.rglob("*.*") if each.suffix != ".csv"),
        )
        for path in chance.sample(paths, round(_EDITED * WATCHED)):
            edit = {"title": words(chance, 3), "metadata": {"tags": [chance.choice(TAGS)]}}
            client.ok("PATCH", item_route(path), edit)

    def _grow(self, client: Client, count: int) -> None:
        for lines in Variations(client.get(f"{HOME}/export").content, str(self.files)).imports(count):
            content = msgspec.json.Encoder().encode_lines(lines)
            client.ok(
                "POST", f"{HOME}/add", content=content, headers={"content-type": "application/x-ndjson"}
            )
