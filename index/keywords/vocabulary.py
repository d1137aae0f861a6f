"""The words that a collection has, as they are spelt. FTS5 keeps only their English stems."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec

from index.storage.database import LISTED, Connection, scalar

LONGEST_WORD = 48
_WORD = re.compile(rf"(?<![^\W_])[^\W\d_]{{3,{LONGEST_WORD}}}(?![^\W_])")
# Common in English, and rare in other languages that use the Latin alphabet.
_ENGLISH = frozenset(
    "the and with that this from are were have has not for which you your they their been its".split()  # noqa: SIM905
)
Uses = Counter[tuple[str, bool]]  # Numbers of parts, by (word, whether the part is foreign).


def table(collection: int) -> str:
    return f"words_{collection:d}"


def create_table(db: Connection, collection: int) -> None:
    db.execute(
        f"""CREATE TABLE {table(collection)} (key INTEGER PRIMARY KEY AUTOINCREMENT,
        word TEXT NOT NULL, is_foreign INTEGER NOT NULL, parts INTEGER NOT NULL, UNIQUE (word, is_foreign))"""
    )


def count(uses: Uses, title: str, body: str) -> bool:
    """Counts a part's folded words into `uses`. Returns whether the part is foreign, which means not plainly English."""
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
    """Returns up to `most` of the collection's words that begin with `start`, the commonest first."""
    sql = f"""SELECT word FROM {table(collection)} WHERE word BETWEEN ?1 AND ?1 || char(1114111)
        AND is_foreign >= ? GROUP BY word ORDER BY sum(parts) DESC LIMIT ?"""
    return [word for (word,) in db.execute(sql, (start, only_foreign, most))]


def commonest(db: Connection, collection: int, least_parts: int) -> list[str]:
    """Returns the words that at least this many English parts, or this many other parts, contain. The commonest come first."""
    sql = f"SELECT word FROM {table(collection)} WHERE parts >= ? ORDER BY parts DESC"
    return list(dict.fromkeys(word for (word,) in db.execute(sql, (least_parts,))))


def among(db: Connection, collection: int, words: Iterable[str]) -> dict[str, int]:
    """Returns those of `words` that the collection has, each with the number of parts that contain it."""
    sql = f"SELECT word, sum(parts) FROM {table(collection)} WHERE word IN {LISTED} GROUP BY word"
    return dict(db.execute(sql, (msgspec.json.encode(list(words)).decode(),)))


def long_foreign_words(db: Connection, collection: int, after: int, letters: int) -> tuple[str, int]:
    """Returns the long foreign words added after the key `after`, each followed by a newline, and the table's last key."""
    name = table(collection)
    sql = f"SELECT group_concat(word || char(10), '') FROM {name} WHERE key > ? AND is_foreign AND length(word) >= ?"
    return scalar(db, sql, after, letters) or "", scalar(db, f"SELECT max(key) FROM {name}") or 0
