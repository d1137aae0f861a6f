"""BM25 through FTS5. Each collection has its own table, and so its own word statistics."""

import sqlite3
from collections.abc import Iterable, Iterator

import numpy as np

from index.keywords.words import analysed
from index.storage.database import LISTED, Connection, integers, listed, scalar
from index.vectors import Ints


def table(collection: int) -> str:
    return f"keywords_{collection:d}"


def create_table(db: Connection, collection: int) -> None:
    tokenizer = "porter unicode61 remove_diacritics 0 categories 'L* N* M*'"
    db.execute(f'CREATE VIRTUAL TABLE {table(collection)} USING fts5(title, body, tokenize = "{tokenizer}")')


def drop_table(db: Connection, collection: int) -> None:
    db.execute(f"DROP TABLE IF EXISTS {table(collection)}")


def add(db: Connection, collection: int, rows: Iterable[tuple[int, str, str]]) -> None:
    """Rows are (label, title, body)."""
    db.executemany(
        f"INSERT INTO {table(collection)} (rowid, title, body) VALUES (?, ?, ?)",
        ((label, analysed(title), analysed(body)) for label, title, body in rows if title or body),
    )


def remove(db: Connection, collection: int, labels: Ints) -> None:
    db.execute(f"DELETE FROM {table(collection)} WHERE rowid IN {LISTED}", (listed(labels),))


def scrub(db: Connection, collection: int) -> None:
    """FTS5 keeps the words of deleted rows until its segments merge."""
    db.execute(f"INSERT INTO {table(collection)} ({table(collection)}) VALUES ('optimize')")


def is_sound(db: Connection, collection: int, labels: set[int]) -> bool:
    name = table(collection)
    try:
        db.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
        return {label for (label,) in db.execute(f"SELECT rowid FROM {name}")} == labels
    except sqlite3.DatabaseError:
        return False


def ranked(
    db: Connection, collection: int, expression: str, limit: int = -1
) -> Iterator[tuple[Ints, list[float]]]:
    """Labels with their BM25 scores, best first, a page at a time."""
    name = table(collection)
    cursor = db.execute(
        f"SELECT rowid, -bm25({name}) AS score FROM {name} WHERE {name} MATCH ?"
        " ORDER BY score DESC, rowid LIMIT ?",
        (expression, limit),
    )
    try:
        while page := cursor.fetchmany(1024):
            yield np.array([label for label, _ in page]), [score for _, score in page]
    finally:
        cursor.close()


def containing(db: Connection, collection: int, phrase: str) -> Ints:
    name = table(collection)
    return integers(scalar(db, f"SELECT group_concat(rowid) FROM {name} WHERE {name} MATCH ?", phrase))
