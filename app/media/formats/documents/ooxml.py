"""What DOCX and PPTX files share: pictures, embedded objects, and the text of drawings."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from app.media.formats import packages
from app.media.formats.documents import embedded, office
from app.media.formats.packages import attribute

_UNITS_A_POINT = 12_700


class OoxmlDocument(office.ZipDocument):
    def related(self, name: str, *kinds: str) -> list[str]:
        return list(packages.relationships(self.zipped, name, *kinds).values())

    def pictures_of(self, name: str, number: int | None = None) -> Iterator[office.Picture]:
        targets = packages.relationships(self.zipped, name, "image")
        for shown in self.tree(name).iter("{*}blip", "{*}imagedata") if targets else ():
            reference = attribute(shown, "embed") or next(
                (v for k, v in shown.items() if k.endswith("}id")), ""
            )
            is_content = next(shown.iterancestors("{*}del", "{*}buBlip"), None) is None
            if is_content and (target := targets.get(reference)):
                yield office.Picture(target, self.content(target), _shown_size(shown), number)

    def objects_of(self, name: str) -> Iterator[embedded.Object]:
        """A chart's workbook belongs to the chart's own member, so it is not among these."""
        for target in sorted(set(self.related(name, "oleObject", "package")) & set(self.zipped.namelist())):
            yield embedded.of_bytes(PurePosixPath(target).name, self.content(target))

    def has_objects(self) -> bool:
        return any("embeddings/" in name for name in self.zipped.namelist())


def paragraphs(element: Any) -> Iterator[str]:
    """Yields the paragraphs of a drawing, without fields such as a slide's number."""
    for paragraph in element.iter("{*}p"):
        runs = paragraph.iterchildren("{*}r", "{*}br")
        yield "".join("\n" if run.tag.endswith("}br") else run.findtext("{*}t") or "" for run in runs)


def _shown_size(shown: Any) -> office.Size | None:
    shape = next(shown.iterancestors("{*}pic", "{*}sp", "{*}shape"), None)
    # A group has its own units.
    if shape is None or next(shape.iterancestors("{*}grpSp", "{*}wgp", "{*}group"), None) is not None:
        return None
    frame = next(shape.iterancestors("{*}inline", "{*}anchor"), None)
    extent = shape.find("{*}spPr/{*}xfrm/{*}ext") if frame is None else frame.find("{*}extent")
    if extent is not None:
        return float(extent.get("cx", 0)) / _UNITS_A_POINT, float(extent.get("cy", 0)) / _UNITS_A_POINT
    style = dict(re.findall(r"([\w-]+):([^;]*)", shape.get("style", "")))
    return office.size_of_lengths(style.get("width"), style.get("height"))
