"""A PDF's gibberish, its forms, and the files that are attached to it."""

import re

import pytest

from app.media import formats
from app.runtime.limits import Limits
from index.errors import InvalidInput
from tests.app.media.stored import first_hit, stored
from tests.app.media.test_pdf_order import BOILER
from tests.pdfs import document, lines, mapped_font, read, rectangle, rule, sections, stream, text

LETTERS = sorted(set(BOILER))


def in_font(words, characters):
    """A page that shows `words`, in a font whose map gives `characters` for them."""
    font, table = mapped_font({ord(shown): given for shown, given in characters.items()}, 3)
    return document(lines(50, 200, words, font="X"), objects=[table], font=font)


GIBBERISH = {
    "private use": in_font(BOILER, {each: chr(0xE000 + ord(each)) for each in LETTERS}),
    "glyph numbers": in_font(BOILER, {each: chr(ord(each) - 29) for each in LETTERS}),
    "shifted letters": in_font(BOILER, {each: chr(ord(each) + 3) for each in LETTERS if each != " "}),
    "numbered as used": in_font(
        BOILER, {each: chr(33 + at) for at, each in enumerate(dict.fromkeys(BOILER))}
    ),
    "Cyrillic as Latin-1": in_font(
        BOILER, {each: chr(ord(each) + 127) for each in LETTERS if each.islower()}
    ),
    "no map": document(
        [text(50, 200, b"".join((ord(each) - 29).to_bytes(2) for each in "Zeugen bitte warten"), font="X")],
        font=b"<</Type/Font/Subtype/Type0/BaseFont/Helvetica/Encoding/Identity-H/DescendantFonts[<</Type/Font"
        b"/Subtype/CIDFontType2/BaseFont/Helvetica/CIDToGIDMap/Identity/DW 600"
        b"/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]>>",
    ),
}


@pytest.mark.parametrize("kind", GIBBERISH)
def test_a_page_of_gibberish_is_a_picture_without_that_text(tmp_path, kind):
    (page,) = sections(tmp_path, GIBBERISH[kind])
    assert (page.modality, page.text, page.span) == ("image", None, {"page": 1})


def test_a_sound_heading_stays_on_a_page_of_gibberish(tmp_path):
    font, table = mapped_font({ord(each): chr(0xE000 + ord(each)) for each in LETTERS}, 3)
    content = document(
        [text(50, 170, "Notice"), *lines(50, 200, BOILER, font="X")], objects=[table], font=font
    )
    assert [(page.modality, page.text) for page in sections(tmp_path, content)] == [("image", "Notice")]


@pytest.mark.parametrize(
    "sound",
    [
        "Strč prst skrz krk, zmrzl vlk a zhltl hrst zrn z čtvrti",
        "Котёл стоит в подвале и всю зиму греет весь дом",
        "Lò hơi đặt ở tầng hầm và sưởi ấm cả ngôi nhà suốt mùa đông",
        "锅炉放在地下室里，整个冬天为全屋供暖，压力应保持稳定。",
        "if (!p->q && *s++ != '#') { x[i] |= y << 3; } else { return $z % 2; }",
        "SHA 9f86d081884c7d659a2feaa0c55ad015 GB29NWBK60161331926819 XKCD-TTWB-PPLQ",
        "12.50 13.75 1,204.00 (88.10) 17% -4.25 3,310.99 0.07 $15.00 6,120.45",
    ],
)
def test_sound_text_is_not_taken_for_gibberish(tmp_path, sound):
    codes = {each: " " if each == " " else chr(code) for code, each in enumerate(dict.fromkeys(sound), 48)}
    content = in_font("".join(codes[each] for each in sound), {code: each for each, code in codes.items()})
    (page,) = sections(tmp_path, content)
    assert "".join(page.text.split()) == "".join(sound.split())


def form(*fields):
    references = b"".join(b"%d 0 R " % number for number in range(3, 3 + len(fields)))
    objects = [b"<</Type/Annot/Subtype/Widget%s>>" % field for field in fields]
    return {
        "objects": objects,
        "catalog": b"/AcroForm<</Fields[%s]>>" % references,
        "page": b"/Annots[%s]" % references,
    }


def box(name, x, y, is_ticked, flags=0):
    state = b"/Yes" if is_ticked else b"/Off"
    keys = b"/FT/Btn/Ff %d/T(%s)/V%s/AS%s/AP<</N<</Yes<<>>/Off<<>>>>>>" % (flags, name, state, state)
    return keys + rectangle(x, y - 9, x + 10, y + 1)


@pytest.mark.parametrize("flags", [0, 1 << 15], ids=["boxes", "radio buttons"])
def test_ticks_stand_beside_their_labels(tmp_path, flags):
    page = [
        text(50, 200, "Smoker?"),
        text(135, 200, "Yes"),
        text(195, 200, "No"),
        text(65, 230, "Send me offers"),
    ]
    fields = form(
        box(b"a", 120, 200, False, flags), box(b"b", 180, 200, True, flags), box(b"c", 50, 230, True)
    )
    assert read(tmp_path, page, **fields) == ["Smoker? ☐ Yes ☑ No\n☑ Send me offers"]


def test_a_box_with_no_label_has_its_field_s_name(tmp_path):
    assert read(tmp_path, [text(50, 200, "Options")], **form(box(b"Gift wrap", 50, 300, True))) == [
        "Options\n☑ Gift wrap"
    ]


def test_typed_values_stand_beside_their_labels(tmp_path):
    page = [
        text(50, 200, "Name: ______________ Town: ______________"),
        text(50, 230, "Size"),
        text(50, 260, "Thank you"),
    ]
    fields = form(
        b"/FT/Tx/T(a)/V(Leeds)" + rectangle(192, 189, 270, 203),
        b"/FT/Tx/T(b)/V(Ruth)" + rectangle(82, 189, 158, 203),
        b"/FT/Ch/Ff 131072/T(c)/V(2)/Opt[[(1)(Small)][(2)(Large)]]" + rectangle(100, 219, 200, 233),
    )
    (found,) = read(tmp_path, page, **fields)
    assert re.sub(" _+", "", found) == "Name: Ruth Town: Leeds\nSize Large\nThank you"


def test_boxes_that_are_only_drawn_are_read_too(tmp_path):
    squares = [b"%d 591 9 9 re S\n" % x for x in (50, 150)]
    page = [*squares, text(64, 200, "Rented"), text(164, 200, "Owned")]
    cross = [rule(150, 192, 159, 201), rule(150, 201, 159, 192)]
    assert read(tmp_path, page + cross, page) == ["☐ Rented ☑ Owned", "Rented Owned"]


def attached(*files, pinned=()):
    """A PDF with `files` in its list of attachments, and `pinned` on its page. Each is a name and its bytes, or None."""
    objects, specifications = [], {}
    for name, content in dict.fromkeys([*files, *pinned]):
        objects.append(b"null" if content is None else stream(content, b"/Type/EmbeddedFile"))
        specifications[name, content] = b"<</Type/Filespec/F(%s)/EF<</F %d 0 R>>>>" % (name, len(objects) + 2)
    names = b"".join(b"(%d)%s" % (at, specifications[each]) for at, each in enumerate(files))
    notes = b"".join(
        b"<</Subtype/FileAttachment/Rect[9 9 19 19]/FS%s>>" % specifications[each] for each in pinned
    )
    catalog = b"/Names<</EmbeddedFiles<</Names[%s]>>>>" % names
    return document(
        [text(50, 200, "Cover sheet")], objects=objects, catalog=catalog, page=b"/Annots[%s]" % notes
    )


def members(folder, content):
    (path := folder / "a.pdf").write_bytes(content)
    assert formats.file_facts(path, "a.pdf", Limits()).has_attachments
    return formats.members(path, "application/pdf", "a.pdf", Limits())


def test_files_are_attached_to_the_document_or_to_a_page(tmp_path):
    policy, other, note = (b"policy.txt", b"Greenhouse"), (b"policy.txt", b"Shed"), (b"note.txt", b"Call")
    found = [
        (each.name, b"".join(each.blocks()))
        for each in members(tmp_path, attached(policy, pinned=[policy, other, note]))
    ]
    assert found == [("policy.txt", b"Greenhouse"), ("policy (2).txt", b"Shed"), ("note.txt", b"Call")]
    assert [each.name for each in members(tmp_path, attached(pinned=[note]))] == ["note.txt"]


def test_a_missing_attachment_fails_alone(tmp_path):
    missing, whole = members(tmp_path, attached((b"lost.txt", None), (b"kept.txt", b"Here")))
    with pytest.raises(InvalidInput, match="does not hold it"):
        list(missing.blocks())
    assert list(whole.blocks()) == [b"Here"]


def test_a_plain_pdf_is_not_searched_for_attachments(tmp_path):
    (path := tmp_path / "a.pdf").write_bytes(document([text(50, 200, "Plain")]))
    assert not formats.file_facts(path, "a.pdf", Limits()).has_attachments


def test_a_portfolio_is_found_by_its_cover_and_by_its_files(server):
    inner = document([text(50, 200, "The greenhouse is insured")])
    items = stored(server, "papers.pdf", attached((b"policy.pdf", inner)))
    assert [item["parts"][0]["text"] for item in items] == ["Cover sheet", "The greenhouse is insured"]
    assert first_hit(server, "greenhouse")["metadata"]["_file"]["member"] == "policy.pdf"
