"""Real shop receipts, and queries made from their labels.

They are from the ICDAR 2019 SROIE competition (Huang and others), as corrected in zzzDavid/ICDAR-2019-SROIE.
"""

import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

LATEST = "latest receipt from "
_STEP = 2  # Every second receipt is enough.
_QUERIES_OF_A_KIND = 48
_BOX_CORNERS = 8  # The numbers before each line's text.
_LEGAL_FORM = re.compile(r"\(|\b(?:SDN|BHD|S/B|CO|PLT)\b")
# The receipts are Malaysian, so a label has its day first wherever that can be.
_LABEL_DATES = (
    "%d %m %Y",
    "%d %m %y",
    "%d %b %Y",
    "%d %b %y",
    "%Y %m %d",
    "%m %d %Y",
    "%b %d %Y",
    "%d%m%Y",
    "%Y%m%d",
)
_YEARS = range(2010, 2020)
_BY_MONTH = ("{shop} {day:%B %Y}", "{shop} receipt {day:%b %Y}", "{shop} {day:%m/%Y}")
_BY_DAY = (
    "{shop} {day.day} {day:%B %Y}",
    "receipt from {shop} on {day:%B} {day.day}, {day.year}",
    "{shop} {day:%d/%m/%Y}",
)
_BY_AMOUNT = ("RM{total}", "receipt for {total}", "{shop} {total}")


class Receipt(NamedTuple):
    name: str
    text: str
    shop: str
    day: date
    total: str


def read(data: Path) -> list[Receipt]:
    receipts = []
    for path in sorted((data / "sroie" / "key").glob("*.json"))[::_STEP]:
        labels = json.loads(path.read_bytes())
        boxes = (data / "sroie" / "box" / f"{path.stem}.csv").read_text(encoding="utf-8").splitlines()
        text = "\n".join(box.split(",", _BOX_CORNERS)[-1] for box in boxes if box)
        total = re.sub(r"[^\d.]", "", labels["total"])
        receipts.append(
            Receipt(f"doc{path.stem}.txt", text, _shop(labels["company"]), _day(labels["date"]), total)
        )
    return receipts


def _shop(company: str) -> str:
    """Up to three words, without the legal form."""
    name = re.sub(r"\b(\w)\. (?=\w\.)", r"\1.", _LEGAL_FORM.split(company)[0])
    return " ".join(name.split()[:3]).strip(" &-:").lower()


def _day(label: str) -> date:
    spaced = re.sub(r"\W+", " ", label).strip()
    for form in _LABEL_DATES:
        with suppress(ValueError):
            day = datetime.strptime(spaced, form).date()
            if day.year in _YEARS:
                return day
    raise ValueError(f"The label {label!r} is not a date in a known form.")


def queries(receipts: list[Receipt]) -> dict[str, list[Receipt]]:
    """Each query with every receipt that fits it."""
    return dict(_drawn(receipts))


def _drawn(receipts: list[Receipt]) -> Iterator[tuple[str, list[Receipt]]]:
    def letters(shop: str) -> str:
        return re.sub(r"\W", "", shop)

    def of_shop(receipt: Receipt) -> list[Receipt]:
        return [other for other in receipts if letters(other.shop).startswith(letters(receipt.shop))]

    def sample(forms: tuple[str, ...], among: list[Receipt]) -> Iterator[tuple[str, Receipt]]:
        for n, receipt in enumerate(chance.sample(among, _QUERIES_OF_A_KIND)):
            yield forms[n % len(forms)].format(**receipt._asdict()), receipt

    chance = random.Random(0)
    # A date decides nothing for a shop whose receipts are all of one day.
    regular = [receipt for receipt in receipts if len({other.day for other in of_shop(receipt)}) > 1]
    for query, receipt in sample(_BY_MONTH, regular):
        month = receipt.day.replace(day=1)
        yield query, [other for other in of_shop(receipt) if other.day.replace(day=1) == month]
    for query, receipt in sample(_BY_DAY, regular):
        yield query, [other for other in of_shop(receipt) if other.day == receipt.day]
    for receipt in {letters(receipt.shop): receipt for receipt in regular}.values():
        last = max(other.day for other in of_shop(receipt))
        yield LATEST + receipt.shop, [other for other in of_shop(receipt) if other.day == last]
    for query, receipt in sample(_BY_AMOUNT, [receipt for receipt in receipts if receipt.total]):
        among = of_shop(receipt) if query.startswith(receipt.shop) else receipts
        yield query, [other for other in among if other.total == receipt.total]
