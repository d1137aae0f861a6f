"""SRT and WebVTT, as timed text."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from app.media import text
from app.media.formats.plain import PlainReader
from app.media.reader import Section, time_span
from app.runtime.limits import Limits
from index.errors import InvalidInput
from index.records.types import TimedText

_PASSAGE_SECONDS = 20


class SubtitleReader(PlainReader):
    bytes_per_part = 400

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        cues: list[TimedText] = []
        for cue in _cues(text.read_text(path, limits)):
            if cues and cue.end_s - cues[0].start_s > _PASSAGE_SECONDS:
                yield _passage(cues)
                cues = []
            cues.append(cue)
        if not cues:
            raise InvalidInput(
                "The file has no subtitles. Each subtitle needs a line with its start and end times, and then its words."
            )
        yield _passage(cues)


def _passage(cues: list[TimedText]) -> Section:
    span = time_span(cues[0].start_s, max(cue.end_s for cue in cues))
    return Section("text", "\n".join(cue.text for cue in cues), span, segments=tuple(cues))


def _cues(written: str) -> list[TimedText]:
    import pysubs2

    is_vtt = written.lstrip().startswith("WEBVTT")
    # Automatic captions time each word, and pysubs2 takes any line with two times in it for the start of a cue.
    written = re.sub(r"<\d[\d:]{2,12}[.,]\d{1,3}>", "", written)
    # Only the cues are kept, since pysubs2 would read comments, styles and the next cue's name as spoken words.
    if is_vtt:
        blocks = (re.search(r"(?ms)^[\d:. \t]{1,40}-->.*", block) for block in re.split(r"\n\n+", written))
        written = "\n\n".join(cue[0] for cue in blocks if cue)
    try:
        events = pysubs2.SSAFile.from_string(written, "vtt" if is_vtt else "srt", keep_unknown_html_tags=True)
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise InvalidInput(f"The subtitles are damaged: {error}.") from error
    cues, before = [], list[str]()
    for event in sorted(events, key=lambda event: event.start):
        spoken = re.sub(
            r"</?[\w:.][^<>]{0,200}>", "", re.sub(r"<v[^ <>]* ([^<>]{1,100})>", r"\1: ", event.plaintext)
        )
        lines = [line for line in map(str.strip, html.unescape(spoken).split("\n")) if line]
        # Rolling captions repeat the previous cue's last line, so that line is dropped.
        new = lines[1:] if len(lines) > 1 and lines[:1] == before[-1:] else lines
        if new and not (lines == before[-1:] and event.duration < 50):
            cues.append(TimedText(event.start / 1000, max(event.start, event.end) / 1000, " ".join(new)))
        before = lines
    return cues


READER = SubtitleReader()
