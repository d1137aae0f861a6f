"""Describes a span from the API in words, such as "page 3"."""

from typing import Any


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def described(span: dict[str, Any] | None, *, characters: bool = True) -> str:
    span = span or {}
    if "sheet" in span:
        return f"sheet {span['sheet']}, row {span['row']:,}"
    for unit in ("slide", "chapter", "cell"):
        if unit in span:
            return f"{unit} {span[unit]}"
    if "message" in span:
        inner = described(
            {name: value for name, value in span.items() if name != "message"}, characters=characters
        )
        return ", ".join(filter(None, (f"message {span['message']:,}", inner)))
    if "page" in span:
        return f"page {span['page']}"
    if "picture" in span:
        return f"picture {span['picture']}"
    if "start_s" in span:
        return f"{_clock(span['start_s'])} to {_clock(span['end_s'])}"
    if "start_line" in span:
        first, last = span["start_line"], span["end_line"]
        return f"line {first:,}" if first == last else f"lines {first:,} to {last:,}"
    return f"characters {span['start']:,} to {span['end']:,}" if span and characters else ""
