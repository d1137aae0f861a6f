"""What `crossfind add` prints: its progress, and its report."""

from dataclasses import dataclass, field
from typing import Any

from app.cli.remote import printable


@dataclass
class Report:
    """The outcome of `crossfind add`. Its counts are of files, not of items."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    hidden: int = 0
    pending: int = 0  # These files are also counted as added, updated or unchanged.
    failed: list[dict[str, str]] = field(default_factory=list)
    withheld: list[dict[str, str]] = field(default_factory=list)  # Files and members that are secrets.
    not_removed: list[str] = field(default_factory=list)  # Why --sync removed nothing.
    paused: str | None = None

    def fail(self, file_id: str, message: str) -> None:
        self.failed.append({"path": file_id, "message": message})

    def lines(self) -> list[str]:
        counts = f"{self.added} added, {self.updated} updated, {self.unchanged} unchanged"
        counts += f", {self.removed} removed" * bool(self.removed)
        counts += f", {len(self.withheld)} withheld as secret" * bool(self.withheld)
        counts += f", {self.hidden} hidden or ignored left out" * bool(self.hidden)
        counts += f"; {self.pending} still pending, which `crossfind status` follows" * bool(self.pending)
        listed = [("Withheld", each) for each in self.withheld] + [("Failed", each) for each in self.failed]
        return [printable(f"{word}: {f['path']}: {f['message']}") for word, f in listed] + [f"{counts}."]


def bar(title: str, total: int, ending: str) -> Any:
    """Returns a progress bar, which is shown only on a terminal."""
    from tqdm import tqdm

    layout = title + " {percentage:3.0f}% |{bar}| " + ending
    # Files differ too much for the latest rate to predict anything, so smoothing=0 estimates the time left from the mean rate.
    return tqdm(
        total=total,
        bar_format=layout,
        smoothing=0,
        miniters=0,
        leave=False,
        delay=0.5,
        disable=None,
    )


def files_bar(title: str, total: int) -> Any:
    return bar(title, total, "{n:.0f} of {total} files, {remaining} left")
