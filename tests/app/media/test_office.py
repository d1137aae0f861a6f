import docx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import OxmlElement
from docx.oxml.ns import qn

from tests import documents
from tests.app.media.stored import first_hit, refusal, stored, text_of


def content(name, made):
    return made() if name.endswith("x") else documents.converted(name)


@pytest.mark.parametrize("name", ["letter.docx", "letter.doc", "letter.odt", "letter.rtf"])
def test_a_letter_is_the_same_in_each_format(server, name):
    (item,) = stored(server, "no extension", content(name, documents.letter))
    assert item["text"].removeprefix("# ") == "Findings\n\nThe flashing by the café's chimney has split."
    wanted = {"_file.title": "Roof repair", "_file.author": "The caretaker"}
    assert first_hit(server, "caretaker", filter=wanted)["id"] == item["id"]


@pytest.mark.parametrize("name", ["deck.pptx", "deck.ppt", "deck.odp"])
def test_a_hit_gives_its_slide_and_notes_count(server, name):
    (item,) = stored(server, name, content(name, documents.presentation))
    assert [part["span"]["slide"] for part in item["parts"]] == [1, 3]
    hit = first_hit(server, "scratter")
    assert hit["span"]["slide"] == 3
    assert "Pressing apples" in hit["text"] == item["text"][hit["span"]["start"] : hit["span"]["end"]]


@pytest.mark.parametrize("name", ["costs.xlsx", "costs.xls", "costs.ods"])
def test_a_hit_gives_its_sheet_and_row(server, name):
    rows = stored(server, name, content(name, documents.workbook), id="book")
    assert [row["id"] for row in rows] == [
        "book#Costs!1",
        "book#Costs!4",
        "book#Costs!5",
        "book#To buy!1",
        "book#To buy!2",
    ]
    hit = first_hit(server, "worktop", filter={"price": {"$gt": 400}, "paid": "2024-03-09"})
    assert (hit["span"], hit["text"]) == (
        {"sheet": "Costs", "row": 4},
        "item: Worktop\nprice: 410.5\npaid: 2024-03-09",
    )
    assert first_hit(server, "grout")["span"] == {"sheet": "To buy", "row": 1}


def test_a_new_workbook_takes_the_rows_of_the_old_with_it(server):
    stored(server, "a.xlsx", documents.workbook(), id="book")
    stored(
        server,
        "a.xlsx",
        documents.workbook({"Costs": [[], [None, "item", "n"], [None, "Sink", 1]]}),
        id="book",
    )
    assert {name: item["metadata"].get("n") for name, item in server.items("c").items()} == {
        "book#Costs!3": 1
    }


def test_a_hit_gives_its_chapter(server):
    (item,) = stored(
        server, "a.epub", documents.book("Neap tides are weak.", "", "Spring tides flood the slipway.")
    )
    assert (item["title"], item["metadata"]["_file"]["author"]) == ("Tide tables", "Harbour office")
    assert first_hit(server, "slipway")["span"]["chapter"] == 3


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


MATH = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
AS_A_READER_SEES = {
    "Heat to 80° for 5 μs": run("Heat to 80")
    + '<w:r><w:sym w:font="Symbol" w:char="F0B0"/></w:r>'
    + run(" for 5 ")
    + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
    + run("s"),
    "Pay by Friday": run("Pay ")
    + run("ask first ", "<w:vanish/>")
    + run("by Friday", '<w:vanish w:val="0"/>'),
    "東京へ": f"<w:r><w:ruby><w:rt>{run('とうきょう')}</w:rt><w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>"
    + run("へ"),
    "Size: large": run("Size: ")
    + '<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="small"/>'
    '<w:listEntry w:val="large"/></w:ddList></w:ffData></w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>',
    r"\frac{2}{5}": f"<m:oMath {MATH}><m:f><m:num><m:r><m:t>2</m:t></m:r></m:num><m:den><m:r><m:t>5</m:t></m:r></m:den></m:f></m:oMath>",
}


@pytest.mark.parametrize("wanted", AS_A_READER_SEES)
def test_word_text_is_what_a_reader_sees(server, wanted):
    assert text_of(server, "a.docx", documents.word(AS_A_READER_SEES[wanted])) == wanted


def attach(document, name, media_type, relation, content):
    kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{relation}"
    return document.part.relate_to(
        Part(PackURI(f"/word/{name}"), media_type, content, document.part.package), kind
    )


def test_word_keeps_numbers_comments_headers_and_merged_documents(server):
    def more(document: docx.Document):
        for clause in ("Deposit", "Noise"):
            paragraph = document.add_paragraph(clause, "List Number")
        document.add_comment(paragraph.runs, "Too strict?")
        document.sections[0].header.paragraphs[0].text = "Hire terms"
        for name, merged in (
            ("a.docx", documents.word(run("From a file"))),
            ("b.html", b"<p>From a <b>page</b>"),
        ):
            chunk = OxmlElement(
                "w:altChunk", {qn("r:id"): attach(document, name, "text/html", "aFChunk", merged)}
            )
            document.element.body.insert(-1, chunk)

    lines = text_of(server, "a.docx", documents.word(more=more)).split("\n")
    assert list(filter(None, lines)) == [
        "1. Deposit",
        "2. Noise",
        "From a file",
        "From a page",
        "Too strict?",
        "Hire terms",
    ]


def test_word_keeps_the_words_of_charts_and_diagrams(server):
    drawing = "http://schemas.openxmlformats.org/drawingml/2006"
    words = "<a:p><a:r><a:t>{}</a:t></a:r></a:p>".format
    chart = f"""<c:chartSpace xmlns:c="{drawing}/chart" xmlns:a="{drawing}/main"><c:chart><c:title><c:tx><c:rich>
        {words("Rainfall")}</c:rich></c:tx></c:title><c:plotArea/></c:chart></c:chartSpace>"""
    diagram = f"""<d:dataModel xmlns:d="{drawing}/diagram" xmlns:a="{drawing}/main"><d:ptLst>
        <d:pt modelId="1"><d:t>{words("Sow early")}</d:t></d:pt></d:ptLst></d:dataModel>"""

    def more(document):
        references = {
            "chart": f'chart r:id="{attach(document, "chart1.xml", "text/xml", "chart", chart.encode())}"',
            "diagram": f'relIds r:dm="{attach(document, "data1.xml", "text/xml", "diagramData", diagram.encode())}"',
        }
        for kind, reference in references.items():
            document.add_paragraph().add_run().element.append(
                docx.oxml.parse_xml(
                    f"""<w:drawing {docx.oxml.ns.nsdecls("w", "wp", "a", "r")}><wp:inline><a:graphic>
                    <a:graphicData uri="{drawing}/{kind}"><x:{reference} xmlns:x="{drawing}/{kind}"/>
                    </a:graphicData></a:graphic></wp:inline></w:drawing>"""
                )
            )

    assert text_of(server, "a.docx", documents.word(more=more)).split() == ["Rainfall", "-", "Sow", "early"]


BAD = {
    "locked.xlsx": (documents.ole({"EncryptionInfo": b"x", "EncryptedPackage": b"x"}), "encrypted"),
    "cut.xlsx": (documents.workbook()[:3000], "cut off"),
    "cut.ppt": (documents.converted("deck.ppt")[:9000], "cut off"),
    "blank.xlsx": (documents.workbook({"Sheet": []}), "empty"),
    "a.pages": (documents.zipped({"Index/Document.iwa": "x"}), "Export it"),
    "a.jar": (documents.zipped({"META-INF/MANIFEST.MF": "x"}), "a program"),
    "a.rar": (b"Rar!\x1a\x07\0" + bytes(99), "pack it as ZIP"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_cause(server, name):
    assert BAD[name][1] in refusal(server, name, BAD[name][0])
