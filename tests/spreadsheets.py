"""Makes the same small workbook in each spreadsheet format, record by record where no library writes the format."""

import io
import struct
from dataclasses import dataclass, field
from xml.sax.saxutils import escape, quoteattr

import xlsxwriter

from tests import documents


@dataclass
class Plan:
    """One sheet, named "Stock". Rows and columns are counted from 0, and None is an empty cell."""

    rows: list
    formats: dict = field(default_factory=dict)  # A format code for the numbers of a column.
    merges: list = field(default_factory=list)  # Top, left, bottom and right.
    notes: dict = field(default_factory=dict)  # By row and column.
    box: str = ""
    footer: str = ""

    def cells(self):
        """Yields each cell's row, column, value and style. The styles from 1 on are those of `formats`, in order."""
        styles = {column: style for style, column in enumerate(self.formats, 1)}
        for row, values in enumerate(self.rows):
            for column, value in enumerate(values):
                if value is not None:
                    yield row, column, value, 0 if isinstance(value, str) else styles.get(column, 0)


def xlsx(plan, more=None):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Stock")
        styles = [None, *(book.add_format({"num_format": code}) for code in plan.formats.values())]
        for merge in plan.merges:
            sheet.merge_range(*merge, "")
        for row, column, value, style in plan.cells():
            sheet.write(row, column, value, styles[style])
        for position, note in plan.notes.items():
            sheet.write_comment(*position, note)
        if plan.box:
            sheet.insert_textbox(1, 8, plan.box)
        if plan.footer:
            sheet.set_footer(f"&L{plan.footer}&RPage &P of &N")
        if more:
            more(book, sheet)
    return file.getvalue()


def _record(kind, layout="", *values, tail=b""):
    data = struct.pack(f"<{layout}", *values) + tail
    return struct.pack("<HH", kind, len(data)) + data


def xls(plan, encoding=None, code_page=None):
    """Writes Excel 97's records, or with an `encoding`, those of Excel 5."""

    def string(text, length="H"):
        data = text.encode(encoding) if encoding else b"\1" + text.encode("utf-16-le")
        return struct.pack(f"<{length}", len(data) if encoding else len(text)) + data

    def begin(kind):
        return _record(
            0x809, "HHHH", 0x500 if encoding else 0x600, kind, 0, 0, tail=b"" if encoding else bytes(8)
        )

    def shape(kind, number, text):
        if encoding:
            data = text.encode(encoding)
            return _record(0x5D, "IHH36xH24x", 1, kind, number, len(data), tail=data)
        # The text is in two records, of which only the second has wide characters.
        return (
            _record(0x5D, "HHHH18x", 0x15, 18, kind, number)
            + _record(0x1B6, "10xHH4x", len(text), 16)
            + _record(0x3C, "x", tail=text[:3].encode("latin-1"))
            + _record(0x3C, "B", 1, tail=text[3:].encode("utf-16-le"))
            + _record(0x3C, "16x")
        )

    sheet = begin(0x10) + (
        _record(0x15, tail=string(plan.footer, "B" if encoding else "H")) if plan.footer else b""
    )
    for row, column, value, style in plan.cells():
        if isinstance(value, str):
            sheet += _record(0x204, "HHH", row, column, style, tail=string(value))
        else:
            sheet += _record(0x203, "HHHd", row, column, style, value)
    sheet += shape(6, 99, plan.box) if plan.box else b""
    for number, (position, note) in enumerate(plan.notes.items(), 1):
        if encoding:
            sheet += _record(0x1C, "HH", *position, tail=string(note))
        else:
            sheet += shape(25, number, note) + _record(0x1C, "HHHH", *position, 0, number, tail=string("A"))
    for top, left, bottom, right in plan.merges:
        sheet += _record(0xE5, "5H", 1, top, bottom, left, right)
    book = begin(5) + (_record(0x42, "H", code_page or 1200) if code_page or not encoding else b"")
    for number, code in enumerate(plan.formats.values(), 164):
        book += _record(0x41E, "H", number, tail=string(code, "B" if encoding else "H"))
    for number in (0, *range(164, 164 + len(plan.formats))):
        book += _record(0xE0, "HH12x" if encoding else "HH16x", 0, number)
    name, end = string("Stock", "B"), _record(0x0A)
    book += _record(0x85, "IH", len(book) + 14 + len(name), 0, tail=name) + end
    return documents.ole({"Book" if encoding else "Workbook": book + sheet + end})


def excel_2(rows):
    content = _record(0x09, "HH", 2, 0x10) + _record(0x42, "H", 1252)
    for row, column, value, _ in Plan(rows).cells():
        if isinstance(value, str):
            content += _record(0x04, "HH3xB", row, column, len(value), tail=value.encode("cp1252"))
        else:
            content += _record(0x03, "HH3xd", row, column, value)
    return content + _record(0x0A)


def links(*targets):
    """Returns a member of relationships. Each of `targets` is a kind and a name."""
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = (
        f'<Relationship Id="r{n}" Type="{kinds}/{kind}" Target="{name}"/>'
        for n, (kind, name) in enumerate(targets)
    )
    return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{"".join(listed)}</Relationships>'


def xlsb(plan):
    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128, value >> 7])

    def record(kind, layout="", *values, texts=()):
        strings = (struct.pack("<I", len(text)) + text.encode("utf-16-le") for text in texts)
        data = struct.pack(f"<{layout}", *values) + b"".join(strings)
        return number(kind) + number(len(data)) + data

    sheet, last = record(129) + record(148, "4I", 0, len(plan.rows), 0, 9) + record(145), None
    for row, column, value, style in plan.cells():
        sheet += record(0, "I13x", row) if row != last else b""
        is_text, last = isinstance(value, str), row
        sheet += (
            record(6, "II", column, 0, texts=[value]) if is_text else record(5, "IId", column, style, value)
        )
    merges = b"".join(record(176, "4I", top, bottom, left, right) for top, left, bottom, right in plan.merges)
    sheet += record(146) + (record(177, "I", len(plan.merges)) + merges + record(178) if merges else b"")
    sheet += (
        record(479, "H", 0, texts=["", plan.footer, "", "", "", ""]) + record(480) if plan.footer else b""
    )
    ids = range(164, 164 + len(plan.formats))
    styles = record(615, "I", len(ids))
    styles += b"".join(
        record(44, "H", n, texts=[code]) for n, code in zip(ids, plan.formats.values(), strict=True)
    )
    styles += record(626, "I", 1) + record(47, "HH12x", 0, 0) + record(617, "I", len(ids) + 1)
    styles += b"".join(record(47, "HH12x", 0, each) for each in (0, *ids))
    notes = (
        record(635, "5I16x", 0, row, row, column, column) + record(637, "x", texts=[note])
        for (row, column), note in plan.notes.items()
    )
    drawing = (
        f'<wsDr xmlns="urn:drawing"><sp><txBody><p><r><t>{escape(plan.box)}</t></r></p></txBody></sp></wsDr>'
    )
    return documents.zipped(
        {
            "_rels/.rels": links(("officeDocument", "xl/workbook.bin")),
            "xl/workbook.bin": record(156, "II", 0, 1, texts=["r0", "Stock"]) + record(144) + record(132),
            "xl/_rels/workbook.bin.rels": links(("worksheet", "worksheets/s.bin"), ("styles", "styles.bin")),
            "xl/styles.bin": styles,
            "xl/worksheets/s.bin": sheet + record(130),
            "xl/worksheets/_rels/s.bin.rels": links(
                ("comments", "../notes.bin"), ("drawing", "../drawing.xml")
            ),
            "xl/notes.bin": b"".join(notes),
            "xl/drawing.xml": drawing,
        }
    )


_NUMBER_STYLES = {
    "0.0%": (
        "percentage",
        '<number:number number:decimal-places="1" number:min-integer-digits="1"/><number:text>%</number:text>',
    ),
    "00000": ("number", '<number:number number:decimal-places="0" number:min-integer-digits="5"/>'),
    '"£"#,##0.00': (
        "currency",
        "<number:currency-symbol>£</number:currency-symbol>"
        '<number:number number:decimal-places="2" number:min-integer-digits="1" number:grouping="true"/>',
    ),
}


def open_document(body, styles="", master=""):
    names = {
        "office": "office",
        "table": "table",
        "text": "text",
        "style": "style",
        "number": "datastyle",
        "draw": "drawing",
    }
    spaces = " ".join(
        f'xmlns:{short}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for short, name in names.items()
    )
    return documents.zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "styles.xml": f'<office:document-styles {spaces}><style:master-page style:name="page">{master}'
            "</style:master-page></office:document-styles>",
            "content.xml": f"<office:document-content {spaces}><office:automatic-styles>{styles}"
            '<style:style style:name="sheet" style:master-page-name="page"/></office:automatic-styles><office:body>'
            f'<office:spreadsheet><table:table table:name="Stock" table:style-name="sheet">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def _spans(plan):
    """Returns the rows and columns of each merged cell, by its position, and the positions that those cells cover."""
    spans = {(top, left): (bottom - top + 1, right - left + 1) for top, left, bottom, right in plan.merges}
    covered = {
        (top + r, left + c)
        for (top, left), (rows, columns) in spans.items()
        for r in range(rows)
        for c in range(columns)
    }
    return spans, covered - set(spans)


def ods(plan):
    styles = ""
    for column, code in plan.formats.items():
        kind, parts = _NUMBER_STYLES[code]
        styles += f'<number:{kind}-style style:name="n{column}">{parts}</number:{kind}-style>'
        styles += f'<style:style style:name="c{column}" style:data-style-name="n{column}"/>'
    box = f"<draw:frame><draw:text-box><text:p>{escape(plan.box)}</text:p></draw:text-box></draw:frame>"
    body = f"<table:shapes>{box}</table:shapes>" if plan.box else ""
    body += "".join(f'<table:table-column table:default-cell-style-name="c{column}"/>' for column in range(9))
    spans, covered = _spans(plan)
    for row, values in enumerate(plan.rows):
        body += "<table:table-row>"
        for column, value in enumerate(values):
            tag, inside = "covered-table-cell" if (row, column) in covered else "table-cell", ""
            attributes = ""
            if span := spans.get((row, column)):
                attributes = f'table:number-rows-spanned="{span[0]}" table:number-columns-spanned="{span[1]}"'
            if note := plan.notes.get((row, column)):
                inside = f"<office:annotation><text:p>{escape(note)}</text:p></office:annotation>"
            if value is not None:
                kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
                attributes += f" office:value-type={kind}"
                inside += f"<text:p>{escape(str(value))}</text:p>"
            body += f"<table:{tag} {attributes}>{inside}</table:{tag}>"
        body += "</table:table-row>"
    footer = f"<text:p>{plan.footer}</text:p><text:p>Page <text:page-number>1</text:page-number></text:p>"
    return open_document(body, styles, f"<style:footer>{footer}</style:footer>")


def xml_2003(body, styles="", options="", declaration='<?xml version="1.0"?>'):
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    return (
        f'{declaration}\n<Workbook xmlns="{space}" xmlns:ss="{space}" xmlns:x="urn:schemas-microsoft-com:office:excel">'
        f'<Styles>{styles}</Styles><Worksheet ss:Name="Stock"><Table>{body}</Table>{options}</Worksheet></Workbook>'
    )


def xml(plan):
    """The format has no text boxes."""
    styles = "".join(
        f'<Style ss:ID="s{style}"><NumberFormat ss:Format={quoteattr(code)}/></Style>'
        for style, code in enumerate(plan.formats.values(), 1)
    )
    rows, spans = {}, _spans(plan)[0]
    for row, column, value, style in plan.cells():
        down, across = spans.get((row, column), (1, 1))
        note = (
            f"<Comment><Data>{plan.notes[row, column]}</Data></Comment>"
            if (row, column) in plan.notes
            else ""
        )
        rows[row] = rows.get(row, "") + (
            f'<Cell ss:Index="{column + 1}" ss:StyleID="s{style}" ss:MergeDown="{down - 1}" ss:MergeAcross="{across - 1}">'
            f'<Data ss:Type="{"String" if isinstance(value, str) else "Number"}">{escape(str(value))}</Data>{note}</Cell>'
        )
    body = "".join(f'<Row ss:Index="{row + 1}">{cells}</Row>' for row, cells in rows.items())
    return xml_2003(
        body, styles, f'<x:WorksheetOptions><x:Footer x:Data="{plan.footer}"/></x:WorksheetOptions>'
    ).encode()


def html(plan):
    """A page has only cells and spans."""
    (spans, covered), body = _spans(plan), ""
    for row, values in enumerate(plan.rows):
        body += "<tr>"
        for column, value in enumerate(values):
            if (row, column) not in covered:
                down, across = spans.get((row, column), (1, 1))
                body += f"<td rowspan={down} colspan={across}>{escape(str('' if value is None else value))}"
    return f"<table>{body}</table>".encode()
