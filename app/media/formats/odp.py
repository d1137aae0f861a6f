"""OpenDocument presentations, with their notes."""

import zipfile
from typing import Any

from app.media.formats import office, packages
from app.runtime.limits import Limits

_SPACE = "urn:oasis:names:tc:opendocument:xmlns"
# The separator is marked as a title, because anydoc puts a slide's titles first.
_SEPARATOR = f"""<d:frame xmlns:d="{_SPACE}:drawing:1.0" xmlns:t="{_SPACE}:text:1.0"
xmlns:p="{_SPACE}:presentation:1.0" p:class="title"><d:text-box><t:p>{office.SEPARATOR}</t:p></d:text-box></d:frame>"""


class OdpReader(office.SlideReader):
    def changed(self, zipped: zipfile.ZipFile, limits: Limits) -> dict[str, Any]:
        if b"encryption-data" in zipped.read("META-INF/manifest.xml"):
            return {}
        content = packages.parsed(zipped.read("content.xml"))
        for page in content.iterfind("{*}body/{*}presentation/{*}page"):
            page.insert(0, packages.parsed(_SEPARATOR.encode()))
        return {"content.xml": content}


READER = OdpReader()
