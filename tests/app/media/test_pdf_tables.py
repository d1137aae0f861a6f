"""The tables in a PDF, and the things that only look like tables."""

import pytest

from tests.app.media.stored import stored
from tests.app.media.test_pdf_order import ORDERS
from tests.pdfs import amount, document, lines, read, rule, text

HEADER = "| Date | Details | Paid out | Paid in | Balance |\n| --- | --- | --- | --- | --- |\n"
EDGES = 50, 110, 330, 410, 490, 570


def header(y, font="F"):
    return [
        text(x + 4, y, name, font=font)
        for x, name in zip(EDGES, ["Date", "Details", "Paid out", "Paid in", "Balance"], strict=False)
    ]


def row(y, date, details, *amounts):
    """The headings stand at the left of their cells, and the amounts at the right."""
    cells = [text(54, y, date)] if date else []
    cells += [text(114, y + 12 * at, line) for at, line in enumerate(details.split("\n"))]
    return cells + [amount(x - 4, y, number) for x, number in zip(EDGES[3:], amounts, strict=True) if number]


def written(*rows):
    return "\n".join(
        "|" + "".join(f" {' '.join(cell.split())} |" if cell else " |" for cell in each) for each in rows
    )


RENT = "01 Mar", "Rent", "500.00", "", "1,500.00"
REFUND = "02 Mar", "Refund of the deposit for the\nhire of a van", "", "80.00", "1,580.00"
BAKER = "", "Baker", "4.20", "", ""
SALARY = "28 Mar", "Salary", "", "2,604.74", "4,180.54"


@ORDERS
@pytest.mark.parametrize("is_ruled", [False, True])
def test_an_amount_stays_under_its_heading(tmp_path, drawn, is_ruled):
    heights = 220, 236, 264, 280
    cells = header(204) + [
        cell for y, each in zip(heights, (RENT, REFUND, BAKER, SALARY), strict=True) for cell in row(y, *each)
    ]
    rules = [rule(50, y - 11, 570, y - 11) for y in (204, *heights, 296)] + [
        rule(x, 193, x, 285) for x in EDGES
    ]
    page = drawn([text(50, 170, "Your statement", 14), *cells, text(50, 320, "Your deposits are protected.")])
    (found,) = read(tmp_path, page + rules * is_ruled)
    assert (
        found
        == f"Your statement\n\n{HEADER}{written(RENT, REFUND, BAKER, SALARY)}\n\nYour deposits are protected."
    )


def test_a_table_that_is_drawn_column_by_column_keeps_its_rows(tmp_path):
    cells = header(204) + row(218, *RENT) + row(232, *SALARY) + row(246, *BAKER)
    page = sorted(cells, key=lambda cell: float(cell.split()[4]) // 82)
    assert read(tmp_path, page) == [HEADER + written(RENT, SALARY, BAKER)]


@ORDERS
def test_each_table_stands_under_its_own_heading(tmp_path, drawn):
    page, wanted = [], []
    for y, firm, dividend in ((200, "Alder Ltd", "900"), (250, "Birch Ltd", "5")):
        page += [text(60, y, firm), text(60, y + 14, "Year"), text(170, y + 14, "Dividend")]
        page += [text(60, y + 28, "2023"), text(170, y + 28, dividend)]
        wanted += [firm, f"| Year | Dividend |\n| --- | --- |\n| 2023 | {dividend} |"]
    assert read(tmp_path, drawn(page)) == ["\n\n".join(wanted)]


def test_a_header_of_two_lines_is_one_header(tmp_path):
    top = [text(385, 192, "Paid"), text(465, 192, "Paid")]
    top += [
        text(x, 204, name)
        for x, name in ((54, "Date"), (114, "Details"), (390, "out"), (477, "in"), (530, "Balance"))
    ]
    assert read(tmp_path, top + row(220, *RENT) + row(236, *SALARY)) == [HEADER + written(RENT, SALARY)]


def test_an_amount_beside_the_last_line_of_its_details_joins_them(tmp_path):
    page = (
        header(204) + row(216, "01 Mar", "Card payment", "", "", "") + row(228, "", "Baker", "4.20", "", "")
    )
    page += row(240, "", "Transfer", "", "", "") + row(252, "", "Ruth", "", "9.00", "4.80")
    rows = ("01 Mar", "Card payment Baker", "4.20", "", ""), ("", "Transfer Ruth", "", "9.00", "4.80")
    assert read(tmp_path, page) == [HEADER + written(*rows)]


@pytest.mark.parametrize("rest", [[SALARY], [BAKER, RENT]])
def test_a_table_that_goes_on_without_its_header_gets_it_again(tmp_path, rest):
    head = [text(50, 30, "Mill Bank")]
    first = head + header(690) + row(704, *RENT) + row(718, *SALARY)
    second = head + [cell for at, each in enumerate(rest) for cell in row(80 + 14 * at, *each)]
    assert read(tmp_path, first, second, second)[1:] == [HEADER + written(*rest)] * 2


def test_another_table_on_the_next_page_keeps_its_own_header(tmp_path):
    fees = [
        text(54, 80, "Due"),
        text(114, 80, "Fee"),
        text(380, 80, "Cost"),
        *row(94, "01 Apr", "Card", "2.00", "", ""),
    ]
    found = read(tmp_path, header(690) + row(704, *RENT) + row(718, *SALARY), fees)[1]
    assert found == "| Due | Fee | Cost |\n| --- | --- | --- |\n| 01 Apr | Card | 2.00 |"


def test_a_header_on_every_page_is_not_taken_for_a_running_head(tmp_path):
    page = header(40, "B") + row(66, *RENT) + row(80, *SALARY)
    assert read(tmp_path, page, page, page) == [HEADER + written(RENT, SALARY)] * 3


def test_cells_of_prose_stay_in_their_rows(tmp_path):
    rows = [
        (
            "The pump hums but no water comes out of the tap",
            "Air is trapped in the housing, so open the bleed screw until water runs",
        ),
        (
            "The pump stops after a minute and starts again",
            "The motor is too hot, so clear the vents and let it cool for an hour",
        ),
    ]
    page = [text(50, 200, "Problem", font="B"), text(260, 200, "What to do", font="B")]
    for at, (problem, cure) in enumerate(rows):
        page += lines(50, 220 + 34 * at, problem, 30) + lines(260, 220 + 34 * at, cure, 42)
    assert read(tmp_path, page) == ["| Problem | What to do |\n| --- | --- |\n" + written(*rows)]


@pytest.mark.parametrize(
    "rows",
    [
        [("•", "Two eggs"), ("•", "Some flour"), ("•", "A pint of milk")],
        [("1.", "Beat the eggs"), ("2.", "Add the flour"), ("3.", "Fry")],
        [("Name:", "Ruth", "Born:", "1980"), ("Town:", "Leeds", "Since:", "2011")],
        [
            ("1", "Heating . . . . . . . . .", "3"),
            ("2", "Garden . . . . . . . . .", "7"),
            ("3", "Roof . . . . . . . . .", "9"),
        ],
        [
            ("int", "width;", "/* across */"),
            ("int", "height;", "/* down */"),
            ("char", "name;", "/* short */"),
        ],
    ],
)
def test_lists_labels_and_programs_are_no_tables(tmp_path, rows):
    page = [
        text(x, 200 + 14 * at, cell)
        for at, each in enumerate(rows)
        for x, cell in zip((50, 90, 250, 300), each, strict=False)
    ]
    assert read(tmp_path, page) == ["\n".join(map(" ".join, rows))]


def test_each_passage_of_a_long_table_has_its_header(server):
    page = header(60) + [
        cell
        for at in range(55)
        for cell in row(
            72 + 12 * at,
            "01 Mar",
            f"Payment to shop {at} in the high street of the town",
            f"{at}.50",
            "",
            "1,000.00",
        )
    ]
    (item,) = stored(server, "statement.pdf", document(page))
    assert len(item["parts"]) > 1
    assert all(part["text"].startswith(HEADER) for part in item["parts"])


def test_tables_side_by_side_stand_under_their_own_headings(tmp_path):
    rows = [
        ("Alder Ltd", "", "Birch Ltd"),
        ("Year", "Dividend") * 2,
        ("2022", "800", "2022", "4"),
        ("2023", "900", "2023", "5"),
    ]
    page = [
        text(x, 200 + 14 * at, cell)
        for at, each in enumerate(rows)
        for x, cell in zip((50, 120, 320, 390), each, strict=False)
    ]
    table = "| Year | Dividend |\n| --- | --- |\n| 2022 | {} |\n| 2023 | {} |"
    assert read(tmp_path, page) == [
        f"Alder Ltd\n\n{table.format(800, 900)}\n\nBirch Ltd\n\n{table.format(4, 5)}"
    ]
