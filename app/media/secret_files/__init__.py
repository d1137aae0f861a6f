"""Tells files of secrets by their content and their name: private keys, .env files, credentials and exported passwords.

It looks for files whose purpose is to hold secrets, and not for every secret in a file. So source code that names a
key's markers, a template with no values, and a note that mentions a password are all ordinary files.
"""

import bz2
import gzip
import lzma
import re
import zlib
from pathlib import Path
from typing import Any

from app.media.formats import detection, isolated, known
from app.media.secret_files.credentials import (
    CREDENTIAL_NAME,
    ENV_NAME,
    TEMPLATE_NAME,
    TOKEN_NAME,
    SecretKind,
    kind_of_data,
)
from app.media.secret_files.private_keys import KEY_NAME, has_private_key
from app.runtime.blobs import Blob, opened, size_of
from index.errors import InvalidInput

_DESCRIPTIONS: dict[str, str] = {
    "private_key": "holds a private key",
    "env_file": "is an .env file",
    "credentials": "holds credentials",
    "passwords": "holds exported passwords",
}
_HEAD_BYTES = 1 << 18

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip, b"BZh": bz2, b"\xfd7z": lzma}
_CONTROL_BYTES = re.compile(rb"[\x01-\x06\x0e-\x19]")
_BINARY_SIGNATURES: tuple[tuple[re.Pattern[bytes], SecretKind], ...] = (
    (re.compile(rb"\x03\xd9\xa2\x9a|PWS3.*[\x01-\x06]", re.DOTALL), "passwords"),  # KeePass, Password Safe
    (re.compile(rb"\xfe\xed\xfe\xed|\xce\xce\xce\xce\0"), "private_key"),  # Java's key stores
    # DER: PKCS #1, #8 and #12, and SEC 1. A certificate has no version number at this place.
    (
        re.compile(rb"\x30(\x82..|\x81.|[\x20-\x7f])\x02\x01[\0\x01\x03][\x02\x04\x30]", re.DOTALL),
        "private_key",
    ),
)
# The members of 1Password's and of Dashlane's exports, all of whose files are secret.
_EXPORT_MEMBERS = ({b"export.attributes", b"export.data"}, {b"credentials.csv", b"securenotes.csv"})
_CODE_NAME = re.compile(
    r".*\.(py|pyi|[cm]?js|[jt]sx|ts|rb|go|rs|java|kt|swift|c|h|cc|cpp|cs|php|pl|lua|r|sql|ipynb)"
)


def reason(kind: str) -> str:
    """Returns the message that tells the user why the file was not read."""
    description = _DESCRIPTIONS.get(kind, "holds secrets")
    return f"It {description}, so it is found by its name only. To index its contents, use --include-secrets."


def can_be_secret(media_type: str) -> bool:
    """Whether a file of this type can be a file of secrets, or have one inside."""
    row = known.BY_TYPE.get(media_type)
    return row is None or row.is_text or row.family in ("archive", "mail")


def name_counts(name: str) -> bool:
    """Whether the name affects the verdict: the same bytes might be judged differently under an ordinary name with this
    suffix.
    """
    name = _plain_name(name)
    patterns = (KEY_NAME, ENV_NAME, CREDENTIAL_NAME, TOKEN_NAME)
    return any(pattern.fullmatch(name) for pattern in patterns) or bool(TEMPLATE_NAME.search(name))


def secret_in(file: Blob, name: str) -> SecretKind | None:
    """Returns the kind of secret that the file's start holds, or None.

    The members of archives and messages are judged separately.
    """
    with opened(file) as content:
        head = content.read(_HEAD_BYTES)
    if head.startswith(b"PK\x03\x04"):
        return "passwords" if _is_zipped_export(file) else None
    blob = file
    if head[:3] in _DECOMPRESSORS:
        try:
            portable = file.absolute() if isinstance(file, Path) else file
            blob = head = isolated.run(_decompressed_head, portable, head[:3])
        except InvalidInput:  # The file's reader will fail in the same way, and report that.
            return None
    if kind := next((kind for start, kind in _BINARY_SIGNATURES if start.match(head[:512])), None):
        return kind
    if not head.strip() or not (kind := _kind_of(head, _plain_name(name))):
        return None
    is_text = detection.by_signature(blob) is known.TEXT
    return kind if is_text and detection.by_content(blob, name).family not in ("archive", "mail") else None


def _plain_name(name: str) -> str:
    return re.sub(r"(\.(gz|bz2|xz|bak|old|orig|backup)|~)+$", "", name.rpartition("/")[2][-255:].lower())


def _is_zipped_export(file: Blob) -> bool:
    """Whether a ZIP is a password manager's export, judged by the names in the last part of its directory.

    A ZIP library would load the whole directory, however large it is.
    """
    with opened(file) as content:
        content.seek(max(0, size_of(file) - _HEAD_BYTES))
        before, _, ending = content.read().rpartition(b"PK\x05\x06")
    directory = before[-int.from_bytes(ending[8:12], "little") :]
    entries = directory.lower().split(b"pk\x01\x02")
    names = {entry[42 : 42 + int.from_bytes(entry[24:26], "little")] for entry in entries}
    return any(members <= names for members in _EXPORT_MEMBERS)


def _decompressed_head(file: Blob, signature: bytes) -> bytes:
    """Runs in a child process. The result is empty if the file is damaged, which the file's reader then reports."""
    with opened(file) as content:
        try:
            return bytes(_DECOMPRESSORS[signature].open(content).read(_HEAD_BYTES))
        except (EOFError, zlib.error, lzma.LZMAError):
            return b""
        except OSError as error:
            if error.errno:  # Only a system error has an errno. A decompressor's error has none.
                raise
            return b""


def _kind_of(head: bytes, name: str) -> SecretKind | None:
    if KEY_NAME.fullmatch(name):
        return "private_key"
    if len(_CONTROL_BYTES.findall(head, 0, 1024)) > 32 and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return None
    # Every pattern is ASCII, and dropping the zero bytes keeps ASCII readable in UTF-16, UTF-32 and every code page.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode(errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    if kind := None if _CODE_NAME.fullmatch(name) else kind_of_data(text, name):
        return kind
    return "private_key" if has_private_key(text) else None
