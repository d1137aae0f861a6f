"""What the trials share: a server, the files that they ask about, and the times that they take."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from bench.interfaces import household
from bench.interfaces.library import HOME, Libraries
from tests.servers import Client

Times = dict[tuple[str, str], list[float]]  # Seconds, by the kind of call and its label.


class Session:
    def __init__(self, libraries: Libraries, client: Client, data: Path, scratch: Path) -> None:
        self.libraries, self.client, self.data, self.scratch = libraries, client, data, scratch
        self.chance = random.Random(0)
        self.times: Times = defaultdict(list)
        self.kind = ""
        self.used: set[str] = set()  # The requests, commands, tools and views that have been timed.
        self._paths = sorted(libraries.files.rglob("*.*"))

    @contextmanager
    def timing(self, label: str, used: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.times[self.kind, label].append(time.perf_counter() - started)
        self.used.add(used)

    def call(self, label: str, request: str, body: object = None, **options: Any) -> Any:
        """Times a request, such as "GET /health", to its last byte. Returns the reply if that is JSON."""
        method, path = request.split(" ", 1)
        with self.timing(label, request), self.client.stream(method, path, json=body, **options) as reply:
            is_json = "/json" in reply.headers.get("content-type", "")
            content = reply.read() if is_json or reply.is_error else sum(map(len, reply.iter_raw()))
        if reply.is_error:
            raise SystemExit(f"{request} gave {reply.status_code}: {content!r}")
        return reply.json() if is_json else None

    def home(self, label: str, action: str, body: object = None, **options: Any) -> Any:
        return self.call(label, f"POST {HOME}/{action}", body, **options)

    def words(self, count: int) -> str:
        return household.words(self.chance, count)

    def year(self) -> int:
        return household.FIRST_YEAR + self.chance.randrange(household.YEARS)

    def path(self, suffix: str) -> str:
        """Returns the path of one of the watched files, which is also its id."""
        return str(self.chance.choice([each for each in self._paths if each.suffix == suffix]))

    def new_photo(self) -> bytes:
        return household.photo(self.chance, datetime(self.year(), 6, 1))

    def new_folder(self) -> Path:
        """Returns a folder of ten new documents."""
        (folder := self.scratch / self.words(3)).mkdir()
        for number in range(10):
            (folder / f"{number}.md").write_bytes(
                household.document(self.chance, datetime(self.year(), 6, 1))
            )
        return folder

    def topic(self) -> str:
        return f"{self.chance.choice(household.SUBJECTS)} {self.words(2)}"

    def description(self) -> str:
        """Returns a query with a kind, a person, a place and a date."""
        city = self.chance.choice(list(household.CITIES))
        return f"photos of {household.person(self.chance)} in {city} in {self.year()}"
