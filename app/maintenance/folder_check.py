"""Checks a data folder that no server is using, and mends it if asked."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from index.errors import SetupError
from index.storage import integrity
from index.store import DATABASE_NAME, Store


@dataclass(frozen=True)
class Finding:
    problem: str
    repair: str | None
    remains: bool
    repairable: bool


def check(folder: Path, *, repair: bool) -> Iterator[Finding]:
    if not (folder / DATABASE_NAME).is_file():
        raise SetupError(f"{folder} has no crossfind database. Check --data.")
    with closing(Store(folder, upkeep=False)) as store:
        for problem in integrity.problems(store):
            done = problem.mend() if repair and problem.mend else None
            yield Finding(problem.message, done, problem.remains or not done, bool(problem.mend))
