"""What the server refuses. Each limit is also a flag: `json_bytes` is `--max-json-bytes`."""

from dataclasses import dataclass, field
from typing import Any


def _limit(default: int, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Limits:
    json_bytes: int = _limit(128 << 20, "Size of a JSON body, or of the text in one file.")
    file_bytes: int = _limit(2 << 30, "Size of one uploaded file, or of one item in an import.")
    inputs: int = _limit(2048, "Inputs in one embeddings request.")
    items: int = _limit(10_000, "Items or files in one add.")
    tokens: int = _limit(8192, "Tokens in one vector's input.")
    image_pixels: int = _limit(250_000_000, "Pixels in one image.")
    media_seconds: int = _limit(6 * 3600, "Length of a recording or video.")
    pdf_pages: int = _limit(5000, "Pages in one PDF.")
    table_rows: int = _limit(1_000_000, "Rows in one table.")
    archive_bytes: int = _limit(16 << 30, "Size of all that one archive or mailbox unpacks to.")
    archive_ratio: int = _limit(100, "How many times its own size an archive may unpack to, past 64 MiB.")
    archive_members: int = _limit(200_000, "Files, messages and attachments in one archive or mailbox.")
    archive_depth: int = _limit(5, "Archives, mailboxes and messages inside each other.")
    metadata_bytes: int = _limit(64 << 10, "Size of one item's metadata, as JSON.")
    nesting: int = _limit(32, "Depth of metadata or of a filter.")
    results: int = _limit(1000, "The largest `limit`.")
    id_bytes: int = _limit(1024, "Size of an item's id.")
    waiting: int = _limit(1024, "Requests in progress.")
    stall_seconds: int = _limit(
        30, "How long a client may send nothing in mid-request, or read nothing of a reply."
    )

    def over(self, name: str) -> str:
        """The end of a message about something that exceeds a limit."""
        return f"over the limit of {getattr(self, name):,} ({flag(name)})"


def flag(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"
