import io
import re
import struct
import zipfile
from functools import partial

import pytest
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image

from app.media.formats import detection
from app.media.formats.tables import number_formats
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge
from tests import documents, spreadsheets
from tests.app.media.stored import first_hit, stored
from tests.spreadsheets import Plan

WRITERS = {
    "a.xlsx": spreadsheets.xlsx,
    "a.xlsb": spreadsheets.xlsb,
    "a.xls": spreadsheets.xls,
    "excel5.xls": partial(spreadsheets.xls, encoding="cp1252", code_page=1252),
    "a.ods": spreadsheets.ods,
    "xml.xls": spreadsheets.xml,
    "html.xls": spreadsheets.html,
}
WITH_FORMATS = [name for name in WRITERS if name != "html.xls"]
PRICES = Plan(
    [["Town", "Postcode", "Rate", "Rent"], ["Dresden", 1067, 0.045, 1250], ["Hamburg", 20457, 0.05267, 80.5]],
    {1: "00000", 2: "0.0%", 3: '"£"#,##0.00'},
)


@pytest.fixture
def read(tmp_path):
    """Reads a table in this process, which is quicker than through a child."""

    def rows(name, content, text_field=None, id_field=None, **limits):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        found = detection.by_content(path, name)
        table = found.reader.table(path, found.type, Limits(**limits), text_field, id_field)
        listed = list(table)
        assert len(table) == len(listed) == len({(row.sheet, row.number) for row in listed})
        return listed

    return rows


def texts(rows):
    return [row.text for row in rows]


def values(rows):
    return [row.values for row in rows]


def changed(content, changes):
    """Returns a copy of a ZIP. `changes` has a member's new content, or a function of its old content, by name."""
    with zipfile.ZipFile(io.BytesIO(content)) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    return documents.zipped(
        members | {name: new(members[name]) if callable(new) else new for name, new in changes.items()}
    )


@pytest.mark.parametrize("name", WITH_FORMATS)
def test_text_is_as_shown_and_metadata_keeps_its_types(read, name):
    rows = read(name, WRITERS[name](PRICES))
    assert texts(rows) == [
        "Town: Dresden\nPostcode: 01067\nRate: 4.5%\nRent: £1,250.00",
        "Town: Hamburg\nPostcode: 20457\nRate: 5.3% (5.267%)\nRent: £80.50",
    ]
    assert values(rows) == [
        {"Town": "Dresden", "Postcode": "01067", "Rate": 0.045, "Rent": 1250},
        {"Town": "Hamburg", "Postcode": "20457", "Rate": 0.05267, "Rent": 80.5},
    ]
    assert {type(value) for row in rows for value in row.values.values()} == {str, int, float}


ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
PHONE = "[<=9999999]###-####;\\(###\\)\\ ###-####"


@pytest.mark.parametrize(
    ("code", "number", "text", "value"),
    [
        ("0%", 0.07, "7%", 0.07),
        ("0%", 0.125, "13% (12.5%)", 0.125),
        ('0"%"', 7, "7%", 7),
        ("+0.0%;-0.0%", -0.02, "-2.0%", -0.02),
        ("0.0%;[Red]0.0%", -0.02, "-2.0%", -0.02),
        ("00000-0000", 21341234, "02134-1234", "02134-1234"),
        ("00000", 12.5, "00013 (12.5)", 12.5),
        ("00.00", 5.5, "05.50", 5.5),
        (PHONE, 5550123, "555-0123", "555-0123"),
        (PHONE, 2025550123, "(202) 555-0123", "(202) 555-0123"),
        ('0#" "##" "##" "##" "##', 612345678, "06 12 34 56 78", "06 12 34 56 78"),
        ('"INV-"0000', 42, "INV-0042", "INV-0042"),
        ("#,##0.00\\ [$€-407]", 1234.5, "1,234.50 €", 1234.5),
        ('#\\ ###\\ ##0" kr"', 12500, "12 500 kr", 12500),
        (ACCOUNTING, -12.5, "$(12.50)", -12.5),
        ('General" kg"', 2.25, "2.25 kg", 2.25),
        ('0.0,,"M"', 1250000, "1.3M (1250000)", 1250000),
        ('"Yes";;"No"', 1, "Yes (1)", 1),
    ],
)
def test_a_format_that_adds_meaning_is_applied(code, number, text, value):
    shown = number_formats.parsed(code).shown(number)
    assert (shown, shown.value) == (text, value)


@pytest.mark.parametrize(
    "code",
    [
        "General",
        "0",
        "0.00",
        "#,##0.00_);[Red]\\(#,##0.00\\)",
        "0.00E+00",
        "# ?/?",
        "@",
        "d\\-mmm",
        "[h]:mm",
        '"Q"yy',
    ],
)
def test_other_formats_leave_a_number_as_it_is(code):
    assert number_formats.parsed(code) is None


def test_an_accountants_dash_stays_a_zero():
    assert number_formats.parsed(ACCOUNTING).shown(0) is None


def test_a_code_can_be_the_id(read):
    rows = read("a.xlsx", spreadsheets.xlsx(PRICES), "Rate", "Postcode")
    assert [(row.id, row.text) for row in rows] == [("01067", "4.5%"), ("20457", "5.3% (5.267%)")]


@pytest.mark.parametrize(
    "change",
    [
        partial(re.sub, rb' r="[A-Z]*\d+"', b""),
        partial(re.sub, rb'<c (r="\w+") (s="\d+")', rb"<c \2 \1"),
        lambda sheet: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", sheet).replace(b"xmlns=", b"xmlns:x="),
    ],
    ids=["no addresses", "style first", "prefixes"],
)
def test_formats_are_found_however_the_xml_is_written(read, change):
    usual = spreadsheets.xlsx(PRICES)
    assert read("a.xlsx", changed(usual, {"xl/worksheets/sheet1.xml": change})) == read("a.xlsx", usual)


def test_a_format_counts_only_for_its_own_cells(read):
    def more(book, sheet):
        sheet.write("C4", 0.5, book.add_format({"num_format": "0%"}))

    plan = Plan([[], [None, "a", "b"], [None, 1, 0.25], [None, 2, None], [None, 3, 0.75]])
    assert texts(read("a.xlsx", spreadsheets.xlsx(plan, more))) == [
        "a: 1\nb: 0.25",
        "a: 2\nb: 50%",
        "a: 3\nb: 0.75",
    ]


def test_repeated_cells_and_conditional_styles_of_ods(read):
    digits = '<number:number number:decimal-places="0" number:min-integer-digits="1"/>'
    styles = (
        f'<number:currency-style style:name="plus">{digits}<number:text> €</number:text></number:currency-style>'
        f'<number:currency-style style:name="n"><number:text>(</number:text>{digits}<number:text> €)</number:text>'
        '<style:map style:condition="value()&gt;=0" style:apply-style-name="plus"/></number:currency-style>'
        '<style:style style:name="money" style:data-style-name="n"/>'
        '<style:style style:name="c" style:parent-style-name="money"/>'
    )
    cell = '<table:table-cell table:number-columns-repeated="2" table:style-name="c" office:value-type="currency" office:value="{}"/>'
    body = f'<table:table-row table:number-rows-repeated="2">{cell.format(5)}</table:table-row><table:table-row>{cell.format(-3)}</table:table-row>'
    assert texts(read("a.ods", spreadsheets.open_document(body, styles))) == [
        "5 € | 5 €",
        "5 € | 5 €",
        "(3 €) | (3 €)",
    ]


@pytest.mark.parametrize("name", WRITERS)
def test_a_merged_cell_counts_for_every_row_that_it_spans(read, name):
    rows = [["Shed", None], ["Shelf", "Tool"], ["Top", "Saw"], [None, "File"], [None, "Awl"], [None, "Rake"]]
    rows += [["Floor", "Mower"], [None, None]]
    plan = Plan(rows, merges=[(0, 0, 0, 1), (2, 0, 4, 0), (6, 0, 7, 0), (6, 1, 7, 1)])
    assert values(read(name, WRITERS[name](plan))) == [
        {},
        *({"Shelf": "Top", "Tool": tool} for tool in ("Saw", "File", "Awl")),
        {"Tool": "Rake"},
        {"Shelf": "Floor", "Tool": "Mower"},
    ]


@pytest.mark.parametrize("name", WRITERS)
def test_a_header_of_three_rows_is_joined(read, name):
    rows = [
        ["Harvest", None, None, None, None],
        ["Plot", 2023, None, None, None],
        [None, "Apples", None, "Pears", None],
        [None, "kg", "Crates", "kg", "Crates"],
        ["North", 120, 6, 40, 2],
    ]
    plan = Plan(rows, merges=[(0, 0, 0, 4), (1, 0, 3, 0), (1, 1, 1, 4), (2, 1, 2, 2), (2, 3, 2, 4)])
    title, row = read(name, WRITERS[name](plan))
    assert (title.text, row.number) == ("Harvest", 5)
    assert row.values == {
        "Plot": "North",
        "2023 Apples kg": 120,
        "2023 Apples Crates": 6,
        "2023 Pears kg": 40,
        "2023 Pears Crates": 2,
    }


HEADERS = {
    "no merged cells": (
        [["Day", "Bus", None, "Train", None], [None, "Out", "Back", "Out", "Back"], ["Mon", 1, 2, 3, 4]],
        [],
        ["Day", "Bus Out", "Bus Back", "Train Out", "Train Back"],
    ),
    "one group": (
        [[None, "Marks", None], ["Pupil", "Art", "Maths"], ["Ada", 1, 2]],
        [(0, 1, 0, 2)],
        ["Pupil", "Marks Art", "Marks Maths"],
    ),
    "only words": (
        [["Who", "Contact", None], [None, "Phone", "Town"], ["Vet", "ask", "Hull"]],
        [(0, 0, 1, 0), (0, 1, 0, 2)],
        ["Who", "Contact Phone", "Contact Town"],
    ),
    "sparse rows": (
        [
            ["Who", "Paid", None, "Left"],
            [None, "In", "Out", None],
            ["A", 1, None, None],
            ["B", None, 2, None],
            ["C", None, None, 3],
        ],
        [(0, 0, 1, 0), (0, 1, 0, 2), (0, 3, 1, 3)],
        ["Who", "Paid In", "Paid Out", "Left"],
    ),
    "a line of facts above": (
        [["Account: 12", None, "Branch: Hull", None], ["a", "b", "c", "d"], [1, 2, 3, 4]],
        [(0, 0, 0, 1), (0, 2, 0, 3)],
        ["a", "b", "c", "d"],
    ),
    "a wide name over data": (
        [["Name", None, "Age"], ["Ada", "Byron", 36], ["Alan", "Kay", 40]],
        [(0, 0, 0, 1)],
        ["Name", "column_2", "Age"],
    ),
    "a name that is merged down": (
        [["Item", "Count"], [None, None], ["Nail", 1], ["Bolt", 2]],
        [(0, 0, 1, 0), (0, 1, 1, 1)],
        ["Item", "Count"],
    ),
}


@pytest.mark.parametrize("case", HEADERS)
def test_the_columns_of_a_header(read, case):
    rows, merges, names = HEADERS[case]
    found = read("a.xlsx", spreadsheets.xlsx(Plan(rows, merges=merges)))
    assert list(dict.fromkeys(name for row in found for name in row.values)) == names


def test_a_row_taken_for_a_header_is_not_lost(read):
    plan = Plan([["Invoice", "Roof repair", "Hull"], ["Paid by cheque"]])
    assert "Invoice | Roof repair | Hull" in texts(read("a.xlsx", spreadsheets.xlsx(plan)))


@pytest.mark.parametrize("name", WITH_FORMATS)
def test_notes_go_with_their_rows_and_other_text_follows(read, name):
    notes = {(0, 1): "Before tax", (2, 1): "Agreed at the café"}
    box = "" if name == "xml.xls" else "The keys are with Zoë."
    plan = Plan(
        [["Job", "Price"], ["Gutter", 90], ["Slates", 400]], notes=notes, box=box, footer="Draft quotes"
    )
    *rows, rest = read(name, WRITERS[name](plan))
    assert [(row.number, row.text, row.values) for row in rows] == [
        (1, "Note on Price: Before tax", {}),
        (2, "Job: Gutter\nPrice: 90", {"Job": "Gutter", "Price": 90}),
        (3, "Job: Slates\nPrice: 400\nNote on Price: Agreed at the café", {"Job": "Slates", "Price": 400}),
    ]
    assert (rest.number, set(rest.text.split("\n\n"))) == (4, {box, "Draft quotes"} - {""})


def test_a_thread_of_comments_replaces_its_stand_in(read):
    content = spreadsheets.xlsx(
        Plan([["Job", "Price"], ["Gutter", 90]], notes={(1, 0): "[Threaded comment] ..."})
    )

    def linked(kind, target):
        link = f'<Relationship Id="x" Type="urn:a/{kind}" Target="{target}"/></Relationships>'
        return lambda links: links.replace(b"</Relationships>", link.encode())

    comment = '<threadedComment ref="A2" personId="{}"><text>{}</text></threadedComment>'
    changes = {
        "xl/_rels/workbook.xml.rels": linked("person", "people.xml"),
        "xl/worksheets/_rels/sheet1.xml.rels": linked("threadedComment", "../threads.xml"),
        "xl/people.xml": '<personList><person id="1" displayName="Tenant"/><person id="2" displayName="Agent"/></personList>',
        "xl/threads.xml": f"<threads>{comment.format(1, 'Both sides?')}{comment.format(2, 'Yes.')}</threads>",
    }
    assert texts(read("a.xlsx", changed(content, changes))) == [
        "Job: Gutter\nPrice: 90\nNote on Job: Tenant: Both sides?\nAgent: Yes."
    ]


def test_the_titles_of_a_chart_are_read_also_on_a_sheet_of_its_own(read):
    def more(book, _):
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Stock!$C$2:$C$3"})
        chart.set_title({"name": "Rates by town"})
        chart.set_y_axis({"name": "Share"})
        book.add_chartsheet("Chart").set_chart(chart)

    last = read("a.xlsx", spreadsheets.xlsx(PRICES, more))[-1]
    assert (last.sheet, last.text) == ("Chart", "Rates by town\n\nShare")


@pytest.mark.parametrize("member", ["xl/comments1.xml", "xl/drawings/drawing1.xml"])
def test_a_damaged_extra_costs_no_cell_and_no_other_extra(read, member, caplog):
    content = spreadsheets.xlsx(Plan(PRICES.rows, PRICES.formats, notes={(1, 0): "a note"}, box="a box"))
    whole = "\n".join(texts(read("a.xlsx", changed(content, {member: "<cut"}))))
    assert "01067" in whole and ("a note" in whole) != ("a box" in whole)
    assert "cannot be read" in caplog.text


def test_a_zip_that_lists_a_name_twice_is_read(read):
    file = io.BytesIO(spreadsheets.xlsx(PRICES))
    with zipfile.ZipFile(file, "a") as zipped, pytest.warns(UserWarning, match="Duplicate"):
        zipped.writestr("docProps/app.xml", "<a/>")
    assert len(read("a.xlsx", file.getvalue())) == 2


@pytest.mark.parametrize("code_page", [1251, None])
def test_excel_5_is_read_in_its_code_page(read, code_page):
    plan = Plan(
        [["Наименование товара", "Цена"], ["Варенье из чёрной смородины, большая банка", 3]], {1: "[Red]0"}
    )
    rows = read("a.xls", spreadsheets.xls(plan, "cp1251", code_page))
    assert values(rows) == [dict(zip(*plan.rows, strict=True))]


def test_excel_5_has_dates_only_where_its_formats_say_so(read):
    plan = Plan([["day", "at", "n"], [45360, 0.75, 7]], {0: "dd/mm/yy", 1: "h:mm", 2: "0"})
    assert values(read("a.xls", WRITERS["excel5.xls"](plan))) == [
        {"day": "2024-03-09", "at": "18:00:00", "n": 7}
    ]


def test_excel_2_is_read_or_named(read):
    content = spreadsheets.excel_2([["Item", "Cost"], ["Café", 2.5]])
    assert values(read("a.xls", content)) == [{"Item": "Café", "Cost": 2.5}]
    with pytest.raises(InvalidInput, match="Excel 95 or earlier"):
        read("a.xls", content[:-9])


def test_only_a_password_of_the_users_own_keeps_a_workbook_shut(read):
    def encrypted(password):
        OOXMLFile(io.BytesIO(spreadsheets.xlsx(PRICES))).encrypt(password, file := io.BytesIO())
        return file.getvalue()

    assert len(read("a.xlsx", encrypted("VelvetSweatshop"))) == 2
    with pytest.raises(InvalidInput, match="is encrypted"):
        read("a.xlsx", encrypted("my own"))
    with pytest.raises(InvalidInput, match="is encrypted"):
        read("a.xls", documents.ole({"Workbook": struct.pack("<HHH14xHH6x", 0x809, 16, 0x600, 0x2F, 6)}))


def xml_row(*cells):
    return (
        "<Row>"
        + "".join(f'<Cell><Data ss:Type="{kind}">{data}</Data></Cell>' for kind, data in cells)
        + "</Row>"
    )


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("windows-1250", "cp1250"), ("utf-16", "utf-16"), ("utf-16", "utf-8"), ("UTF-8", "utf-8-sig")],
)
def test_an_xml_spreadsheet_as_programs_write_it(read, declared, encoding):
    body = xml_row(*(("String", name) for name in ("shop", "day", "at", "paid", "account", "error")))
    body += xml_row(
        ("String", "Łódź & Sons&nbsp;<B>Ltd</B>"),
        ("DateTime", "2024-03-09T00:00:00.000"),
        ("DateTime", "1899-12-31T09:30:00.000"),
        ("Boolean", 1),
        ("Number", "12345678901234567890"),
        ("Error", "#N/A"),
    )
    content = spreadsheets.xml_2003(body, declaration=f'\n<?xml version="1.0" encoding="{declared}"?>')
    assert values(read("a.xls", content.encode(encoding))) == [
        {
            "shop": "Łódź & Sons\xa0Ltd",
            "day": "2024-03-09",
            "at": "09:30:00",
            "paid": True,
            "account": "12345678901234567890",
        }
    ]


def test_a_bad_xml_spreadsheet_is_refused(read):
    with pytest.raises(InvalidInput, match="XML spreadsheet is damaged or cut off"):
        read("a.xls", spreadsheets.xml(PRICES)[:-200])
    with pytest.raises(InvalidInput, match="no column 2,000,000,000"):
        read("a.xls", spreadsheets.xml_2003('<Row><Cell ss:Index="2000000000"/></Row>'))


def test_a_page_gives_its_tables_and_its_other_text(read):
    page = """<html><head><meta charset="iso-8859-2"><style>td { color: red }</style></head><body><h1>Výpis</h1>
    <table><thead><tr><th>Day<th>Payee<th>Amount<th>Code</thead>
    <tr><td>31.01.2024<td><a href="x">Dvořák</a> &amp;
      syn<br>Brno<td>-1.200,50<td>007
    <tr><td>01.02.2024<td><table><tr><td>Post<td>office</table><td>3,00<td>&nbsp;</table>
    <p>Closing balance</p><table><tr><th>Fee<th>Cost</table><table><tr><td>Card<td>2<tr><td>Letter<td>5</table>"""
    rows = read("a.xls", page.encode("iso-8859-2"))
    assert [(row.sheet, row.values or row.text) for row in rows] == [
        ("Table 1", {"Day": "2024-01-31", "Payee": "Dvořák & syn\nBrno", "Amount": -1200.5, "Code": "007"}),
        ("Table 1", {"Day": "2024-02-01", "Payee": "Post office", "Amount": 3}),
        ("Table 1", "# Výpis\n\nClosing balance"),
        ("Table 2", {"Fee": "Card", "Cost": 2}),
        ("Table 2", {"Fee": "Letter", "Cost": 5}),
    ]
    assert [row.number for row in rows] == [2, 3, 4, 2, 3]


def test_a_table_inside_a_table_that_arranges_the_page(read):
    inner = "<table><tr><td>Item<td>Cost<tr><td>Tea<td>1,200</table>"
    rows = read("a.xls", f"<table><tr><td>Menu<td>Spring<tr><td>Drinks<td>{inner}</table>")
    # The comma may be a decimal mark.
    assert [row.values or row.text for row in rows] == [
        "Menu | Spring",
        "Drinks",
        {"Item": "Tea", "Cost": "1,200"},
    ]


def test_a_page_with_no_table_is_its_text(read):
    assert texts(read("a.xls", "<html><body><p>No payments in this period.")) == [
        "No payments in this period."
    ]


@pytest.mark.parametrize("name", ["xml.xls", "html.xls"])
def test_the_rows_of_an_export_are_limited(read, name):
    with pytest.raises(TooLarge, match="--max-table-rows"):
        read(name, WRITERS[name](PRICES), table_rows=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_delimited_text_under_the_suffix_xls(read, encoding):
    assert values(read("a.xls", "Item\tCost\r\nCafé, large\t3\r\n".encode(encoding))) == [
        {"Item": "Café, large", "Cost": 3}
    ]


@pytest.mark.parametrize(
    "content",
    [
        "2024-05-02,-3.20,Bus\n2024-05-03,-9.00,Cinema\n",
        '"02/05/2024","-3.20","*","","Bus"\n"13/05/2024","-9.00","*","101","Cinema"\n"14/05/2024","5","*","102","Gift"\n',
        "02.05.24;Bus;-3,20 €\n03.05.24;Kino;-9,00 €\n",
        "2 May 2024,Bus\n3 May 2024,Cinema\n",
        "2024-05-02,2000,Wages\n2024-05-03,12,Cinema\n",
        "Alien,1979\nHeat,1995\n",
        "Oats,n/a,2\nRye,4,3\n",
        "1,2,3\n4,5,6\n",
        "Vet,vet@example.org\nSchool,office@example.org\n",
        "2024-05-02,-3.20,Bus\n",
    ],
)
def test_a_csv_with_no_header_keeps_its_first_row(read, content):
    rows = read("a.csv", content)
    assert len(rows) == content.count("\n")
    assert all(re.fullmatch(r"column_\d", name) for row in rows for name in row.values)
    assert rows[0].text.startswith("column_1: " + re.split("[,;]", content)[0].strip('"'))


@pytest.mark.parametrize(
    "content",
    [
        "Country,2022,2023\nChad,17.7,18.3\n",
        "Crop,2022,2023\nOats,1990,2010\n",
        "Country,2023\nChad,18.3\n",
        "2022,2023\n5,6\n",
        "Town,1/22/20,1/23/20\nHull,0,1\n",
        "0,1,2\n7,3,9\n",
        "Size,10,20,30\nBolt,4,2,7\n",
        "Name,Age,100\nAda,36,12\n",
        "Name,Town\nAda,Hull\n",
        "text,5\nOats,6\n",
    ],
)
def test_a_csv_header_with_numbers_or_dates_stays_a_header(read, content):
    names = content.partition("\n")[0].split(",")
    (row,) = read("a.csv", content)
    assert set(row.values) == set(names) - {"text"}


def test_a_csv_header_of_two_rows_is_joined(read):
    rows = read("a.csv", "Flat,Gas,,Water,\n,Old,New,Old,New\nTop,1,2,3,4\n")
    assert values(rows) == [{"Flat": "Top", "Gas Old": 1, "Gas New": 2, "Water Old": 3, "Water New": 4}]


def test_a_cut_off_csv_with_no_header_is_refused(read):
    with pytest.raises(InvalidInput, match="Line 3 has 2 cells, but the first rows have 3"):
        read("a.csv", "2024-05-02,-3.20,Bus\n2024-05-03,-9.00,Cinema\n2024-05-04,-1")


def with_pictures(plan, *sizes):
    def more(_, sheet):
        for number, size in enumerate(sizes):
            Image.radial_gradient("L").resize(size).save(file := io.BytesIO(), "PNG")
            sheet.insert_image(number, 9, "a.png", {"image_data": file})

    return spreadsheets.xlsx(plan, more)


def test_the_pictures_and_embedded_files_of_xls_and_xlsx(tmp_path):
    def attached(content):
        (path := tmp_path / "a.xls").write_bytes(content)
        members = detection.by_content(path, path.name).reader.members(path, path.name, Limits())
        return [(member.name.rpartition(".")[2], b"".join(member.blocks())) for member in members]

    def drawing(flags, kind, content):
        return struct.pack("<HHI", flags, kind, len(content)) + content

    Image.new("L", (300, 200)).save(file := io.BytesIO(), "PNG")
    picture, pdf = file.getvalue(), b"%PDF-1.4 a receipt"
    group = drawing(15, 0xF000, drawing(2, 0xF007, bytes(36) + drawing(0, 0xF01E, bytes(17) + picture)))
    records = [(0x809, b"\0\6" + bytes(14)), (0xEB, group[:100]), (0x3C, group[100:]), (0x0A, b"")]
    stream = b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in records)
    assert attached(documents.ole({"Workbook": stream, "MBD01": {"CONTENTS": pdf}})) == [
        ("png", picture),
        ("pdf", pdf),
    ]
    embedded = {"xl/embeddings/oleObject1.bin": documents.ole({"CONTENTS": pdf})}
    assert attached(changed(spreadsheets.xlsx(PRICES), embedded)) == [("pdf", pdf)]


def test_a_code_is_found_as_shown_and_a_percentage_is_filtered_as_a_number(server):
    stored(server, "a.xls", spreadsheets.xml(PRICES), id="rents")
    assert (
        first_hit(server, "01067", filter={"Rate": {"$lt": 0.05}, "Postcode": "01067"})["id"]
        == "rents#Stock!2"
    )


def test_pictures_are_attachments_and_leave_with_their_workbook(server):
    *rows, picture = stored(server, "a.xlsx", with_pictures(PRICES, (300, 200), (16, 16)), id="rents")
    assert [row["id"] for row in rows] == ["rents#Stock!2", "rents#Stock!3"]
    assert re.fullmatch(r"rents#picture-\w{12}\.png", picture["id"])
    assert [part["modality"] for part in picture["parts"]] == ["image"]
    names, same = stored(server, "a.xlsx", with_pictures(Plan([]), (300, 200)), id="rents")
    assert f"rents#{names['text']}" == same["id"] == picture["id"]
    stored(server, "a.xlsx", spreadsheets.xlsx(PRICES), id="rents")
    assert set(server.items("c")) == {row["id"] for row in rows}


def test_a_tag_stays_on_a_row_that_moves_and_gains_a_note(server):
    stored(server, "a.xlsx", with_pictures(PRICES, (300, 200)), id="rents")
    server.ok("PATCH", "/collections/c/items/rents%23Stock!2", {"metadata": {"seen": True}})
    header, dresden, hamburg = PRICES.rows
    moved = Plan(
        [header, hamburg, dresden], PRICES.formats, notes={(2, 3): "Rises in May"}, box="Ask the agent"
    )
    stored(server, "a.xlsx", with_pictures(moved, (300, 200)), id="rents")
    assert [name for name, item in server.items("c").items() if item["metadata"].get("seen")] == [
        "rents#Stock!3"
    ]
