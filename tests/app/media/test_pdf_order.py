"""The order in which a PDF's text is read, its running heads, and its broken words."""

import random
import textwrap

import pytest

from tests.pdfs import document, lines, mapped_font, read, sections, text

BOILER = (
    "The boiler stands in the cellar and heats the whole house through the winter. Its pressure should stay between "
    "one and two bars, and the gauge is on the front. If the needle falls, open the filling loop until it rises again."
)
GARDEN = (
    "Behind the house there is a garden with two apple trees and a pond. The trees are pruned in February, before the "
    "buds open, and the pond is cleared of leaves every autumn so that the fish have air under the ice."
)
ROOF = (
    "The roof was laid in slate some ninety years ago and has been patched twice since then. After a storm, look for "
    "slipped slates from the far side of the road, and clear the gutters before the water finds another way down."
)
TITLE = "Notes for the next owner of this house, from the cellar up to the roof"


def by_height(operators):
    return sorted(operators, key=lambda line: (-float(line.split()[5]), float(line.split()[4])))


def shuffled(operators):
    return random.Random(1).sample(operators, len(operators))


ORDERS = pytest.mark.parametrize("drawn", [list, by_height, shuffled, lambda operators: operators[::-1]])


def words(page):
    return " ".join(page.split())


@ORDERS
@pytest.mark.parametrize("columns", [(BOILER, GARDEN), (BOILER, GARDEN, ROOF)])
def test_columns_are_read_one_after_another_between_their_title_and_their_ending(tmp_path, drawn, columns):
    width = 520 // len(columns)
    page = [text(50, 130, TITLE, 15)]
    for at, column in enumerate(columns):
        page += lines(50 + width * at, 160, column, width // 5 - 3)
    page += lines(50, 300, ROOF.upper(), 80)
    assert words(*read(tmp_path, drawn(page))) == " ".join([TITLE, *columns, ROOF.upper()])


@ORDERS
def test_a_sidebar_is_not_mixed_into_the_text_beside_it(tmp_path, drawn):
    sidebar = ["Who to call", "Plumber", "Roofer", "Gardener", "Chimney sweep"]
    page = lines(50, 160, f"{BOILER} {GARDEN}", 64) + [
        text(420, 160 + 12 * at, line) for at, line in enumerate(sidebar)
    ]
    assert words(*read(tmp_path, drawn(page))) == " ".join([BOILER, GARDEN, *sidebar])


def test_a_word_is_joined_across_columns_and_past_a_footnote(tmp_path):
    first = [
        *lines(50, 160, BOILER),
        text(50, 220, "The last owner also left a large green-"),
        text(50, 260, "1 See the deeds.", 7),
    ]
    second = [text(320, 160, "house, which stands in the garden, and"), *lines(320, 172, f"{ROOF} {GARDEN}")]
    page = words(*read(tmp_path, first + second))
    assert "a large greenhouse, which" in page
    assert page.endswith("under the ice. 1 See the deeds.")


@pytest.mark.parametrize("turn", [b"0 1 -1 0 612 0 cm ", b"-1 0 0 -1 612 792 cm ", b"0 -1 1 0 -180 700 cm "])
@pytest.mark.parametrize("page", [b"", b"/Rotate 90"])
def test_a_rotated_page_is_read_upright(tmp_path, turn, page):
    columns = by_height(lines(50, 400, BOILER) + lines(320, 400, GARDEN))
    assert words(*read(tmp_path, [turn, *columns], page=page)) == f"{BOILER} {GARDEN}"


@ORDERS
def test_an_address_stays_whole_and_is_no_table(tmp_path, drawn):
    address = ["Ms R Okafor", "3 Mill Lane", "Leeds", "LS1 4AB"]
    details = ["Invoice no: 4471", "Date: 3 March 2024", "Account: 99120"]
    page = [
        text(x, 160 + 12 * at, line)
        for x, block in ((50, address), (400, details))
        for at, line in enumerate(block)
    ]
    assert read(tmp_path, drawn(page)) == ["\n".join(address + details)]


def test_labels_that_are_drawn_before_their_values_stand_beside_them(tmp_path):
    pairs = [("Holder", "Ruth Okafor"), ("Vehicle", "Red van"), ("Cover", "Third party")]
    page = [
        text(x, 160 + 14 * at, pair[side])
        for side, x in enumerate((50, 200))
        for at, pair in enumerate(pairs)
    ]
    assert read(tmp_path, page) == ["Holder Ruth Okafor\nVehicle Red van\nCover Third party"]


def test_columns_of_hebrew_are_read_from_the_right(tmp_path):
    # The font's small letters stand for Hebrew's, and are drawn from the left as a typesetter draws them.
    hebrew = {code: chr(0x5D0 + code - ord("a")) for code in range(ord("a"), ord("z") + 1)}
    font, table = mapped_font(hebrew | {32: " "}, 3)
    columns = [[f"{first}{each} bcd efgh ijk lmno pqr stuv" for each in "abcde"] for first in "ab"]
    page = [
        text(x, 160 + 12 * at, line[::-1], font="X")
        for x, column in zip((320, 50), columns, strict=True)
        for at, line in enumerate(column)
    ]
    wanted = "\n".join(columns[0] + columns[1]).translate(hebrew)
    assert read(tmp_path, by_height(page), objects=[table], font=font) == [wanted]


def test_japanese_that_is_written_downwards_is_read_in_its_lines(tmp_path):
    written = ["吾輩は猫である", "名前はまだ無い"]
    codes = {each: code for code, each in enumerate(dict.fromkeys("".join(written)), 65)}
    font, table = mapped_font({code: each for each, code in codes.items()}, 3)
    page = [
        text(300 - 18 * x, 300 + 11 * y, chr(codes[each]), font="X")
        for x, line in enumerate(written)
        for y, each in enumerate(line)
    ]
    assert read(tmp_path, page, objects=[table], font=font) == ["\n".join(written)]


def test_text_that_is_printed_twice_for_a_shadow_is_read_once(tmp_path):
    page = [
        text(50, 200, "Summer fair", 20),
        text(50, 300, "Saturday"),
        text(51, 201, "Summer fair", 20, "B"),
    ]
    assert read(tmp_path, page) == ["Summer fair\nSaturday"]


@pytest.mark.parametrize(
    "foot", ["{}", "- {} -", "Page {} of 3", "Seite {}", "House notes | {}", "{}/3", "Notes on the house {}"]
)
def test_running_heads_and_page_numbers_are_kept_on_their_first_page(tmp_path, foot):
    bodies = BOILER, GARDEN, ROOF
    pages = [
        [text(50, 40, "Mill Lane handbook"), *lines(50, 90, body), text(290, 760, foot.format(at), 8)]
        for at, body in enumerate(bodies, 1)
    ]
    first, *others = map(words, read(tmp_path, *pages))
    assert (first, others) == (f"Mill Lane handbook {BOILER} {foot.format(1)}", [GARDEN, ROOF])


def test_each_chapter_keeps_its_own_running_head_once(tmp_path):
    heads = "Heating", "Heating", "Outdoors", "Outdoors"
    pages = [
        [text(50, 40, head), text(540, 40, str(at)), *lines(50, 90, BOILER)]
        for at, head in enumerate(heads, 1)
    ]
    found = [words(page).removesuffix(BOILER) for page in read(tmp_path, *pages)]
    assert found == ["Heating 1 ", "", "Outdoors ", ""]


@pytest.mark.parametrize(
    "line",
    [
        ["Invoice 100{}"],
        ["Invoice no.", "{}"],
        ["Question {}"],
        ["This is the text of page {}"],
        ["Balance carried forward", "250.00"],
        ["Reference", "7730{}"],
    ],
)
@pytest.mark.parametrize("y", [40, 760])
def test_content_at_a_page_s_edge_is_not_taken_for_a_running_head(tmp_path, line, y):
    pages = [
        [*(text(50 + 300 * x, y, part.format(at)) for x, part in enumerate(line)), *lines(50, 200, BOILER)]
        for at in (1, 2, 3)
    ]
    for at, page in zip((1, 2, 3), read(tmp_path, *pages), strict=True):
        assert " ".join(line).format(at) in page
        assert BOILER in words(page)


@pytest.mark.parametrize("pages", [["Admit one", "Admit one"], ["Page 1", "Page 2"]])
def test_a_page_s_only_words_are_kept(tmp_path, pages):
    assert read(tmp_path, *([text(50, 60, page)] for page in pages)) == pages


def test_a_picture_under_a_running_head_is_still_a_picture(tmp_path):
    picture = b"q 400 0 0 400 90 200 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 40> EI Q "
    pages = [
        [text(50, 40, "Album"), *body, text(290, 760, str(at))]
        for at, body in enumerate([lines(50, 90, ROOF), [picture]], 1)
    ]
    assert [each.modality for each in sections(tmp_path, document(*pages))] == ["text", "image"]


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ("an inter-", "national call", "an international call"),
        ("a soft hy\xad", "phen", "a soft hyphen"),
        ("a self-", "employed roofer", "a self-employed roofer"),
        ("her mother-in-", "law", "her mother-in-law"),
        ("the Anglo-", "Saxon hoard", "the Anglo-Saxon hoard"),
        ("a 12-", "month lease", "a 12-month lease"),
        ("both pre-", "and post-war", "both pre- and post-war"),
        ("a heat-pump or a heat-", "pump", "a heat-pump or a heat-pump"),
        ("a dash -", "and more", "a dash -\nand more"),
    ],
)
def test_a_broken_word_is_joined_and_a_true_hyphen_stays(tmp_path, first, second, wanted):
    assert read(tmp_path, [text(50, 212, second), text(50, 200, first)]) == [wanted]


def test_a_word_that_is_broken_across_pages_is_whole_on_the_second(tmp_path):
    pages = [
        [text(50, 400, line), text(290, 760, str(at))]
        for at, line in enumerate(["Ask the sur-", "veyor first."], 1)
    ]
    assert read(tmp_path, *pages)[1] == "surveyor first."


def test_text_at_an_impossible_position_does_not_lose_its_page(tmp_path):
    huge = b"3%s.0 0 0 3%s.0 0 0 cm " % (b"0" * 38, b"0" * 38)
    page = [
        text(50, 200, "Sound words"),
        huge,
        *(text(x, y, "astray") for x in (50, 300) for y in (300, 312)),
    ]
    assert "Sound words" in read(tmp_path, page)[0]


@pytest.mark.parametrize("pairs", [1, 3])
@pytest.mark.parametrize(
    "above", ["Mill Energy\nMs R Okafor\n3 Mill Lane, Leeds LS1 4AB", textwrap.fill(BOILER, 48)]
)
def test_values_stay_beside_their_labels_below_a_narrow_block(tmp_path, above, pairs):
    rows = [("Bill date", "28 Feb 2023"), ("Tariff", "Steady Saver"), ("Meter", "In the hall")][:pairs]
    rows = [*((line,) for line in above.split("\n")), *rows, ("Thank you",)]
    page = [
        text(x, 200 + 14 * at, cell)
        for at, row in enumerate(rows)
        for x, cell in zip((50, 330), row, strict=False)
    ]
    assert read(tmp_path, page) == ["\n".join(map(" ".join, rows))]
