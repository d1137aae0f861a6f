"""Keeps the hub's token, and the passwords in proxy and endpoint addresses, out of errors and logs."""

import logging
import os
import re
from urllib.parse import quote, unquote, urlsplit

from index.errors import SetupError

_HIDDEN = "***"
_IN_ANY_TEXT = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=Bearer )[^'\"]+|(?<=\?)\S+=[^\s'\"]+")
_LONGEST_CAUSE = 200


def _secrets() -> set[str]:
    found = {os.environ.get(name, "").strip() for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")}
    for name, address in os.environ.items():
        if name == "HF_ENDPOINT" or name.lower().endswith("_proxy"):
            login = address.split("://", 1)[-1].rpartition("@")[0]
            password = login.split(":", 1)[-1]
            # A password with one of these marks breaks the address, and the parser then quotes a piece of it.
            found |= {password, unquote(password), quote(password, safe=""), *re.split("[/?#@:]", password)}
    return found - {""}


def without_secrets(text: str) -> str:
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", _HIDDEN, text)
    return _IN_ANY_TEXT.sub(_HIDDEN, text)


def cause_of(error: BaseException) -> str:
    """Returns one line of the error, without secrets.

    Raise the new error `from None`, or its traceback would show the original.
    """
    line = without_secrets(str(error)).strip().partition("\n")[0]
    return line[:_LONGEST_CAUSE] or type(error).__name__


def check_endpoint() -> None:
    """Raises if HF_ENDPOINT is malformed.

    Call it before importing the hub's client, whose traceback would quote the password.
    """
    try:
        _ = urlsplit(os.environ.get("HF_ENDPOINT", "")).port
    except ValueError:
        raise SetupError("HF_ENDPOINT is not an address; a password in it must be percent-encoded.") from None


def _censor(record: logging.LogRecord) -> bool:
    record.msg, record.args, record.exc_info = without_secrets(record.getMessage()), None, None
    return True


def censor_hub_log() -> None:
    """Hides secrets in the log of the hub's client, which logs the whole address of each request that it retries."""
    from huggingface_hub import logging as hub_logging

    # The filter goes on the handlers, since a logger's own filters skip its children's records. These handlers run before the
    # root's.
    for handler in hub_logging.get_logger().handlers:
        handler.addFilter(_censor)
