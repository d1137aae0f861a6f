"""The measures of what is known about files: their dates, and searches of a household's archive."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from bench.quality import receipts
from bench.quality.sets import shop_receipts
from bench.quality.trials import STRONG, Item, Options, await_work, fill, has_field
from bench.server import Client
from bench.table import markdown

_DATE_OUTCOMES = ("The labelled day", "Another date", "Not from the text")


def dates(client: Client, options: Options) -> str:
    """The receipts' names and metadata have no date, so `_file.date` can be right only from their text."""
    labelled = {receipt.name: receipt.day.isoformat() for receipt in receipts.read(options.data)}
    fill(client, "receipts", shop_receipts(options.data).items)
    items = client.call("/collections/receipts/get", {"ids": list(labelled), "include_text": False})["items"]
    right, wrong, missing = _DATE_OUTCOMES
    outcomes = Counter[str]()
    for item in items:
        facts = item["metadata"]["_file"]
        if facts.get("date_source") != "text":
            outcomes[missing] += 1
        else:
            outcomes[right if facts["date"].startswith(labelled[item["id"]]) else wrong] += 1
    shares = [f"{outcomes[outcome] / len(labelled):.1%}" for outcome in _DATE_OUTCOMES]
    return markdown(["`_file.date`", *_DATE_OUTCOMES], [[f"{len(labelled)} receipts", *shares]])


def archive(client: Client, options: Options) -> str:
    """A row or an attachment counts for its file. A sidecar does not count for its photo."""
    name, files = options.archive.name, options.archive / "files"
    _add_folder(client, name, files, options.checkout)
    request: Item = {"mode": "auto", "min_relevance": 0}
    # People type these queries into the page, which asks for operators. Older checkouts always apply them.
    if has_field(client, "operators"):
        request["operators"] = True
    by_need: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    unanswerable, misses = [], []
    for row in map(json.loads, (options.archive / "queries.jsonl").read_bytes().splitlines()):
        hits = client.call(f"/collections/{name}/search", {"query": row["query"], **request})["results"]
        if row["answer"]:
            answers = {str(files / answer) for answer in row["answer"]}
            is_first = bool(hits) and hits[0]["metadata"]["_file"]["path"] in answers
            is_right = is_first and hits[0]["relevance"] >= STRONG
            by_need[row["needs"]].append((is_first, is_right))
        else:
            is_right = all(hit["relevance"] < STRONG for hit in hits)
            unanswerable.append(is_right)
        if not is_right:
            first = (
                [hits[0]["id"].removeprefix(f"{files}/"), f"{hits[0]['relevance']:.2f}"] if hits else ["", ""]
            )
            misses.append([row["query"], row["needs"], *first])
    by_need["All"] = [outcome for outcomes in by_need.values() for outcome in outcomes]
    rows = [
        [need, str(len(outcomes)), *(str(sum(column)) for column in zip(*outcomes, strict=True))]
        for need, outcomes in by_need.items()
    ]
    return "\n\n".join(
        [
            markdown(["Needs", "Queries", "Right file first", "First and strong"], rows),
            f"{sum(unanswerable)} of the {len(unanswerable)} queries with no answer have no strong hit.",
            markdown(["Missed", "Needs", "First hit", "Its relevance"], misses),
        ]
    )


def _add_folder(client: Client, name: str, files: Path, checkout: Path | None) -> None:
    """As a user would, with OCR and transcripts."""
    command = [sys.executable, "-m", "app", "add", name, str(files), "--no-wait", "--url", client.url]
    # A real archive has empty and damaged files. The command lists them and exits with 1, but stores the rest.
    subprocess.run(command, cwd=checkout, stdout=sys.stderr, check=False)
    client.connect()
    await_work(client, name)
