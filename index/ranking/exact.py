"""Finds the parts that contain a query's code, name, file name or quoted phrase exactly."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import repeat
from pathlib import PurePosixPath

import numpy as np

from index.keywords import fts, metadata_words, words
from index.ranking import identifiers
from index.records.snapshot import View
from index.storage.database import LISTED, listed
from index.vectors import Ints

_NONE: Ints = np.zeros(0, np.int64)
_RARE = 5  # A phrase that occurs in more items than this is a topic, not a name.
_LONGEST_LOOKUP = 5  # Words. In a longer query a name is only one of the things asked about.
_LONGEST_NAME, _MOST_LIKELY = 255, 16
_MOST_NAMED = 2000  # Items whose names are compared with the query.
_FILE_NAME = re.compile(r"\S*\w\.[A-Za-z][A-Za-z0-9]{1,4}")
# A code that looks like a serial number. Unlike mp3 or covid19, such a code cannot be found by its meaning.
_SERIAL = re.compile(r"(?:\d\D*){3}|_")
_PRICE = re.compile(r"(?<![\w.,])\d[\d,.]{0,12}[.,]\d\d(?![\w]|[.,]\d)")
_ORDINARY_NUMBER = re.compile(r"\d+(?:s|st|nd|rd|th)|\d{1,3}(?:[.,]\d+)+", re.IGNORECASE)


class Exact:
    def __init__(self, views: Sequence[View], text: str, topic: str, *, requires_quotes: bool) -> None:
        """`topic` is the query without its dates and other hints, whose words must not be taken for names."""
        required, likely = _phrases(topic, requires_quotes)
        self.is_required = bool(required)  # Whether a part without the exact phrases is irrelevant.
        self.rows = {view: _rows(view, " AND ".join(required)) if required else _NONE for view in views}
        # A one-word query may be an ordinary word, so it counts as a name only where it occurs in a title or in metadata.
        lone = terms if len(terms := words.terms(text)) == len(text.split()) == 1 and "*" not in text else []
        for phrase, column in [] if required else [*zip(likely, repeat("")), *zip(lone, repeat("title : "))]:
            found = {view: _rows(view, phrase, column) for view in views}
            if sum(len(np.unique(view.parts.items[rows])) for view, rows in found.items()) <= _RARE:
                self.rows = {view: np.union1d(self.rows[view], rows) for view, rows in found.items()}
        # The code that defines the query, or else the parts of the items whose name is the query.
        defining = {view: identifiers.definitions(view, text) for view in views}
        is_defined = any(map(len, defining.values()))
        self.named = defining if is_defined else {view: _named(view, text) for view in views}


def _phrases(text: str, requires_quotes: bool) -> tuple[list[str], list[str]]:
    """Returns the phrases that must match exactly, and the phrases that count as exact matches only if they are rare."""
    tokens = text.split()
    codes = [
        code for code in words.codes(text) if _SERIAL.search(code) and not _ORDINARY_NUMBER.fullmatch(code)
    ]
    names = [
        token for token in tokens if len(token) <= _LONGEST_NAME and _FILE_NAME.fullmatch(token.strip(",;?"))
    ]
    if "*" in text:
        codes = names = []
    quoted = words.quoted(text)
    required = (quoted if requires_quotes else []) or (codes if len(tokens) == len(codes) == 1 else [])
    likely = [*quoted, *codes, *names]
    if 0 < len(tokens) <= _LONGEST_LOOKUP and "*" not in text:
        likely += _PRICE.findall(text)
        initials = "".join("N" if token[0].isupper() and len(token) > 1 else "-" for token in tokens)
        runs = re.finditer("NN+|(?<=.)N", initials)  # A capital on the first word alone does not mark a name.
        term_count = len(words.terms(text))
        # A name is what the query asks for only if it makes up half of the words that count.
        likely += [" ".join(tokens[run.start() : run.end()]) for run in runs if 2 * len(run[0]) >= term_count]
        likely += [text] * (len(tokens) <= 3 and term_count > 1)
    surely, maybe = (
        [p for p in dict.fromkeys(map(words.any_spelling, each)) if p != '""'] for each in (required, likely)
    )
    return surely, maybe[:_MOST_LIKELY]


def _rows(view: View, expression: str, column: str = "") -> Ints:
    rows = view.parts.rows_of_parts(fts.containing(view.db, view.collection.key, column + expression))
    (items,) = metadata_words.containing(view.db, view.collection.key, [expression])
    return np.union1d(rows[rows >= 0], view.parts.rows_of_items(items))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(' "')


def _named(view: View, text: str) -> Ints:
    """Returns the part rows of the items that the query names.

    The query may be a file name with or without its suffix, a title of several words, or an id that is a code or file name.
    """
    if (phrase := words.phrase(text)) == '""' or len(text) > _LONGEST_NAME:
        return _NONE
    wanted = _folded(text)
    items = _titled(view, phrase)[:_MOST_NAMED]
    sql = f"SELECT key, title, json_extract(origin, '$.filename') FROM items WHERE key IN {LISTED}"
    named = [
        key
        for key, title, filename in view.db.execute(sql, (listed(items),))
        if wanted in _names(title or "", PurePosixPath(filename or ""))
    ]
    if _SERIAL.search(text) or _FILE_NAME.fullmatch(text):
        named += view.keys([text]).values()
    return view.parts.rows_of_items(np.array(named, np.int64))


def _titled(view: View, phrase: str) -> Ints:
    """Returns the keys of the items that have the phrase among their names."""
    # Matching a long phrase is slow, as it has common words. Its longest word is seldom common, and usually rules it out.
    longest = max(tokens := phrase.strip('"').split(), key=len)
    if tokens[1:] and not fts.has_match(view.db, view.collection.key, f'title : "{longest}"'):
        return _NONE
    rows = view.parts.rows_of_parts(fts.containing(view.db, view.collection.key, f"title : {phrase}"))
    return np.unique(view.parts.items[rows[rows >= 0]])


def _names(title: str, file: PurePosixPath) -> list[str]:
    return [_folded(name) for name in (file.name, file.stem, title * (" " in title))]
