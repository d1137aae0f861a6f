"""Makes a form and a presentation that have tables, pictures, comments, headers and footers."""

import io
import zipfile

import docx
import pptx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches
from PIL import Image, ImageDraw
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI

from tests import documents

RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SPACES = f'{nsdecls("w", "r", "w14")} xmlns:v="urn:schemas-microsoft-com:vml"'
RED, GREEN, BLUE = (200, 0, 0), (0, 160, 0), (0, 0, 200)


def converted(name):
    """LibreOffice saved these from the files that `form` and `deck` make."""
    return documents.converted(name, "laid_out.tar.xz")


def picture(colour, size=(240, 160), kind="PNG"):
    """The colour is at the centre, inside a white border."""
    image, file = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(image).rectangle((4, 4, size[0] - 5, size[1] - 5), colour)
    image.save(file, kind)
    return file.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, settings=""):
    data = f'<w:ffData><w:name w:val="Field"/><w:enabled/>{settings}</w:ffData>' if settings else ""
    return (
        f'<w:r><w:fldChar w:fldCharType="begin">{data}</w:fldChar></w:r>'
        f'<w:r><w:instrText xml:space="preserve"> {instruction} </w:instrText></w:r>'
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def box(states):
    return field("FORMCHECKBOX", f"<w:checkBox><w:sizeAuto/>{states}</w:checkBox>")


def symbol(font, code):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


def _fill(table, rows):
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            if text:
                table.cell(row, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0))


STATEMENT = [
    ["Date", "Payee", "Paid in", "Paid out"],
    ["3 May", "Seeds", "", "4.20"],
    ["", "Refund", "9.00", ""],
]


def form():
    document = docx.Document()
    choices = (
        '<w:ddList><w:result w:val="1"/><w:listEntry w:val="half"/><w:listEntry w:val="whole"/></w:ddList>'
    )
    for inside in (
        run("Soak for 2") + "<w:r><w:noBreakHyphen/><w:t>6 hours in rain</w:t><w:softHyphen/><w:t>water</w:t></w:r>",
        box('<w:default w:val="0"/><w:checked/>') + run("Shed ") + box('<w:default w:val="0"/>') + run("Hens"),
        symbol("Wingdings", "F0FE") + run(" Water ") + symbol("Wingdings", "F0A8") + run(" Compost"),
        run("Plot: ") + field("FORMDROPDOWN", choices),
        run("Keep at 5") + symbol("Symbol", "F0B0") + run(" secretly", "<w:vanish/>") + run(" until ")
        + '<w:del w:id="1" w:author="A" w:date="2024-01-01T00:00:00Z"><w:r><w:delText>March</w:delText></w:r></w:del>'
        + run("April"),
        '<w:r><w:pict><v:shape type="#_x0000_t202" style="position:absolute;width:200pt;height:40pt"><v:textbox>'
        f"<w:txbxContent><w:p>{run('Gate code inside')}</w:p></w:txbxContent></v:textbox></v:shape></w:pict></w:r>",
    ):  # fmt: skip
        document.element.body.insert(-1, parse_xml(f"<w:p {SPACES}>{inside}</w:p>"))
    _fill(document.add_table(3, 4), STATEMENT)
    document.add_comment(document.add_paragraph("Rent is due.").runs, "Ask about the discount.")
    for colour, inches in ((RED, 4), (BLUE, 0.2), (RED, 4), (GREEN, 3)):
        document.add_picture(io.BytesIO(picture(colour)), Inches(inches))
    section = document.sections[0]
    section.different_first_page_header_footer = True
    section.header.paragraphs[0].text = section.first_page_header.paragraphs[0].text = "Allotment Society"
    section.footer.paragraphs[0].text = "Charity 5512"
    return documents.saved(document)


def add_comments(slide, content):
    name = PackURI(f"/ppt/comments/comment{slide.slide_id}.xml")
    kind = "application/vnd.openxmlformats-officedocument.presentationml.comments+xml"
    slide.part.relate_to(Part(name, kind, slide.part.package, content.encode()), f"{RELATION}/comments")


def deck():
    presentation = pptx.Presentation()
    slides = [presentation.slides.add_slide(presentation.slide_layouts[5]) for _ in range(3)]
    for slide, title in zip(slides, ("Accounts", "Roof", "Plans"), strict=True):
        slide.shapes.title.text = title
        slide.shapes.add_picture(io.BytesIO(picture(RED)), 0, 0, Inches(2))
        slide.shapes.clone_placeholder(
            next(each for each in slide.slide_layout.placeholders if "Footer" in each.name)
        )
        slide.shapes[-1].text = "Village hall committee"
    _fill(slides[0].shapes.add_table(3, 4, 0, Inches(2), Inches(8), Inches(2)).table, STATEMENT)
    slides[1].shapes.add_picture(io.BytesIO(picture(BLUE)), 0, Inches(3), Inches(0.2))
    slides[2].shapes.add_picture(io.BytesIO(picture(GREEN)), 0, Inches(3), Inches(5))
    add_comments(
        slides[1],
        f'<p:cmLst {pptx.oxml.ns.nsdecls("p")}><p:cm authorId="0" dt="2024-01-01T00:00:00" idx="1"><p:pos x="9" y="9"/>'
        "<p:text>Get a second quote.</p:text></p:cm></p:cmLst>",
    )
    return documents.saved(presentation)


def changed(content, members):
    with zipfile.ZipFile(io.BytesIO(content)) as zipped:
        return documents.zipped({name: zipped.read(name) for name in zipped.namelist()} | members)


def rtf(body, start=r"\ansi"):
    fonts = r"{\fonttbl{\f0\froman Times;}{\f1\fnil\fcharset2{\*\panose 0500}Wingdings;}{\f2\ftech Symbol;}}"
    return rf"{{\rtf1{start}{fonts}{body}}}".encode()
