"""Tables, forms, comments, headers and footers in each format of document."""

import io
import zipfile

import docx
import pptx
import pytest
from docx.oxml import parse_xml

from app.media import pipe_tables
from app.media.formats import packages
from app.media.formats.documents import html, ole
from index.errors import InvalidInput
from tests import documents, laid_out
from tests.app.media.opened import pictures, text, texts
from tests.app.media.stored import first_hit, stored
from tests.laid_out import GREEN, RED, SPACES, changed, field, rtf, run

STATEMENT = """| Date | Payee | Paid in | Paid out |
| --- | --- | --- | --- |
| 3 May | Seeds | | 4.20 |
| 3 May | Refund | 9.00 | |"""


def made(name):
    return {"form.docx": laid_out.form, "deck.pptx": laid_out.deck}.get(
        name, lambda: laid_out.converted(name)
    )()


@pytest.mark.parametrize("name", ["form.docx", "form.doc", "form.odt", "form.fodt", "form.rtf"])
def test_a_form_is_read_as_it_is_shown(name):
    wanted = [
        "Soak for 2-6 hours in rainwater",
        "☑ Shed ☐ Hens",
        "☑ Water ☐ Compost",
        "Plot: whole",
        "Keep at 5° until April",
        "Gate code inside",
        STATEMENT,
        "Rent is due.",
        "Ask about the discount.",
        "Allotment Society",
        "Charity 5512",
    ]
    if name == "form.rtf":  # LibreOffice saved neither the tick nor the text box. `test_rtf` has both.
        wanted[1] = "☐ Shed ☐ Hens"
        wanted.remove("Gate code inside")
    read = text(made(name), name).replace("\u2011", "-").split("\n\n")
    assert sorted(read) == sorted(wanted)
    assert read[:5] == wanted[:5]
    assert pictures(made(name), name) == [(None, RED), (None, GREEN)]


@pytest.mark.parametrize("name", ["deck.pptx", "deck.ppt", "deck.odp", "deck.fodp"])
def test_slides_keep_their_tables_and_comments_and_one_footer(name):
    slides = [slide.removeprefix("## ").replace("\n\nimage.png", "") for slide in texts(made(name), name)]
    assert slides == [
        f"Accounts\n\n{STATEMENT}\n\nVillage hall committee",
        "Roof\n\nGet a second quote.",
        "Plans",
    ]
    assert pictures(made(name), name) == [(1, RED), (3, GREEN)]


def test_a_range_is_found_whichever_hyphen_it_has(server):
    for name in ("form.docx", "form.odt"):
        (item,) = stored(server, name, made(name))
        assert first_hit(server, '"2-6" rainwater', filter={"_file.name": name})["id"] == item["id"]


def test_a_slide_has_threaded_comments_symbols_and_its_layouts_fixed_text():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    for words in ("Parish council", "\uf0fe Agreed"):
        shape = slide.shapes.add_textbox(0, 0, 9, 9)
        shape.text = words
    spaces = pptx.oxml.ns.nsdecls("a")
    properties = shape.text_frame.paragraphs[0].runs[0].font._element
    properties.append(pptx.oxml.parse_xml(f'<a:sym {spaces} typeface="Wingdings"/>'))
    slide.slide_layout.shapes._spTree.append(slide.shapes[0]._element)
    body = "<c:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></c:txBody>".format
    laid_out.add_comments(
        slide,
        f'<c:cmLst {spaces} xmlns:c="http://schemas.microsoft.com/office/powerpoint/2018/8/main"><c:cm><c:replyLst>'
        f"<c:reply>{body('On Monday.')}</c:reply></c:replyLst>{body('When?')}</c:cm></c:cmLst>",
    )
    assert text(documents.saved(deck)) == "☑ Agreed\n\nParish council\n\nWhen?\n\nOn Monday."


@pytest.mark.parametrize(
    ("name", "member", "kept"),
    [
        ("form.docx", "word/comments.xml", "Allotment Society"),
        ("form.docx", "word/header1.xml", "Ask about the discount."),
        ("form.odt", "styles.xml", "Ask about the discount."),
        ("deck.pptx", "ppt/comments/comment257.xml", "Village hall committee"),
    ],
)
def test_a_damaged_extra_costs_nothing_else(name, member, kept):
    assert member in zipfile.ZipFile(io.BytesIO(made(name))).namelist()
    read = text(changed(made(name), {member: "<cut"}))
    assert STATEMENT in read
    assert kept in read


def control(checked, glyph):
    state = f'<w:sdtPr><w14:checkbox {SPACES}><w14:checked w14:val="{checked}"/></w14:checkbox></w:sdtPr>'
    return f"<w:sdt>{state}<w:sdtContent>{run(glyph)}</w:sdtContent></w:sdt>"


IN_WORD = {
    "☑ Yes ☐ No": control(1, "☒") + run("Yes ") + control(0, "☐") + run("No"),
    "☑ Yes": laid_out.box('<w:default w:val="1"/>') + run("Yes"),
    "☐ No": laid_out.box('<w:default w:val="1"/><w:checked w:val="0"/>') + run("No"),
    "☑ Typed": run("þ", '<w:rFonts w:ascii="Wingdings" w:hAnsi="Wingdings"/>') + run("Typed"),
    "☑ Second font": laid_out.symbol("Wingdings 2", "F052") + run("Second font"),
    "1 2": run("1") + laid_out.symbol("Webdings", "F034") + run("2"),
    "5 μg": run("5 ") + field(r'SYMBOL 109 \f "Symbol"') + run("g"),
    "Type your name": field("MACROBUTTON NoMacro Type your name"),
    "Summer fair": f'<w:r><w:pict><v:shape {SPACES}><v:textpath string="Summer fair"/></v:shape></w:pict></w:r>',
}


@pytest.mark.parametrize("wanted", IN_WORD)
def test_word_shows_boxes_symbols_and_word_art(wanted):
    assert text(documents.word(IN_WORD[wanted])) == wanted


def test_word_keeps_a_header_of_two_rows_and_the_rows_of_a_repeating_section():
    document = docx.Document()
    table = document.add_table(4, 3)
    table.cell(0, 0).merge(table.cell(0, 2)).text = "Harvest"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Crop"
    table.cell(1, 1).merge(table.cell(1, 2)).text = "Kilos"
    for (row, column), value in {(2, 1): "2023", (2, 2): "2024", (3, 0): "Leeks", (3, 2): "12"}.items():
        table.cell(row, column).text = value
    last = table.rows[3]._tr
    last.addprevious(section := parse_xml(f"<w:sdt {SPACES}><w:sdtContent/></w:sdt>"))
    section[0].append(last)
    wanted = pipe_tables.written(["Crop", "Kilos 2023", "Kilos 2024"], [["Leeks", "", "12"]])
    assert text(documents.saved(document)) == f"Harvest\n\n{wanted}"


TABLES = {
    "<tr><th>Date<th>Payee<th>Paid in<th>Paid out<tr><td rowspan=2>3 May<td>Seeds<td><td>4.20"
    "<tr><td>Refund<td>9.00<td>&nbsp;": STATEMENT,
    "<caption>Fees</caption><tr><td>Item<td>Net<td>Gross<tr><td colspan=2>Total<td><p>9<p>a|b": (
        "Fees\n\n| Item | Net | Gross |\n| --- | --- | --- |\n| Total | | 9 a\\|b |"
    ),
    "<thead><tr><td><td colspan=2>Kilos<tr><td>Crop<td>2023<td>2024<tbody><tr><th>Leeks<td><td>12": (
        "| Crop | Kilos 2023 | Kilos 2024 |\n| --- | --- | --- |\n| Leeks | | 12 |"
    ),
    "<tr><th>Height<td>2 m<tr><th>Weight<td>9 kg": "| Height | 2 m |\n| Weight | 9 kg |",
    "<tr><th>Room<th>Sizes<tr><td>Hall<td><table><tr><td>w<td>h<tr><td>3<td>4</table>": (
        "| Room | Sizes |\n| --- | --- |\n| Hall | w, h; 3, 4; |"
    ),
    # The tables that only arrange a page.
    "<tr><td>Dear Ann,<tr><td>Your order has left.": "Dear Ann,\n\nYour order has left.",
    "<tr><td>Shop<td>View online<tr><td colspan=2>Your order has left.": "Shop\tView online\n\nYour order has left.",
    "<tr><td>Home<td>News<tr><td>Links<td><h2>Fair</h2><p>On Sunday.": "Home\tNews\n\nLinks\n\n## Fair\n\nOn Sunday.",
    "<tr><td>Menu<td><table><tr><td>Tea<td>Price<tr><td>Green<td>3</table><tr><td>Top<td>End": (
        "Menu\n\n| Tea | Price |\n| --- | --- |\n| Green | 3 |\n\nTop\tEnd"
    ),
}


@pytest.mark.parametrize("rows", TABLES, ids=range(len(TABLES)))
def test_a_web_page_keeps_the_cells_of_data_tables(rows):
    assert html.text_of(f"<table>{rows}</table>") == TABLES[rows]


def test_a_table_that_says_it_is_for_layout_is_prose():
    assert html.text_of('<table role="presentation"><tr><td>Tea<td>3<tr><td>Bun<td>2') == "Tea\t3\n\nBun\t2"


@pytest.mark.parametrize("row", ["<tr><td colspan=1000 rowspan=1000>a<td>b", "<table><tr><td>a<td>b"])
def test_huge_spans_and_deep_tables_do_not_multiply_the_text(row):
    read = html.text_of("<table>" + row * 500)
    assert (read.count("a"), read.count("b")) == (500, 500)
    assert len(read) < 5000


def test_a_web_form_shows_its_boxes():
    page = "<label><input type=checkbox checked>Gift wrap</label> <input type=RADIO>Post&shy;age"
    assert html.text_of(page) == "☑ Gift wrap ☐ Postage"


def test_a_book_keeps_its_tables_and_a_chapter_that_is_not_xhtml():
    cells = "<tr><td>Day</td><td>High</td><td>Low</td></tr><tr><td>Monday</td><td/><td>0.4</td></tr>"
    book = changed(
        documents.book(f"</p><table>{cells}</table><p>", "", "Third"), {"1.xhtml": "<p>Second<br>line"}
    )
    table = pipe_tables.written(["Day", "High", "Low"], [["Monday", "", "0.4"]])
    assert texts(book) == [table, "Second\nline", "Third"]


def rtf_box(settings):
    return rf"{{\field{{\*\fldinst FORMCHECKBOX {{\*\formfield{{\fftype1{settings}}}}}}}{{\fldrslt }}}}"


IN_RTF = {
    "☑ Yes ☐ No ☑ Later": rtf(
        rtf_box(r"\ffres1\ffdefres0") + "Yes " + rtf_box(r"\ffres0\ffdefres1") + "No " + rtf_box(r"\ffres25\ffdefres1") + "Later"
    ),
    "☑ Tea ☐ Milk 5 μg": rtf(r"{\f1\'fe}Tea {\f1\uc0\u-3928}Milk 5 \f2 m\f0 g"),
    "Plot rent\n\nPaid": rtf(r"Plot{\shp{\*\shpinst{\shptxt\pard Paid\par}}{\shprslt Paid}} rent\par"),
    "Text\n\nWhy?\n\nSociety\n\nCharity": rtf(
        r"{\headerf Society\par}{\header Society\par}{\footer{\shp{\*\shpinst{\shptxt Charity\par}}}}"
        r"Te{\v\chatn{\*\annotation Why?}}xt\par"
    ),
    "Pay now": rtf(r"Pay \v later\emdash\v0 {\deleted never}now"),
    "A stray mark": rtf(r"{\b\*\cs7 A stray mark}"),
    "Café": rtf(r"Caf\'8e", r"\mac"),
    "می\u200cروم": rtf(r"\u1605?\u1740?\zwnj\u1585?\u1608?\u1605?"),
    "Łódź": rtf(r"{\upr{L\'f3dz}{\*\ud{\u321?\'f3d\u378?}}}"),
    "Before after": rtf(r"Before {\pict\wmetafile8\bin3 }{}}after"),
}  # fmt: skip


@pytest.mark.parametrize("wanted", IN_RTF, ids=range(len(IN_RTF)))
def test_rtf(wanted):
    assert text(IN_RTF[wanted]) == wanted


def open_text(body, members=None):
    names = {"office": "office", "text": "text", "draw": "drawing", "form": "form", "table": "table"}
    spaces = " ".join(f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in names.items())
    page = (
        f'<office:document-content {spaces} xmlns:xlink="http://www.w3.org/1999/xlink"><office:body><office:text>{{}}'
        "</office:text></office:body></office:document-content>"
    ).format
    inner = {name: page(content) for name, content in (members or {}).items()}
    return documents.zipped(
        {"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": page(body)} | inner
    )


IN_WRITER = {
    "☑ Shed\n\n☐ Hens": open_text(
        '<office:forms><form:form><form:checkbox form:id="a" form:label="Shed" form:current-state="checked"/>'
        '<form:checkbox form:id="b" form:label="Hens"/></form:form></office:forms>'
        '<draw:control draw:control="a"/><text:p><draw:control draw:control="b"/></text:p>'
    ),
    "On the page\n\nBody\n\nIn a star": open_text(
        "<draw:frame><draw:text-box><text:p>On the page</text:p></draw:text-box></draw:frame>"
        "<text:p>Bo<draw:custom-shape><text:p>In a star</text:p></draw:custom-shape>dy</text:p>"
    ),
    "See:\n\nInner text": open_text(
        '<text:p>See:<draw:frame><draw:object xlink:href="./Object 1"/></draw:frame></text:p>',
        {"Object 1/content.xml": "<text:p>Inner text</text:p>"},
    ),
    "From 2002": documents.zipped(
        {
            "META-INF/manifest.xml": '<manifest><entry media-type="application/vnd.sun.xml.writer"/></manifest>',
            "content.xml": '<office:document-content xmlns:office="http://openoffice.org/2000/office" '
            'xmlns:text="http://openoffice.org/2000/text"><office:body><text:p>From<text:tab-stop/>2002</text:p>'
            "</office:body></office:document-content>",
        }
    ),
}


@pytest.mark.parametrize("wanted", IN_WRITER, ids=range(len(IN_WRITER)))
def test_opendocument(wanted):
    assert text(IN_WRITER[wanted]) == wanted


def test_word_xml_is_read_as_a_document():
    start = '<?xml version="1.0"?><?mso-application progid="Word.Document"?>'
    old = (
        f'{start}<w:wordDocument xmlns:w="http://schemas.microsoft.com/office/word/2003/wordml" xmlns:x="urn:x"><w:body>'
        f"<x:sect><w:p>{run('See ')}<w:hlink>{run('the rules')}</w:hlink></w:p>"
        f"<w:sectPr><w:ftr><w:p>{run('Charity')}</w:p></w:ftr></w:sectPr></x:sect></w:body></w:wordDocument>"
    )
    assert text(old.encode(), "a.doc") == "See the rules\n\nCharity"
    new = (
        f'{start}<k:package xmlns:k="http://schemas.microsoft.com/office/2006/xmlPackage"><k:part k:name="/word/document.xml">'
        f"<k:xmlData><w:document {SPACES}><w:body><w:p>{run('Rules')}</w:p></w:body></w:document></k:xmlData></k:part></k:package>"
    )
    assert text(new.encode(), "a.xml") == "Rules"


def test_powerpoint_95_is_refused_by_name_unless_it_has_the_newer_form_too():
    old = {"PowerPoint Document": b"old", "Current User": b"old", "PersistentStorage Directory": b"old"}
    with pytest.raises(InvalidInput, match="PowerPoint 95"):
        text(documents.ole(old))
    newer = packages.open_ole(io.BytesIO(made("deck.ppt")))
    assert texts(ole.written(old | {"PP97_DUALSTORAGE": ole.tree_of(newer, newer.root)}))[2] == "Plans"
