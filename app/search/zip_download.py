"""Packs stored files into a ZIP while it is being sent. These calls block."""

import io
import mimetypes
import re
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import partial
from pathlib import PurePosixPath

import msgspec
import numpy as np

from app.search import media
from app.service import Service
from index.errors import CrossfindError
from index.facts.moments import parsed
from index.records.snapshot import read_items
from index.records.types import Item, is_default_id
from index.storage.database import LISTED, listed
from index.vectors import Ints

LEFT_OUT = "Not included.txt"
_BLOCK = 1 << 20
_ITEMS_AT_ONCE = 200
_LONGEST_STEM_BYTES = 200
_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*\\]')
_FILE_OF_ROW = "CASE WHEN source AND json_type(metadata, '$._file.row') IS NOT NULL THEN source ELSE -key END"


class _Sink(io.RawIOBase):
    """Collects what ZipFile writes. It cannot seek, so ZipFile puts each member's size after the member."""

    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, block: object) -> int:
        assert isinstance(block, bytes)
        self._held += block
        return len(block)

    def taken(self, least: int = _BLOCK) -> Iterator[bytes]:
        if len(self._held) >= least:
            block, self._held = bytes(self._held), bytearray()
            yield block


def zip_blocks(service: Service, chosen: Mapping[str, Ints]) -> Generator[bytes, None, None]:
    """`chosen` has the keys of the items, by collection. A file that cannot be had is named in a note inside the ZIP."""
    sink, names, left_out = _Sink(), _Names(), list[str]()
    with zipfile.ZipFile(sink, "w") as archive:
        for collection, keys in chosen.items():
            for item, path, blocks in _members(service, collection, keys):
                try:
                    first = next(blocks, b"")
                except CrossfindError as error:
                    left_out.append(f"{path}: {error.message}\n")
                    continue
                info = zipfile.ZipInfo(names.unused(path), _time_of(item))
                info.external_attr = 0o644 << 16
                info.file_size = max(
                    (medium.size for medium in item.origin.media), default=0
                )  # Decides on ZIP64.
                with archive.open(info, "w") as member:
                    member.write(first)
                    for block in blocks:
                        member.write(block)
                        yield from sink.taken()
                yield from sink.taken()
        if left_out:
            archive.writestr(names.unused(LEFT_OUT), "".join(left_out))
    yield from sink.taken(least=0)


def _members(service: Service, collection: str, keys: Ints) -> Iterator[tuple[Item, str, Iterator[bytes]]]:
    files: dict[object, list[int]] = defaultdict(list)
    sql = f"SELECT key, {_FILE_OF_ROW}, json_extract(origin, '$.inside') FROM items WHERE key IN {LISTED} ORDER BY key"
    with service.store.database.read() as db:
        for key, *file in db.execute(sql, (listed(keys),)):
            files[tuple(file)].append(key)
    read = partial(_items, service, collection)
    by_first = {own[0]: own for own in files.values()}
    for key, item in read(list(by_first)):
        path = _path_of(item)
        if item.source and item.row_number is not None:
            # A table is stored as rows, not as its bytes. JSON keeps a spreadsheet from running a cell as a formula.
            yield item, f"{path}.jsonl", (_row(row) for _, row in read(by_first[key]))
        elif not item.origin.media and not item.origin.name_only:
            is_text = PurePosixPath(path).suffix.lower() in (".txt", ".md")
            yield item, path if is_text else f"{path}.txt", iter([(item.text or "").encode()])
        else:
            for number, medium in enumerate(item.origin.media or [None]):
                is_named = item.about.get("name") and not number
                suffix = "" if is_named or not medium else mimetypes.guess_extension(medium.type) or ""
                yield item, path.removesuffix(suffix) + suffix, _original(service, item, number)


def _items(service: Service, collection: str, keys: list[int]) -> Iterator[tuple[int, Item]]:
    """Reads a few items at a time, so that a slow download holds no snapshot open. Skips those that have gone since."""
    for start in range(0, len(keys), _ITEMS_AT_ONCE):
        with service.view(collection) as view:
            reached = view.reached(np.array(keys[start : start + _ITEMS_AT_ONCE], np.int64))
            items = read_items(view.db, reached.tolist())
        yield from sorted(items.items())


def _row(row: Item) -> bytes:
    columns = {name: value for name, value in row.metadata.items() if name != "_file"}
    about = {"title": row.title, "sheet": row.about.get("sheet")}
    return msgspec.json.encode({"text": row.text} | {k: v for k, v in about.items() if v} | columns) + b"\n"


def _original(service: Service, item: Item, number: int) -> Iterator[bytes]:
    if not (item.origin.media and item.origin.is_served):
        raise CrossfindError("The server does not keep this file's bytes.")
    path, size = media.original(service, item.origin.media[number].sha256)
    yield from media.file_blocks(path, 0, size)


def _path_of(item: Item) -> str:
    """Returns the file's name inside its nearest folder. No step of the path can lead out of the unpacked folder."""
    about = item.about
    name = (
        about.get("member")
        or about.get("name")
        or item.title
        or (not is_default_id(item.id) and item.id)
        or "Untitled"
    )
    steps = (
        PurePosixPath(str(about.get("folder") or "")).name,
        about.get("archive") or "",
        *str(name).split("/"),
    )
    return "/".join(_safe(steps)) or "Untitled"


def _safe(steps: Iterable[object]) -> Iterator[str]:
    for step in steps:
        if (name := _UNSAFE.sub("_", str(step)).replace("/", "_")).strip(". "):
            path = PurePosixPath(name)
            yield path.stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore") + path.suffix[:12]


def _time_of(item: Item) -> tuple[int, int, int, int, int, int]:
    moment = parsed(item.about.get("modified_at"))
    when = (
        moment.time.timetuple()
        if moment and moment.time and 1980 <= moment.time.year < 2100
        else time.localtime()
    )
    return when[:6]


class _Names:
    """Numbers the paths that repeat, in any case, because unpacking would otherwise overwrite one file with another."""

    def __init__(self) -> None:
        self._uses = Counter[str]()

    def unused(self, path: str) -> str:
        self._uses[path.casefold()] += 1
        if (uses := self._uses[path.casefold()]) == 1:
            return path
        own = PurePosixPath(path)
        return self.unused(str(own.with_stem(f"{own.stem} ({uses})")))
