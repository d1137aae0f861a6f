"""Creates and stores the server's main key, and redacts keys from everything that is printed."""

import logging
import re
import secrets
from contextlib import suppress
from pathlib import Path

from index.errors import SetupError
from index.storage import durable

_KEY_FILE = "api-key"
_SHORTEST_REDACTED = 8  # A shorter key would also match ordinary words.
# A key that crossfind made, a Hugging Face token, and the user and password in a URL.
_SECRET = re.compile(r"\bcf_[\w-]{43}|\bhf_[A-Za-z0-9]{30,}|(?<=://)[^\s/]+(?=@)", re.ASCII)
_given: set[str] = set()


def new_key() -> str:
    return f"cf_{secrets.token_urlsafe(32)}"


def check_key(key: str, origin: str) -> str:
    """`origin` names the flag or file that the key came from."""
    if not (key and key == key.strip() and key.isascii() and key.isprintable()):
        raise SetupError(f"{origin} must be printable ASCII, not empty, and with no space at either end.")
    return key


def stored_key(data: Path) -> str | None:
    with suppress(FileNotFoundError):
        path = data / _KEY_FILE
        return check_key(path.read_text("latin-1").strip(), f"The key in {path}")
    return None


def store_new_key(data: Path) -> str:
    """The caller holds the data folder's lock."""
    with durable.replacing(data / _KEY_FILE) as unfinished:
        unfinished.write_text(f"{(key := new_key())}\n")
    return key


def keep_secret(key: str) -> None:
    """From now on, `redacted` hides this key."""
    if len(key.strip()) >= _SHORTEST_REDACTED:
        _given.add(key.strip())


def redacted(text: str) -> str:
    for key in sorted(_given, key=len, reverse=True):
        text = text.replace(key, "***")
    return _SECRET.sub("***", text)


class RedactingFormatter(logging.Formatter):
    """Redacts secrets from every log record, since libraries' messages and tracebacks may quote a header or a URL."""

    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record))
