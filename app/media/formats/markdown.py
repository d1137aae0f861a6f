"""Markdown, and its front matter."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from app.media import tags, text
from app.media.formats.plain import PlainReader
from app.media.reader import Facts, Section
from app.runtime.blobs import opened
from app.runtime.limits import Limits
from index.filters import metadata
from index.records.types import Metadata

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)\n(?:\1|\.\.\.)[ \t]*(\n|$)", re.DOTALL)
_HEAD_BYTES, _DEEPEST = 8192, 8
_DATA_URL = re.compile(r"(data:[\w.+/-]{3,80}(?:;[\w=-]{1,40}){0,2};base64,)[A-Za-z0-9+/=]{64,}")


class MarkdownReader(PlainReader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return replace(super().facts(path, media_type, limits), about=_about(path))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield Section("text", without_data(text.read_text(path, limits)), title=_about(path).get("title"))


def without_data(markdown: str) -> str:
    """Removes the base64 data of inline pictures, and keeps their descriptions."""
    return _DATA_URL.sub(r"\1…", markdown)


def _about(path: Path) -> Metadata:
    with opened(path) as file:
        head = file.read(_HEAD_BYTES)
    if not re.search(rb"---|\+\+\+", head[:64].replace(b"\0", b"")):
        return {}
    values = _front_matter(text.normalised(text.decoded(head)))

    def listed(*names: str) -> list[str]:
        found = [value for name, value in values.items() if name.lower() in names]
        flat = [each for value in found for each in (value if isinstance(value, list) else [value])]
        return [str(each) for each in flat if isinstance(each, str | int | float)]

    keywords = listed("tags", "tag", "keywords", "categories")
    return tags.cleaned(
        title=next(iter(listed("title")), None),
        author=", ".join(listed("author", "authors")),
        caption=next(iter(listed("description", "summary")), None),
        date=next(map(tags.moment, listed("date", "created")), None),
        tags=[tag.strip().removeprefix("#") for each in keywords for tag in tags.split_tags(each)],
    ) | ({"front_matter": values} if values else {})


def _front_matter(head: str) -> Metadata:
    """Parses YAML or TOML front matter. Returns {} if that fails, and the lines are still indexed as part of the text."""
    import yaml

    if found := _FRONT_MATTER.match(head):
        with suppress(Exception):
            is_toml = found[1] == "+++"
            if is_toml or _is_modest_yaml(found[2]):
                parsed: Any = tomllib.loads(found[2]) if is_toml else yaml.safe_load(found[2])
                values = msgspec.json.decode(msgspec.json.encode(parsed), type=Metadata)
                metadata.check_nesting(values, _DEEPEST)
                metadata.check_numbers(values)
                return values
    return {}


def _is_modest_yaml(source: str) -> bool:
    """Whether the YAML has no aliases and is shallow.

    An alias could expand to gigabytes, and the parser's time grows with the square of the depth.
    """
    import yaml

    depth = 0
    for event in yaml.parse(source):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > _DEEPEST:
            return False
    return True


READER = MarkdownReader()
