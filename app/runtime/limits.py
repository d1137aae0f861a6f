"""What the server refuses. Each limit is also a flag: `json_bytes` is `--max-json-bytes`."""

from dataclasses import dataclass, field
from typing import Any


def _limit(default: int, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Limits:
    json_bytes: int = _limit(
        128 << 20,
        "The largest JSON request body, and the most text in one file. Give bytes, or a size such as 128M.",
    )
    file_bytes: int = _limit(2 << 30, "The largest uploaded file, and the largest item in an import.")
    inputs: int = _limit(2048, "The most inputs in one embeddings request.")
    items: int = _limit(10_000, "The most items or files in one request to add.")
    tokens: int = _limit(8192, "The most tokens in the input for one vector.")
    image_pixels: int = _limit(250_000_000, "The most pixels in one image.")
    media_seconds: int = _limit(6 * 3600, "The longest recording or video, in seconds.")
    pdf_pages: int = _limit(5000, "The most pages in one PDF.")
    table_rows: int = _limit(1_000_000, "The most rows in one table.")
    archive_bytes: int = _limit(16 << 30, "The largest total size that one archive or mailbox may unpack to.")
    archive_ratio: int = _limit(
        100,
        "How many times its own size an archive may unpack to. This applies once it has unpacked to over 64 MiB.",
    )
    archive_members: int = _limit(
        200_000, "The most files, messages and attachments in one archive or mailbox."
    )
    archive_depth: int = _limit(
        5, "How deeply archives, mailboxes and messages may be nested inside each other."
    )
    metadata_bytes: int = _limit(64 << 10, "The largest size of one item's metadata, as JSON.")
    nesting: int = _limit(32, "How deeply metadata or a filter may be nested.")
    results: int = _limit(1000, "The most results that one request may ask for in `limit`.")
    id_bytes: int = _limit(1024, "The longest id of an item, in bytes.")
    waiting: int = _limit(
        1024, "The most requests in progress at once. Further requests are told to try again."
    )
    stall_seconds: int = _limit(
        30,
        "How many seconds a client may stall, while it sends a request or reads a reply, before the server gives up on it.",
    )

    def over(self, name: str) -> str:
        """The end of a message about something that exceeds a limit."""
        return f"over the limit of {getattr(self, name):,} ({flag(name)})"


def flag(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"
