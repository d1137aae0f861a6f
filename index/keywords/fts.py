"""BM25 through FTS5. Each collection has its own table, and so its own word statistics."""

import sqlite3
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.keywords import vocabulary
from index.keywords.words import analysed, other_spellings
from index.storage.database import LISTED, Connection, integers, listed, scalar, temporary_writes
from index.vectors import Ints

TOKENIZER = """tokenize = "porter unicode61 remove_diacritics 0 categories 'L* N* M*'\""""
# A marker token for parts that are not plainly English, so that their stored column sizes reveal that. Queries are folded, so
# they never contain it.
_FOREIGN = "\u00aa"


class Totals(NamedTuple):
    """A keyword table's totals. Keys only ascend and a part's words never change, so equal totals mean equal content."""

    collection: int
    parts: int
    tokens: int
    last_key: int


class Stemmer:
    """Tokenises and stems text as the keyword tables do. It uses a table in memory, because SQLite offers no other way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(body, {TOKENIZER})")
        self._db.execute("CREATE VIRTUAL TABLE tokens USING fts5vocab(texts, instance)")

    def tokens(self, texts: Sequence[str]) -> list[list[bytes]]:
        """Returns each text's tokens. They are bytes, because stemming may cut a UTF-8 character in two."""
        found: list[list[bytes]] = [[] for _ in texts]
        with self._lock:
            try:
                self._db.executemany("INSERT INTO texts (rowid, body) VALUES (?, ?)", enumerate(texts))
                for number, token in self._db.execute("SELECT doc, CAST(term AS BLOB) FROM tokens"):
                    found[number].append(token)
            finally:
                self._db.rollback()
        return found

    def close(self) -> None:
        self._db.close()


def table(collection: int) -> str:
    return f"keywords_{collection:d}"


def create_table(db: Connection, collection: int) -> None:
    db.execute(f"CREATE VIRTUAL TABLE {table(collection)} USING fts5(title, body, is_foreign, {TOKENIZER})")
    vocabulary.create_table(db, collection)


def drop_table(db: Connection, collection: int) -> None:
    for name in (table(collection), vocabulary.table(collection)):
        db.execute(f"DROP TABLE IF EXISTS {name}")


def rename_table(db: Connection, collection: int, heir: int) -> None:
    for name in (table, vocabulary.table):
        db.execute(f"ALTER TABLE {name(collection)} RENAME TO {name(heir)}")


def add(db: Connection, collection: int, rows: Iterable[tuple[int, str, str]]) -> None:
    """Rows are (the part's key, title, text)."""
    uses = vocabulary.Uses()

    def row(key: int, *texts: str) -> tuple[int, str, str, str]:
        title, body = (analysed(text) + other_spellings(text) for text in texts)
        return key, title, body, _FOREIGN * vocabulary.count(uses, title, body)

    sql = f"INSERT INTO {table(collection)} (rowid, title, body, is_foreign) VALUES (?, ?, ?, ?)"
    db.executemany(sql, (row(*each) for each in rows if any(each[1:])))
    vocabulary.add(db, collection, uses)


def remove(db: Connection, collection: int, keys: Sequence[int]) -> None:
    these, uses = f"{table(collection)} WHERE rowid IN {LISTED}", vocabulary.Uses()
    for title, body in db.execute(f"SELECT title, body FROM {these}", (listed(keys),)):
        vocabulary.count(uses, title, body)
    vocabulary.remove(db, collection, uses)
    db.execute(f"DELETE FROM {these}", (listed(keys),))


def scrub(db: Connection, collection: int) -> None:
    """Merges the table's segments, because FTS5 keeps the words of deleted rows until then."""
    db.execute(f"INSERT INTO {table(collection)} ({table(collection)}) VALUES ('optimize')")


def is_sound(db: Connection, collection: int, keys: set[int]) -> bool:
    name = table(collection)
    try:
        db.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
        uses = vocabulary.Uses()
        for title, body in db.execute(f"SELECT title, body FROM {name}"):
            vocabulary.count(uses, title, body)
        has_parts = {key for (key,) in db.execute(f"SELECT rowid FROM {name}")} == keys
        return has_parts and vocabulary.stored(db, collection) == uses
    except sqlite3.DatabaseError:
        return False


def totals(db: Connection, collection: int) -> Totals:
    name = table(collection)
    parts, *tokens = _varints(scalar(db, f"SELECT block FROM {name}_data WHERE id = 1") or b"\0").tolist()
    return Totals(collection, parts, sum(tokens), scalar(db, f"SELECT max(id) FROM {name}_docsize") or 0)


def signed_lengths(db: Connection, collection: int, keys: Ints) -> Ints:
    """Returns the number of tokens in each of these parts, negated for a part that is not plainly English."""
    sizes = (
        f"json_each(?) AS wanted LEFT JOIN {table(collection)}_docsize AS sizes ON sizes.id = wanted.value"
    )
    numbers = _varints(
        bytes.fromhex(
            scalar(db, f"SELECT group_concat(hex(coalesce(sz, x'000000')), '') FROM {sizes}", listed(keys))
        )
    )
    by_column = numbers.reshape(-1, 3)
    return np.asarray(by_column.sum(axis=1) * (1 - 2 * by_column[:, 2]))


def _varints(packed: bytes) -> Ints:
    """Decodes SQLite's varints: seven bits a byte, highest first, with the top bit set in all but the last byte."""
    codes = np.frombuffer(packed, np.uint8).astype(np.int64)
    ends = np.flatnonzero(codes < 128)
    sizes = np.diff(ends, prepend=-1)
    shifts = 7 * (ends.repeat(sizes) - np.arange(len(codes)))
    return np.add.reduceat((codes & 127) << shifts, ends - sizes + 1)


def counts(db: Connection, collection: int, token: bytes) -> tuple[Ints, Ints]:
    """Returns the keys of the parts that have the token, in ascending order, and how often each has it."""
    name = table(collection)
    if not scalar(db, "SELECT 1 FROM sqlite_temp_master WHERE name = ?", f"{name}_tokens"):
        with temporary_writes(db):
            db.execute(f"CREATE VIRTUAL TABLE temp.{name}_tokens USING fts5vocab(main, {name}, instance)")
    sql = f"SELECT group_concat(doc) FROM temp.{name}_tokens WHERE term = CAST(? AS TEXT)"
    if not len(occurrences := integers(scalar(db, sql, token))):
        return occurrences, occurrences
    bounds = np.concatenate(
        [[0], 1 + np.flatnonzero(occurrences[1:] != occurrences[:-1]), [len(occurrences)]]
    )
    return occurrences[bounds[:-1]], bounds[1:] - bounds[:-1]


def counts_after(db: Connection, collection: int, word: str, key: int) -> tuple[Ints, Ints]:
    """Returns what `counts` gives for the word's token, but only for the parts after `key`.

    FTS5 cannot list the occurrences from a given part on. So each is marked with an X, which the lower-case texts do not have.
    """
    name = table(collection)
    marked = " || ".join(f"highlight({name}, {column}, 'X', '')" for column in (0, 1))
    sql = (
        f"SELECT rowid, CAST({marked} AS BLOB) FROM {name} WHERE {name} MATCH ? AND rowid > ? ORDER BY rowid"
    )
    found = {part: text.count(b"X") for part, text in db.execute(sql, (f'"{word}"', key))}
    return np.fromiter(found, np.int64), np.fromiter(found.values(), np.int64)


def scored(db: Connection, collection: int, phrase: str) -> tuple[Ints, NDArray[np.float64]]:
    """The parts that have the phrase, ascending, and its BM25 score in each."""
    name = table(collection)
    sql = f"SELECT rowid, -bm25({name}) FROM {name} WHERE {name} MATCH ? ORDER BY rowid"
    rows = np.fromiter(db.execute(sql, (phrase,)), [("key", np.int64), ("score", np.float64)])
    return rows["key"], rows["score"]


def has_match(db: Connection, collection: int, phrase: str) -> bool:
    name = table(collection)
    return bool(scalar(db, f"SELECT 1 FROM {name} WHERE {name} MATCH ? LIMIT 1", phrase))


def containing(db: Connection, collection: int, phrase: str) -> Ints:
    name = table(collection)
    return integers(scalar(db, f"SELECT group_concat(rowid) FROM {name} WHERE {name} MATCH ?", phrase))
