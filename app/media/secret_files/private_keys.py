"""Finds private keys in text: PEM blocks, and the keys of PuTTY, age and SSH."""

import base64
import re
from itertools import islice

KEY_NAME = re.compile(r"(id_(rsa|dsa|ecdsa|ed25519)(_sk)?|ssh_host_\w+_key|master\.key|.*\.(ppk|p12|pfx))")

_PEM_LABEL = r"(?:[A-Z0-9]+ ){0,3}(?:PRIVATE KEY(?: BLOCK)?|Static key V1)"
_PEM_START = re.compile(rf"---- ?BEGIN {_PEM_LABEL} ?----+")
_PEM_END = re.compile(rf"-{{4,5}} ?END {_PEM_LABEL}")
_PEM_HEADER = re.compile(r"(?m)^\s{0,20}[A-Z][\w-]{1,20}: .*$")
# What tools write before a key: comments, OpenSSL's attributes, and other blocks such as certificates.
_PEM_PREAMBLE = re.compile(
    r"(?>(?:\s++|#[^\n]*+|(?:Bag Attributes|Key Attributes|localKeyID|friendlyName|subject=|issuer=)[^\n]*+"
    r"|-----BEGIN [A-Z ]+-----[^-]*+-----END [A-Z ]+-----)*)"
)
_OTHER_KEY_START = re.compile(
    r"PuTTY-User-Key-File-\d: |AGE-(SECRET-KEY|PLUGIN-[A-Z0-9-]+)-1\w{8}|SSH PRIVATE KEY FILE FORMAT"
)
_OTHER_WHOLE_KEY = re.compile(
    r"AGE-SECRET-KEY-1(?!(.)\1{8})[0-9A-Z]{58}|Private-Lines: \d+\s+[A-Za-z0-9+/]{40}"
)


def has_private_key(text: str) -> bool:
    """Whether the text holds a private key.

    At the start of the file a key's marker is enough; further in, the key must be whole.
    """
    preamble = _PEM_PREAMBLE.match(text)
    if _OTHER_KEY_START.match(text, preamble.end() if preamble else 0):
        return True
    if ("AGE-SECRET" in text or "Private-Lines" in text) and _OTHER_WHOLE_KEY.search(text):
        return True
    for start in islice(_PEM_START.finditer(text), 200):
        end = _PEM_END.search(text, start.end(), start.end() + (1 << 16))
        body = text[start.end() : end.start() if end else start.end() + 4096]
        is_first = _PEM_PREAMBLE.fullmatch(text, 0, len(text[: start.start()].rstrip("-")))
        is_last = not end or _PEM_PREAMBLE.fullmatch(text[end.end() :].lstrip(" -"))
        if (
            is_first
            and is_last
            and "..." not in body
            and re.search(r"\n[\w+/=]{8,}" if end else r"\n[\w+/=]{40,}", body)
        ):
            return True
        if end and _is_whole_key(body):
            return True
    return False


def _is_whole_key(body: str) -> bool:
    """Whether a PEM body is a whole key. Its lines may be indented, quoted or joined by escapes, as in YAML, code and JSON."""
    body = _PEM_HEADER.sub("", re.sub(r"\\+[nr]", "\n", body).replace("\\/", "/"))
    letters = "".join(line.strip(" \t\"'`,+>#\\") for line in body.split("\n")).replace(" ", "")
    if len(letters) < 60 or not re.fullmatch(r"[A-Za-z0-9+/=]+", letters) or len(set(letters)) < 16:
        return False
    # Manuals cut their example keys short. If the first bytes mark a long key, such as RSA, several lines are required.
    is_cut = base64.b64decode(letters[:4].replace("=", "A"))[:2] == b"\x30\x82" or letters.startswith(
        "b3Blbn"
    )
    return len(letters) >= (240 if is_cut else 60)
