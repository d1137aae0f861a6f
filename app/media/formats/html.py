"""The text of web pages. Headings become Markdown's, so that splitting can follow them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from app.media import tags
from app.media.child import allow_memory
from app.media.formats.plain import PlainReader, spaced, tidied
from app.media.reader import Facts, Section
from app.media.text import decoded, read_text
from app.runtime.blobs import opened
from app.runtime.limits import Limits

_HEAD_BYTES = 1 << 15
_UNSEEN = {"head", "script", "style", "template", "noscript", "svg", "iframe", "rt", "rp"}
_BLOCKS = set(
    "address article aside blockquote dd details div dl dt figcaption figure footer form h1 h2 h3 h4 h5 h6 "  # noqa: SIM905
    "header hr main nav ol p pre section table ul".split()
)
_LINES = {"br", "li", "tr", "caption", "summary", "option", "legend"}
_CONTROLS = {"button", "input", "label", "select", "textarea", "output", "meter", "progress"}
_SHOWN_VALUES = {"text", "submit", "button", "reset", "email", "number", "date", "search", "tel", "url"}


class HtmlReader(PlainReader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        with opened(path) as file:
            page = _parsed(decoded(file.read(_HEAD_BYTES)))
        keywords = tags.split_tags(page.meta.get("keywords"))
        about = tags.cleaned(title=page.title, author=page.meta.get("author"), tags=keywords)
        return replace(super().facts(path, media_type, limits), about=about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        allow_memory(8 * min(path.stat().st_size, limits.json_bytes))
        page = _parsed(read_text(path, limits))
        yield tidied(page.text, page.title)


def text_of(markup: str) -> str:
    return spaced(_parsed(markup).text)


def _parsed(markup: str) -> "_HtmlText":
    from lxml import etree

    page = _HtmlText()
    parser = etree.HTMLParser(target=page, encoding="utf-8", no_network=True, huge_tree=True)
    etree.fromstring(markup.encode(errors="replace") or b" ", parser)
    return page


class _HtmlText:
    """An lxml parser target that collects a page's text. It builds no tree, so deep nesting costs nothing."""

    def __init__(self) -> None:
        self.text = ""
        self.title: str | None = None
        self.meta: dict[str, str] = {}
        self._texts: list[str] = ["\n"]
        self._title: list[str] = []
        self._open = {"unseen": 0, "pre": 0, "title": 0, "svg": 0}

    def _count(self, tag: str, change: int) -> None:
        self._open["unseen"] += change * (tag in _UNSEEN)
        if tag in self._open:
            self._open[tag] += change

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._count(tag, 1)
        if tag == "meta":
            self.meta[attributes.get("name", "").lower()] = attributes.get("content", "")
        if self._open["unseen"]:
            return
        if tag in _BLOCKS:
            self._texts.append("\n\n" + ("#" * int(tag[1]) + " " if re.fullmatch("h[1-6]", tag) else ""))
        elif tag in _LINES:
            self._texts.append("\n")
        elif tag in ("td", "th") and not self._texts[-1].endswith("\n"):
            self._texts.append(" | ")
        elif tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")
        elif tag in _CONTROLS:
            is_shown = tag == "input" and attributes.get("type", "text").lower() in _SHOWN_VALUES
            self.data(f" {attributes.get('value', '') if is_shown else ''} ")

    def end(self, tag: str) -> None:
        self._count(tag, -1)
        if tag in _BLOCKS:
            self._texts.append("\n\n")
        elif tag in _CONTROLS or tag in _LINES:
            self.data(" ")

    def data(self, text: str) -> None:
        if self._open["title"] and not self._open["svg"]:
            self._title.append(text)
        elif not self._open["unseen"]:
            if not self._open["pre"]:
                text = re.sub(r"\s+", " ", text)
                text = text.lstrip() if self._texts[-1][-1].isspace() else text
            self._texts += [text] if text else []

    def close(self) -> None:
        self.text, self.title = "".join(self._texts), " ".join("".join(self._title).split()) or None


READER = HtmlReader()
