"""Takes times, and prints results as Markdown."""

import time
from collections.abc import Callable, Sequence


def timed(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is labels; the others are numbers, set to the right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        numbers = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
        return f"| {' | '.join([cells[0].ljust(widths[0]), *numbers])} |"

    return "\n".join(map(line, [header, rule, *rows]))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.2f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
