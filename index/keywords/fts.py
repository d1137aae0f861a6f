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


def rename_table(db: Connection, collection: int, heir: int) -> None:
    db.execute(f"ALTER TABLE {table(collection)} RENAME TO {table(heir)}")


def add(db: Connection, collection: int, rows: Iterable[tuple[int, str, str]]) -> None:
    """Rows are (the part's key, title, text)."""
    db.executemany(
        f"INSERT INTO {table(collection)} (rowid, title, body) VALUES (?, ?, ?)",
        ((key, analysed(title), analysed(text)) for key, title, text in rows if title or text),
    )


def remove(db: Connection, collection: int, keys: Ints) -> None:
    db.execute(f"DELETE FROM {table(collection)} WHERE rowid IN {LISTED}", (listed(keys),))


def scrub(db: Connection, collection: int) -> None:
    """FTS5 keeps the words of deleted rows until its segments merge."""
    db.execute(f"INSERT INTO {table(collection)} ({table(collection)}) VALUES ('optimize')")


def is_sound(db: Connection, collection: int, keys: set[int]) -> bool:
    name = table(collection)
    try:
        db.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
        return {key for (key,) in db.execute(f"SELECT rowid FROM {name}")} == keys
    except sqlite3.DatabaseError:
        return False


def ranked(
    db: Connection, collection: int, expression: str, limit: int = -1
) -> Iterator[tuple[Ints, list[float]]]:
    """Parts' keys with their BM25 scores, best first, a page at a time."""
    name = table(collection)
    cursor = db.execute(
        f"SELECT rowid, -bm25({name}) AS score FROM {name} WHERE {name} MATCH ?"
        " ORDER BY score DESC, rowid LIMIT ?",
        (expression, limit),
    )
    try:
        while page := cursor.fetchmany(1024):
            yield np.array([key for key, _ in page]), [score for _, score in page]
    finally:
        cursor.close()


def containing(db: Connection, collection: int, phrase: str) -> Ints:
    name = table(collection)
    return integers(scalar(db, f"SELECT group_concat(rowid) FROM {name} WHERE {name} MATCH ?", phrase))
