"""Estimates the time and the disk that indexing some files would take, by reading a sample of them as a watcher would.

Nothing is embedded, and nothing is kept.
"""

import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path

import msgspec

from app.benchmark.rates import Rates
from app.ingest.items import Submitted, items_of
from app.ingest.read import ItemReader
from app.media import formats, secret_files
from app.models.embedder.interface import Embedder
from app.models.inference import content
from app.models.inference.model import space_of
from app.runtime.limits import Limits
from app.runtime.staging import StagedFile, Staging
from index.errors import InvalidInput
from index.records import annotations, inputs
from index.records.types import Item, Part, Settings, Stage

_SAMPLING_SECONDS, _DRAWS_OF_A_SUFFIX = 15, 40
_SECONDS_FOR_ONE_FILE = 2  # After this, the rest of a table or an archive is taken to be like its start.
_IN_PLACE = "in place"  # Stands for the hash of the sampled file, which is not worth computing.
# What OCR and speech recognition find is embedded too. These are typical amounts of text.
_TOKENS_A_SCAN, _TOKENS_A_SPOKEN_SECOND = 400, 3.5
# A photo with some words costs OCR about a quarter of a page, and about a fifth of all photos have some.
_PAGES_A_PHOTO = 0.05
# Rows and indexes beside the vector. Text is stored in its item and in its parts, and is indexed.
_BYTES_AN_ITEM, _BYTES_A_PART, _BYTES_A_CHARACTER = 1500, 2300, 2.6

# Amounts of work: the units of `Rates`, and "reading" in seconds, "items", "parts" and "characters".
Work = Counter[str]


@dataclass
class Estimate:
    files: int = 0
    file_bytes: int = 0
    sampled: int = 0
    seconds: dict[str, float] = field(default_factory=dict)  # By stage. A stage with no rate is left out.
    disk_bytes: int = 0


@dataclass
class _Suffix:
    """The files that share a suffix. A large file is likelier to be sampled, as it usually holds more of the work."""

    sizes: dict[str, int] = field(default_factory=dict)
    sampled: list[tuple[float, Work]] = field(default_factory=list)  # Each with its chance of being drawn.

    def draws(self) -> Iterator[tuple["_Suffix", str, float]]:
        count, total = len(self.sizes), sum(self.sizes.values())
        if count <= _DRAWS_OF_A_SUFFIX:
            paths = random.Random(0).sample(list(self.sizes), count)
            yield from ((self, path, 1 / count) for path in paths)
            return
        chances = {
            path: (1 / count + (size / total if total else 1 / count)) / 2
            for path, size in self.sizes.items()
        }
        paths = random.Random(0).choices(list(chances), list(chances.values()), k=_DRAWS_OF_A_SUFFIX)
        yield from ((self, path, chances[path]) for path in paths)

    def total(self) -> Work:
        """Scales each sampled file up by its chance, which makes the mean an unbiased estimate of the whole."""
        return sum((_scaled(work, 1 / chance / len(self.sampled)) for chance, work in self.sampled), Work())


def _scaled(work: Work, factor: float) -> Work:
    return Work({unit: amount * factor for unit, amount in work.items()})


class _Sampler:
    def __init__(self, embedder: Embedder, scratch: Path) -> None:
        self._embedder, self._scratch = embedder, scratch
        self._settings, self._limits = Settings(), Limits()

    def work_of(self, path: Path, size: int) -> Work:
        """A file that cannot be read costs only its name."""
        work, share, started = Work(), 1.0, time.monotonic()
        with Staging(self._scratch, self._limits) as staging, suppress(InvalidInput, OSError):
            submitted = Submitted(
                "sample",
                file=StagedFile(path, _IN_PLACE, size),
                filename=path.name.encode(errors="replace").decode(),
                withheld=secret_files.secret_in(path, path.name),
            )
            reader = ItemReader(
                self._embedder,
                space_of(self._embedder.info),
                self._settings,
                self._limits,
                lambda sha256: path if sha256 == _IN_PLACE else staging.locate(sha256),
                threading.Event(),
                self._embedder.info.text_only,
            )
            members: dict[str, int] = {}
            for item in items_of(submitted, staging, self._limits, keeps_members=False):
                with suppress(InvalidInput):
                    work += Work(items=1) if item.origin.name_only else self._of_item(reader, item)
                if item.origin.inside:
                    members.setdefault(item.origin.inside[0], sum(each.size for each in item.origin.media))
                if time.monotonic() > started + _SECONDS_FOR_ONE_FILE and (
                    done := self._share_read(path, size, item, work, sum(members.values()))
                ):
                    share = min(1, done)
                    break
        work["reading"] += time.monotonic() - started  # type: ignore[assignment]
        return _scaled(work, 1 / share) | Work(items=1)

    def _share_read(self, path: Path, size: int, item: Item, work: Work, member_bytes: int) -> float:
        """Returns how much of a table or an archive has been read, up to `item`. It is 0 if that cannot be told."""
        if not item.origin.inside:
            return work["items"] / item.about["rows"] if "rows" in item.about else 0
        media_type = formats.supported_type(path, path.name)
        if formats.family(media_type) != "archive":
            return 0
        return member_bytes / (sum(formats.member_sizes(path, media_type, self._limits)) or size)

    def _of_item(self, reader: ItemReader, unread: Item) -> Work:
        item = reader.read(unread)
        parts, amounts = item.parts or [], defaultdict[str, float](float)
        for part in parts:
            if part.modality == "text":
                prompt = self._embedder.info.document_prompt(item.title)
                amounts["text_token"] += len(self._embedder.preparer.token_starts(prompt + (part.text or "")))
                amounts["characters"] += len(part.text or "")
            elif part.modality == "audio":
                amounts["sound_second"] += self._seconds_of(item, part)
            else:
                amounts["page_picture" if self._is_page(item, part) else "photo"] += 1
        for part in annotations.lacking(item, self._settings, Stage.OCR):
            amounts["ocr_page"] += 1 if self._is_page(item, part) else _PAGES_A_PHOTO
            amounts["ocr_photo"] += not self._is_page(item, part)
        for last in annotations.lacking(item, self._settings, Stage.SPEECH)[-1:]:
            # The windows overlap for embedding, but each second is transcribed once.
            amounts["speech_second"] = last.span["end_s"] if last.span else self._seconds_of(item, last)
        found = _TOKENS_A_SCAN * amounts["ocr_page"] + _TOKENS_A_SPOKEN_SECOND * amounts["speech_second"]
        amounts["text_token"] += found
        amounts["characters"] += found * inputs.CHARACTERS_PER_TOKEN + len(msgspec.json.encode(item.metadata))
        amounts["parts"] = len(parts) + found / inputs.USUAL_TOKENS["text"]
        if pictures := [part for part in parts if part.modality in ("image", "video")]:
            # The caller counts the time that one picture takes here.
            amounts["reading"] = self._decoding_seconds(reader, item, pictures[0]) * (len(pictures) - 1)
        return Work(amounts) + Work(items=1)

    def _is_page(self, item: Item, part: Part) -> bool:
        return inputs.image_budget(self._settings, item, part) == inputs.PAGE_TOKENS

    def _seconds_of(self, item: Item, part: Part) -> float:
        return inputs.expected_tokens(self._settings, item, part) / inputs.SOUND_TOKENS_PER_SECOND

    def _decoding_seconds(self, reader: ItemReader, item: Item, part: Part) -> float:
        medium, started = item.origin.media[part.medium or 0], time.monotonic()
        budget = self._embedder.info.nearest_image_budget(inputs.image_budget(self._settings, item, part))
        with closing(formats.decoder(reader.locate(medium.sha256), medium.type, self._limits)) as decoder:
            decoder.from_picture(part.span, content.fit_for(self._embedder, budget) or attrgetter("size"))
        return time.monotonic() - started


def _by_suffix(paths: Iterable[str]) -> list[_Suffix]:
    """Returns the groups with the most bytes first."""
    groups: dict[str, _Suffix] = defaultdict(_Suffix)
    for path in map(Path, paths):
        with suppress(OSError):
            size = path.stat().st_size
            suffix = path.suffix.lower() if path.suffix.lower() in formats.PROMISING_SUFFIXES else ""
            groups[suffix].sizes[str(path)] = size
    return sorted(groups.values(), key=lambda group: -sum(group.sizes.values()))


def _seconds_by_stage(work: Work, rates: Rates) -> dict[str, float]:
    stages = {
        "text": ["text_token"],
        "pictures": ["photo", "page_picture"],
        "sound": ["sound_second"],
        "ocr": ["ocr_photo", "ocr_page"],
        "speech": ["speech_second"],
    }
    return {"reading": work["reading"]} | {
        stage: sum(work[unit] * getattr(rates, unit) for unit in units)
        for stage, units in stages.items()
        if getattr(rates, units[0]) is not None
    }


def estimate(paths: Iterable[str], embedder: Embedder, rates: Rates, scratch: Path) -> Estimate:
    """`scratch` is a folder for the members of archives, which are deleted as soon as they are read."""
    groups, sampler = _by_suffix(paths), _Sampler(embedder, scratch)
    known: dict[str, Work] = {}
    deadline = time.monotonic() + _SAMPLING_SECONDS
    # The suffixes take turns, and each is sampled at least once.
    for turn in zip_longest(*(group.draws() for group in groups)):
        for group, path, chance in filter(None, turn):
            if path not in known:
                known[path] = sampler.work_of(Path(path), group.sizes[path])
            group.sampled.append((chance, known[path]))
        if time.monotonic() > deadline:
            break
    work = sum((group.total() for group in groups), Work())
    disk = (
        work["items"] * _BYTES_AN_ITEM
        + work["parts"] * (4 * embedder.info.width + _BYTES_A_PART)
        + work["characters"] * _BYTES_A_CHARACTER
    )
    sizes = [size for group in groups for size in group.sizes.values()]
    return Estimate(len(sizes), sum(sizes), len(known), _seconds_by_stage(work, rates), round(disk))
