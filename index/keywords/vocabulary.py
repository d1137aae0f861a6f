"""The words that a collection has, as they are spelt. FTS5 keeps only their English stems."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec

from index.storage.database import LISTED, Connection, scalar

LONGEST_WORD = 48
_WORD = re.compile(rf"(?<![^\W_])[^\W\d_]{{3,{LONGEST_WORD}}}(?![^\W_])")
# Common in English, and rare in the languages that share its letters.
_ENGLISH = frozenset(
    "the and with that this from are were have has not for which you your they their been its".split()  # noqa: SIM905
)
Uses = Counter[tuple[str, bool]]  # Parts, by a word and by whether they are foreign.


def table(collection: int) -> str:
    return f"words_{collection:d}"


def create_table(db: Connection, collection: int) -> None:
    db.execute(
        f"""CREATE TABLE {table(collection)} (key INTEGER PRIMARY KEY AUTOINCREMENT,
        word TEXT NOT NULL, is_foreign INTEGER NOT NULL, parts INTEGER NOT NULL, UNIQUE (word, is_foreign))"""
    )


def count(uses: Uses, title: str, body: str) -> bool:
    """Adds a part's folded words, and returns whether it is foreign: not plainly in English."""
    words = {*_WORD.findall(title), *_WORD.findall(body)}
    is_foreign = len(_ENGLISH & words) <= len(words) // 100 or 2 * sum(map(str.isascii, words)) < len(words)
    uses.update(zip(words, [is_foreign] * len(words), strict=True))
    return is_foreign


def add(db: Connection, collection: int, uses: Uses) -> None:
    sql = f"""INSERT INTO {table(collection)} (word, is_foreign, parts) VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET parts = parts + excluded.parts"""
    db.executemany(sql, sorted((*word, parts) for word, parts in uses.items()))


def remove(db: Connection, collection: int, uses: Uses) -> None:
    rows, these = sorted((*word, parts) for word, parts in uses.items()), "word = ?1 AND is_foreign = ?2"
    db.executemany(f"DELETE FROM {table(collection)} WHERE {these} AND parts <= ?3", rows)
    db.executemany(f"UPDATE {table(collection)} SET parts = parts - ?3 WHERE {these}", rows)


def stored(db: Connection, collection: int) -> Uses:
    rows = db.execute(f"SELECT word, is_foreign, parts FROM {table(collection)}")
    return Uses({(word, bool(is_foreign)): parts for word, is_foreign, parts in rows})


def starting_with(db: Connection, collection: int, start: str, most: int, *, only_foreign: bool) -> list[str]:
    """The commonest first."""
    sql = f"""SELECT word FROM {table(collection)} WHERE word BETWEEN ?1 AND ?1 || char(1114111)
        AND is_foreign >= ? GROUP BY word ORDER BY sum(parts) DESC LIMIT ?"""
    return [word for (word,) in db.execute(sql, (start, only_foreign, most))]


def among(db: Connection, collection: int, words: Iterable[str]) -> dict[str, int]:
    """Those that it has, each with the number of its parts."""
    sql = f"SELECT word, sum(parts) FROM {table(collection)} WHERE word IN {LISTED} GROUP BY word"
    return dict(db.execute(sql, (msgspec.json.encode(list(words)).decode(),)))


def long_foreign_words(db: Connection, collection: int, after: int, letters: int) -> tuple[str, int]:
    """Those added after that key, each before a line end; and the last key."""
    name = table(collection)
    sql = f"SELECT group_concat(word || char(10), '') FROM {name} WHERE key > ? AND is_foreign AND length(word) >= ?"
    return scalar(db, sql, after, letters) or "", scalar(db, f"SELECT max(key) FROM {name}") or 0
