"""OpenDocument texts, with their comments, headers and footers."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from app.media.formats.documents import blocks, odf, office
from app.media.formats.packages import attribute


class OdtDocument(odf.OdfDocument):
    def texts(self) -> list[str]:
        body = self.body()
        comments = [
            each for comment in body.iter("{*}annotation") for each in comment.iterchildren(*odf.BLOCKS)
        ]
        margins = [deepcopy(each) for margin in self._margins() for each in margin]
        body.extend([odf.paragraph(body, blocks.SEPARATOR), *comments, *margins])
        return [blocks.with_asides(self.converted(body))]

    def pictures(self) -> Iterator[office.Picture]:
        for element in [self.body(), *self._margins()] if self.has_pictures() else ():
            yield from self.pictures_of(element)

    def _margins(self) -> list[Any]:
        """Returns the headers, and then the footers, of every kind of page."""
        found = self.styles.findall("{*}master-styles/{*}master-page/*")
        shown = [each for each in found if attribute(each, "display") != "false"]
        return [each for kind in ("}header", "}footer") for each in shown if kind in each.tag]


READER = office.OfficeReader(OdtDocument)
