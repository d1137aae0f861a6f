"""CSV and TSV."""

from pathlib import Path

from app.limits import Limits
from app.media import tables
from app.media.formats.plain import PlainReader
from app.media.reader import Table


class CsvReader(PlainReader):
    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        return tables.rows(path, media_type, limits, text_field, id_field)


READER = CsvReader()
