"""The time that understanding a query adds to its search, among many synthetic files."""

import argparse
import hashlib
import random
from collections.abc import Callable
from datetime import datetime, timedelta
from statistics import median
from typing import Any

import numpy as np

from bench.search import data
from bench.search.stores import BATCH, Crossfind
from bench.table import markdown
from index.vectors import Floats, unit

_ROUNDS = 9
_FIRST_DAY, _YEARS = datetime(2005, 1, 1), 20
_FIRST_NAMES = ("Anna", "Boris", "Chloe", "Dmitri", "Elena", "Farid", "Grace", "Hiro", "Ines", "Jonas")
_SURNAMES = ("Adler", "Brandt", "Costa", "Duval", "Evans", "Fischer", "Gomez", "Hansen", "Ito", "Jensen")
_COUNTRIES = {
    "Paris": "France",
    "Lyon": "France",
    "Lisbon": "Portugal",
    "Kyoto": "Japan",
    "Seoul": "South Korea",
    "Brighton": "United Kingdom",
    "Toronto": "Canada",
    "Nairobi": "Kenya",
}
_SUBJECTS = ("electricity bill", "payslip", "bank statement", "school letter", "insurance policy", "recipe")
# Each is a name's pattern and a media type, with its share of the files.
_FORMATS = {
    ("IMG_{}.jpg", "image/jpeg"): 60,
    ("Screenshot_{}.png", "image/png"): 5,
    ("VID_{}.mp4", "video/mp4"): 5,
    ("doc{}.pdf", "application/pdf"): 15,
    ("message{}.eml", "message/rfc822"): 10,
    ("note{}.md", "text/markdown"): 5,
}
# The vectors are grown from those of texts. Real pictures' and frames' vectors lie apart from them, so these are shifted too.
_OFFSETS = dict(
    zip(
        ("image", "video"),
        unit(np.random.default_rng(0).normal(size=(2, 768)).astype(np.float32)),
        strict=True,
    )
)
_QUERIES = {
    "Nothing to understand": ("horses on the beach", "how to descale the kettle", "insurance policy excess"),
    "A date": ("electricity bill March 2023", "birthday cake 7 September 2014", "snow at Christmas"),
    "A kind": ("video of horses", "photo of a cat", "school letter pdf"),
    "A person": ("Anna Costa on a bicycle", "Dmitri laughing", "Grace Ito and the dog"),
    "A place": ("dinner in Kyoto", "bridges in France", "market in Nairobi"),
    "An order": ("latest payslip", "first electricity bill", "most recent bank statement"),
    "Several": (
        "photos of Anna Costa in Paris in summer 2019",
        "latest video of Boris in Japan",
        "emails from Elena Duval in 2021 but not the payslip",
    ),
}


def _file(number: int, vector: Floats, chance: random.Random) -> dict[str, Any]:
    """One line of an export, for a file whose original was not kept."""
    ((pattern, media_type),) = chance.choices(list(_FORMATS), list(_FORMATS.values()))
    name, modality = pattern.format(f"{number:x}"), media_type.partition("/")[0]
    moment = (_FIRST_DAY + timedelta(days=chance.random() * _YEARS * 365)).isoformat(timespec="seconds")
    people = [f"{chance.choice(_FIRST_NAMES)} {chance.choice(_SURNAMES)}" for _ in range(chance.randrange(3))]
    facts: dict[str, Any] = {"name": name, "type": media_type, "people": people}
    if modality in ("image", "video"):
        city = chance.choice(list(_COUNTRIES))
        facts |= {"taken_at": moment, "place": {"city": city, "country": _COUNTRIES[city]}}
        if media_type == "image/jpeg":
            facts["camera"] = "Canon EOS 600D"
        part = {"modality": modality}
        vector = unit(vector + _OFFSETS[modality])
    else:
        facts["date"] = moment
        part = {"modality": "text", "text": f"{chance.choice(_SUBJECTS)} {number}"}
    return {
        "id": name,
        "digest": hashlib.sha256(name.encode()).hexdigest(),
        "metadata": {"_file": facts},
        "source": {"filename": name},
        "parts": [part | {"vector": vector.tobytes()}],
        "text": part.get("text"),
    }


def _fill(store: Crossfind, vectors: Floats) -> None:
    """By import, which is the one way to store files together with their vectors."""
    client, chance = store.client, random.Random(0)
    client.connect()
    client.call("/collections/c", {"ocr": False, "transcribe": False}, "PUT")
    header = client.call("/collections/c/export")
    for start in range(0, len(vectors), BATCH):
        files = [_file(n, vector, chance) for n, vector in enumerate(vectors[start : start + BATCH], start)]
        client.post_lines("/collections/c/add", [header | {"count": len(files)}, *files])
    store.await_graphs()


def understanding(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    store: Crossfind = opener(Crossfind)
    _fill(store, data.grown(arguments.data, arguments.count).vectors)

    def search(query: str, **fields: object) -> Any:
        return store.client.call("/collections/c/search", {"query": query, **fields})

    first_ms = search(_QUERIES["Several"][0])["timings"]["search_ms"]
    rows = []
    for label, queries in _QUERIES.items():
        # This also warms the caches. The kinds are shown because a query that was not understood costs nothing.
        kinds = {reading["kind"] for query in queries for reading in search(query).get("understood") or ()}
        # Each side runs all the queries in turn, so that neither follows the same query and finds its vectors in the cache.
        pairs = [
            pair
            for _ in range(_ROUNDS)
            for pair in zip(
                [search(query, ignore=True) for query in queries], list(map(search, queries)), strict=True
            )
        ]
        timings = [[reply["timings"] for reply in replies] for replies in zip(*pairs, strict=True)]
        ignored, applied = (median(each["search_ms"] for each in side) for side in timings)
        # The query is read within `embed_ms`. The server remembers its vector, so the model is not in that time.
        before, after = (median(each["search_ms"] + each["embed_ms"] for each in side) for side in timings)
        times = [f"{each:.2f} ms" for each in (ignored, applied, applied - ignored, after - before)]
        rows.append([label, ", ".join(sorted(kinds)), *times])
    header = [
        f"{arguments.count:,} files: median `search_ms`",
        "Understood",
        "Ignored",
        "Applied",
        "Added",
        "With `embed_ms`",
    ]
    print(markdown(header, rows))
    print(f"\nThe first search, with empty caches, took {first_ms:.0f} ms.")
