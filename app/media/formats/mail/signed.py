"""A file or a message that lies inside its own signature, as PKCS #7 (RFC 5652) packs it. The signature is not verified."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from app.media.formats.archives import ArchiveReader
from app.media.formats.in_memory import blocks_of, content_of
from app.media.formats.packages import reading
from app.media.reader import Member
from app.runtime.limits import Limits
from index.errors import InvalidInput, Unsupported

ENCRYPTED = "The message is encrypted. Open it in your mail program, and save it without encryption."


class SignedReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        content = signed_content(content_of(path, limits, "signed file"))
        yield Member(re.sub(r"(?<=.)\.\w+$", "", filename.rpartition("/")[2]), partial(blocks_of, content))


def signed_content(packed: bytes) -> bytes:
    from asn1crypto import cms

    with reading("signature"):
        outer = cms.ContentInfo.load(packed)
        if outer["content_type"].native == "compressed_data":
            raise Unsupported("The message is compressed with S/MIME. Save it again from your mail program.")
        if outer["content_type"].native != "signed_data":
            raise InvalidInput(ENCRYPTED)
        if not (content := outer["content"]["encap_content_info"]["content"].native):
            raise Unsupported("It is a signature or a certificate, with no document inside.")
        return bytes(content)


READER = SignedReader()
