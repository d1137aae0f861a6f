"""Finds the passages of code that define the identifier which a query names."""

import re

import msgspec
import numpy as np

from index.keywords import fts, words
from index.records.snapshot import View
from index.storage.database import LISTED, listed
from index.vectors import Ints

_QUERY = re.compile(
    r"(?:(?:def|class|function|func|fn|struct|interface|type) )?([\w$ .:#-]{1,120}?)(?:\(\))?[?!]?"
)
_LOOKS_LIKE_CODE = re.compile(r"[_$]|\(\)|::|[a-z][A-Z]|[A-Z]{2}[a-z]|\w\.\w|^(def|func|fn|struct) ")
_OWNER = re.compile(r"::|[.#]")
_MOST_WORDS, _MOST_PARTS = 6, 20_000


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def definitions(view: View, query: str) -> Ints:
    """Returns the rows of the parts that begin a definition of that name.

    The query may be `Client.send`, `send()`, or the words of a name, such as "redirect method".
    """
    if not (typed := _QUERY.fullmatch(query := query.strip(" `\"'"))) or query.count(" ") >= _MOST_WORDS:
        return np.zeros(0, np.int64)
    *owners, name = _OWNER.split(typed[1])
    if not _bare(name) or not view.has_code():
        return np.zeros(0, np.int64)
    spellings = dict.fromkeys(map(words.phrase, (name, _bare(name))))
    keys = fts.containing(view.db, view.collection.key, " OR ".join(spellings))[:_MOST_PARTS]
    sql = f"SELECT key, item, heading FROM parts WHERE key IN {LISTED} AND +heading IS NOT NULL ORDER BY item, number"
    in_code = view.db.execute(sql, (listed(keys),)).fetchall()
    # An everyday word means a definition only where code is most of what has that word.
    if not _LOOKS_LIKE_CODE.search(query) and 2 * len(in_code) < len(keys):
        return np.zeros(0, np.int64)
    firsts: dict[tuple[int, tuple[str, ...]], int] = {}
    for key, item, heading in in_code:
        path = msgspec.json.decode(heading, type=tuple[str, ...])
        if path and _bare(path[-1]) == _bare(name):
            firsts.setdefault((item, path), key)
    chosen = list(firsts)
    if owners:
        chosen = [each for each in chosen if _bare(owners[-1]) in map(_bare, each[1][:-1])] or chosen
    chosen = [each for each in chosen if each[1][-1] == name] or chosen
    rows = view.parts.rows_of_parts(np.array([firsts[each] for each in chosen], np.int64))
    return np.sort(rows[rows >= 0])
