"""The text of web pages. Headings become Markdown's, so that splitting can follow them."""

import re
from collections.abc import Iterator
from pathlib import Path

from app.limits import Limits
from app.media.formats.plain import PlainReader, tidied
from app.media.kinds import opened
from app.media.reader import Section
from app.media.text import read_text

_HTML_CHARSET = re.compile(rb"<meta[^>]+charset\s*=\s*[\"']?([\w-]+)", re.I)
_UNSEEN = {"head", "script", "style", "template", "noscript", "svg", "iframe"}
_BLOCKS = set(
    "address article aside blockquote dd details div dl dt figcaption figure footer form h1 h2 h3 h4 h5 h6 "  # noqa: SIM905
    "header hr main nav ol p pre section table ul".split()
)
_LINES = {"br", "li", "tr", "caption", "summary", "option"}


class HtmlReader(PlainReader):
    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield tidied(*_text_and_title(path, limits))


def _text_and_title(path: Path, limits: Limits) -> tuple[str, str | None]:
    from lxml import etree

    with opened(path) as file:
        declared = _HTML_CHARSET.search(file.read(2048))
    markup = read_text(path, limits, declared[1].decode() if declared else None)
    parser = etree.HTMLParser(target=_HtmlText(), encoding="utf-8", no_network=True, huge_tree=True)
    found: tuple[str, str | None] = etree.fromstring(markup.encode(), parser)
    return found


class _HtmlText:
    """A parser target. It builds no tree, so depth costs nothing."""

    def __init__(self) -> None:
        self._texts: list[str] = ["\n"]
        self._title: list[str] = []
        self._open = {"unseen": 0, "pre": 0, "title": 0, "svg": 0}

    def _count(self, tag: str, change: int) -> None:
        self._open["unseen"] += change * (tag in _UNSEEN)
        if tag in self._open:
            self._open[tag] += change

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._count(tag, 1)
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

    def end(self, tag: str) -> None:
        self._count(tag, -1)
        if tag in _BLOCKS:
            self._texts.append("\n\n")

    def data(self, text: str) -> None:
        if self._open["title"] and not self._open["svg"]:
            self._title.append(text)
        elif not self._open["unseen"]:
            if not self._open["pre"]:
                text = re.sub(r"\s+", " ", text)
                text = text.lstrip() if self._texts[-1][-1].isspace() else text
            self._texts += [text] if text else []

    def close(self) -> tuple[str, str | None]:
        return "".join(self._texts), " ".join("".join(self._title).split()) or None


READER = HtmlReader()
