"""PowerPoint's presentations, with their notes."""

import zipfile
from typing import Any

from app.media.formats import office, packages
from app.runtime.limits import Limits

_PRESENTATION = "ppt/presentation.xml"
_SEPARATOR = """<p:sp xmlns:p="{p}" xmlns:a="{a}"><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/><p:nvPr/>
</p:nvSpPr><p:spPr/><p:txBody><a:bodyPr/><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"""


class PptxReader(office.SlideReader):
    def changed(self, zipped: zipfile.ZipFile, limits: Limits) -> dict[str, Any]:
        targets, slides = packages.relationships(zipped, _PRESENTATION), {}
        for listed in packages.parsed(zipped.read(_PRESENTATION)).iterfind("{*}sldIdLst/{*}sldId"):
            name = targets[next(value for key, value in listed.attrib.items() if key.endswith("}id"))]
            slides[name] = slide = packages.parsed(zipped.read(name))
            space = slide.tag[1:].partition("}")[0]
            shape = _SEPARATOR.format(
                p=space, a=space.replace("presentationml", "drawingml"), text=office.SEPARATOR
            )
            slide.find(".//{*}spTree").insert(0, packages.parsed(shape.encode()))
        return slides


READER = PptxReader()
