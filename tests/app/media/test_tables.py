import tracemalloc

import pytest

from app.media import formats
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge

LINES = {
    "text/csv": ("id,text,day\n", "r{0},Café number {0} " + "x" * 200 + ",31/01/2024\n"),
    "application/jsonl": (
        "",
        '{{"id": "r{0}", "text": "Café number {0} ' + "x" * 200 + '", "day": "2024-01-31"}}\n',
    ),
}


def table(folder, content, media_type="text/csv", id_field=None, **limits):
    (folder / "table").write_text(content, "utf-8")
    return formats.table(folder / "table", media_type, Limits(**limits), None, id_field)


def content_of(media_type, rows):
    header, line = LINES[media_type]
    return header + "".join(map(line.format, range(rows)))


@pytest.mark.parametrize("media_type", LINES)
@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(tmp_path, media_type):
    def peak(rows):
        (tmp_path / "table").write_text(content_of(media_type, rows), "utf-8")
        tracemalloc.start()
        found = formats.table(tmp_path / "table", media_type, Limits(), None, "id")
        assert len(found) == sum(row.values == {"day": "2024-01-31"} for row in found) == rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # Loads what tells the encoding.
    assert peak(20_000) < peak(4000) + 16_000 * 40


@pytest.mark.parametrize("media_type", LINES)
def test_rows_are_limited(tmp_path, media_type):
    assert len(table(tmp_path, content_of(media_type, 5) + "\n\n", media_type, table_rows=5)) == 5
    with pytest.raises(TooLarge, match="--max-table-rows"):
        table(tmp_path, content_of(media_type, 6), media_type, table_rows=5)


def test_the_last_row_decides_the_types_of_the_first(tmp_path):
    content = "text,day,unsure,code,price\n" + 'a,01/02/2024,01/02/2024,1,"1,234"\n' * 3000
    first = next(iter(table(tmp_path, content + 'b,01/31/2024,03/03/2024,007,"0,5"\n')))
    assert first.values == {"day": "2024-01-02", "unsure": "01/02/2024", "code": "1", "price": 1.234}


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("r7,b,\n", "Lines 9 and 3002 have the same id"),
        (",b,\n", "Line 3002 has no 'id'"),
        ("s,b,c,d\n", "Line 3002 has 4 cells"),
        ("s,b", "Line 3002 has 2 cells"),
        ('s,"b\n', "line 3002 has a stray quote"),
    ],
)
def test_a_fault_in_the_last_row_is_raised_before_any_row(tmp_path, last, cause):
    with pytest.raises(InvalidInput, match=cause):
        table(tmp_path, content_of("text/csv", 3000) + last, id_field="id")
