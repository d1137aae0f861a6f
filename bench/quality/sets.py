"""Reads the retrieval sets: their items, and their queries with the right answers."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.quality import receipts

Gains = dict[str, int]  # By the item's id, or by `id#page`. Empty if nothing answers the query.
_XQUAD_STEP = 4  # Every fourth question is enough.
_LOCOMO_CHATS, _LOCOMO_STEP = (26, 30, 42, 49), 2
_LOCOMO_FALSE_PREMISE = 5  # The category of questions that ask about the wrong person.
MANUALS = {
    "manuals-fit": ("R-FAQ.pdf", "maint-guide.pdf", "libtasn1.pdf"),
    "manuals": ("R-data.pdf", "debian-faq.pdf", "project-history.pdf"),
}


class Set(NamedTuple):
    items: list[dict[str, Any]]
    queries: list[tuple[str, Gains]]


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _judged(queries: dict[str, str], judgements: list[list[str]], prefix: str) -> list[tuple[str, Gains]]:
    gains: dict[str, Gains] = defaultdict(dict)
    for query, document, score in judgements:
        gains[query][prefix + document] = int(score)
    return [(text, gains[number]) for number, text in queries.items() if any(gains[number].values())]


def cranfield(data: Path) -> Set:
    folder = data / "cranfield"
    rows = _lines(folder / "corpus.jsonl")
    items = [{"id": f"cran{row['_id']}", "title": row["title"], "text": row["text"]} for row in rows]
    queries = {row["_id"]: row["text"] for row in _lines(folder / "queries.jsonl")}
    judgements = [line.split("\t") for line in (folder / "qrels.tsv").read_text().splitlines()[1:]]
    return Set(items, _judged(queries, judgements, "cran"))


def medline(data: Path) -> Set:
    def records(name: str) -> dict[str, str]:
        found = re.split(r"(?m)^\.I (\d+)\s+\.W", (data / "med" / name).read_text())
        return {number: " ".join(text.split()) for number, text in zip(found[1::2], found[2::2], strict=True)}

    rows = map(str.split, (data / "med" / "MED.REL").read_text().splitlines())
    items = [{"id": f"med{number}", "text": text} for number, text in records("MED.ALL").items()]
    return Set(items, _judged(records("MED.QRY"), [[row[0], *row[-2:]] for row in rows if row], "med"))


def xquad(language: str, data: Path) -> Set:
    articles = json.loads((data / "xquad" / f"xquad.{language}.json").read_bytes())["data"]
    paragraphs = {
        f"{language}{a}.{p}": each
        for a, article in enumerate(articles)
        for p, each in enumerate(article["paragraphs"])
    }
    queries = [(asked["question"], {name: 1}) for name, each in paragraphs.items() for asked in each["qas"]]
    return Set(
        [{"id": name, "text": each["context"]} for name, each in paragraphs.items()], queries[::_XQUAD_STEP]
    )


def captions(data: Path) -> Set:
    """One caption looks for the others of its photo. They are paraphrases, so keywords are weak."""
    rows = _lines(data / "photos" / "captions.jsonl")
    others = [{f"{row['file']}#{n}": text for n, text in enumerate(row["captions"][1:])} for row in rows]
    queries = [(row["captions"][0], dict.fromkeys(texts, 1)) for row, texts in zip(rows, others, strict=True)]
    return Set([{"id": name, "text": text} for texts in others for name, text in texts.items()], queries)


def _media(folder: Path, rows: list[dict[str, Any]], field: str) -> list[dict[str, Any]]:
    return [{"id": row["file"], field: (folder / row["file"]).read_bytes()} for row in rows]


def photos(folder: str, data: Path) -> Set:
    rows = _lines(data / folder / "captions.jsonl")
    queries = [(caption, {row["file"]: 1}) for row in rows for caption in row["captions"]]
    return Set(_media(data / folder, rows, "image"), queries)


def speech(data: Path) -> Set:
    rows = _lines(data / "speech" / "transcripts.jsonl")
    return Set(_media(data / "speech", rows, "audio"), [(row["text"], {row["file"]: 1}) for row in rows])


def household(_: Path) -> Set:
    """Notes and short queries that were written for this, and are model-labelled."""
    rows = _lines(Path(__file__).with_name("household.jsonl"))
    items = [{"id": f"home{n}", "text": row["text"]} for n, row in enumerate(rows)]
    return Set(items, [(query, {f"home{n}": 1}) for n, row in enumerate(rows) for query in row["queries"]])


def _file(name: str, content: bytes) -> dict[str, Any]:
    return {"id": name, "filename": name, "file": content}


def shop_receipts(data: Path) -> Set:
    found = receipts.read(data)
    queries = [
        (text, {each.name: 1 for each in fitting}) for text, fitting in receipts.queries(found).items()
    ]
    return Set([_file(each.name, each.text.encode()) for each in found], queries)


def chats(data: Path) -> Set:
    """LoCoMo (Maharana and others, snap-research/locomo). A question looks for the days that answer it."""
    items, queries = [], []
    for number in _LOCOMO_CHATS:
        chat = json.loads((data / "locomo" / f"{number}.json").read_bytes())
        days = [key.removeprefix("session_") for key in chat if re.fullmatch(r"session_\d+", key)]
        names = {day: f"{chat['speaker_a']} and {chat['speaker_b']} ({day}).txt" for day in days}
        for day, name in names.items():
            text = _chat_export(chat[f"session_{day}_date_time"], chat[f"session_{day}"])
            items.append(_file(name, text.encode()))
        for asked in chat["qa"]:
            evidence = re.findall(r"D(\d+):", " ".join(asked["evidence"]))
            if evidence and asked["category"] != _LOCOMO_FALSE_PREMISE:
                queries.append((asked["question"], {names[day]: 1 for day in evidence}))
    return Set(items, queries[::_LOCOMO_STEP])


def _chat_export(started: str, messages: list[dict[str, Any]]) -> str:
    """The day is a heading, as in Telegram's export. A shared photo is shown by its caption."""
    moment = datetime.strptime(started, "%I:%M %p on %d %B, %Y")
    lines = [f"{moment.day} {moment:%B %Y, %H:%M}", ""]
    for message in messages:
        photo = f" [{message['blip_caption']}]" if "blip_caption" in message else ""
        lines.append(f"{message['speaker']}: {message['text']}{photo}")
    return "\n".join(lines)


def manuals(name: str, data: Path) -> Set:
    """Whole PDFs by the R Core Team, the Debian project and GNU. The questions are model-labelled.

    Pages count from the cover. They are those of Debian 12's r-doc-pdf 4.2.2, maint-guide 1.2.53,
    libtasn1-doc 4.19.0, debian-faq 11.1 and debian-history 2.28.
    """
    rows = _lines(Path(__file__).with_name("manuals.jsonl"))
    queries = [
        (row["query"], {f"{row['file']}#{page}": 1 for page in row["pages"]})
        for row in rows
        if row["file"] in MANUALS[name]
    ]
    items = [_file(file, (data / "manuals" / file).read_bytes()) for file in MANUALS[name]]
    return Set(items, queries)


def glosses(data: Path) -> Set:
    """Short texts on everything, as bare vectors, to crowd the others."""
    vectors = np.load(data / "vectors" / "documents.npy").astype("<f4")
    return Set([{"id": f"gloss{n}", "vector": vector.tobytes()} for n, vector in enumerate(vectors)], [])


SETS: dict[str, Callable[[Path], Set]] = {
    "cranfield": cranfield,
    "medline": medline,
    **{f"xquad-{language}": partial(xquad, language) for language in ("en", "de", "ru", "zh")},
    "captions": captions,
    "household": household,
    **{folder: partial(photos, folder) for folder in ("photos", "other-photos")},
    "speech": speech,
    "receipts": shop_receipts,
    "chats": chats,
    **{name: partial(manuals, name) for name in MANUALS},
}
