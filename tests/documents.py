"""Makes Office files, books, mail and archives."""

import io
import struct
import tarfile
import zipfile
from datetime import date
from email.message import EmailMessage
from itertools import count
from pathlib import Path

import docx
import openpyxl
import pptx
from docx.oxml import parse_xml

_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'
_END, _NONE = 0xFFFFFFFE, 0xFFFFFFFF


def converted(name, archive_name="office.tar.xz"):
    """LibreOffice saved these from the files that `presentation`, `workbook` and `letter` make."""
    with tarfile.open(Path(__file__).with_name(archive_name)) as archive:
        return archive.extractfile(name).read()


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def tarred(members, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return file.getvalue()


def word(*paragraphs, more=None):
    """Each is the XML inside a paragraph. `more` may change the document."""
    document = docx.Document()
    for inside in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {_WORD}>{inside}</w:p>"))
    if more:
        more(document)
    return saved(document)


def letter():
    document = docx.Document()
    document.core_properties.title, document.core_properties.author = "Roof repair", "The caretaker"
    document.add_heading("Findings", 1)
    document.add_paragraph("The flashing by the café's chimney has split.")
    return saved(document)


def presentation():
    deck = pptx.Presentation()
    for title, notes in (("Harvest", ""), ("", ""), ("Pressing apples", "Mention the borrowed scratter.")):
        slide = deck.slides.add_slide(deck.slide_layouts[5 if title else 6])
        if title:
            slide.shapes.title.text = title
        if notes:
            slide.notes_slide.notes_text_frame.text = notes
    return saved(deck)


def workbook(sheets=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    usual = {
        "Costs": [
            ["Kitchen refit"],
            [],
            ["item", "price", "paid"],
            ["Worktop", 410.5, date(2024, 3, 9)],
            ["Tap", 62, date(2024, 4, 1)],
        ],
        "Empty": [],
        "To buy": [["Grout"], ["Sealant"]],
    }
    for name, rows in (sheets or usual).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def book(*chapters):
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="{n}.xhtml" media-type="application/xhtml+xml"/>' for n in numbers)
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><body><p>{}</p></body></html>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
            '<rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>',
            "book.opf": '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata '
            'xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>Tide tables</dc:title><dc:creator>Harbour office'
            f"</dc:creator></metadata><manifest>{items}</manifest><spine>{spine}</spine></package>",
            **{f"{n}.xhtml": page.format(chapters[n]) for n in numbers},
        }
    )


def mail(subject, body, attachments=None, *, kind="plain", **content_options):
    """An attachment may be another message."""
    message = EmailMessage()
    message["From"], message["To"] = "Bürgerbüro <office@example.org>", "home@example.org"
    message["Subject"], message["Date"] = subject, "Tue, 04 Jun 2024 09:30:00 +0200"
    message["Message-ID"] = f"<{subject.encode().hex()}@example.org>"
    message.set_content(body, kind, **content_options)
    for name, content in (attachments or {}).items():
        types = (
            {}
            if isinstance(content, EmailMessage)
            else {"maintype": "application", "subtype": "octet-stream"}
        )
        message.add_attachment(content, filename=name, **types)
    if attachments:
        message.set_boundary(f"part-{subject.encode().hex()[:40]}-")
    return message


def mailbox(*messages):
    start = b"From office@example.org Tue Jun  4 09:30:00 2024\n"
    return b"".join(start + bytes(message).replace(b"\nFrom ", b"\n>From ") + b"\n" for message in messages)


def ole(tree):
    """A compound file of small streams. A dict is a storage."""
    entries, small, chains = [], bytearray(), []

    def enter(name, value, kind):
        entries.append(
            entry := {"name": name, "kind": kind, "next": _NONE, "child": _NONE, "start": _END, "size": 0}
        )
        if isinstance(value, dict):
            link = entry, "child"
            for inner_name, inner in value.items():
                link[0][link[1]] = len(entries)
                link = enter(inner_name, inner, 1 if isinstance(inner, dict) else 2), "next"
        elif value:
            entry |= {"start": len(chains), "size": len(value)}
            small.extend(value + bytes(-len(value) % 64))
            chains.extend([*range(len(chains) + 1, len(small) // 64), _END])
        return entry

    enter("Root Entry", tree, 5).update(start=1, size=len(small))
    layout = "<64sHBBIII36xIQ"
    directory = b"".join(
        struct.pack(
            layout,
            e["name"].encode("utf-16-le"),
            2 * len(e["name"]) + 2,
            e["kind"],
            1,
            _NONE,
            e["next"],
            e["child"],
            e["start"],
            e["size"],
        )
        for e in entries
    )
    table, starts, body = [0xFFFFFFFD], [], b""
    for stream in (bytes(small) or bytes(64), struct.pack(f"<{len(chains)}I", *chains) or b"\xff", directory):
        starts.append(len(table))
        body += stream + bytes(-len(stream) % 512)
        table += [*range(len(table) + 1, len(body) // 512 + 1), _END]
    header = struct.pack(
        "<8s16xHHHHH10xIIIIIIIII",
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        62,
        3,
        0xFFFE,
        9,
        6,
        1,
        starts[2],
        0,
        4096,
        starts[1],
        starts[2] - starts[1],
        _END,
        0,
        0,
    )
    return header.ljust(512, b"\xff") + struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff") + body


def outlook_storage(subject, body, attachments=None, header=32):
    """An attachment may be another such storage."""

    def texts(**by_tag):
        return {f"__substg1.0_{tag[1:]}001F": text.encode("utf-16-le") for tag, text in by_tag.items()}

    sent = struct.pack("<IIQ", 0x00390040, 0, 133_619_598_000_000_000)
    storage = texts(_0037=subject, _1000=body, _0C1A="Bürgerbüro", _5D01="office@example.org")
    storage |= {
        "__properties_version1.0": bytes(header) + sent,
        "__recip_version1.0_#00000000": texts(_39FE="home@example.org"),
    }
    for number, (name, content) in zip(count(), (attachments or {}).items(), strict=False):
        data = f"__substg1.0_3701{'000D' if isinstance(content, dict) else '0102'}"
        storage[f"__attach_version1.0_#{number:08X}"] = texts(_3707=name) | {data: content}
    return storage


def camera_raw(preview, size, orientation=1):
    """A DNG whose sensor saw plain grey, with a JPEG for its preview."""
    sensor = struct.pack("<H", 2000) * (64 * 64)
    shared = 512 + 32
    first = {
        254: 1,
        256: size[0],
        257: size[1],
        258: 8,
        259: 7,
        262: 6,
        273: shared,
        274: orientation,
        277: 3,
    }
    first |= {278: size[1], 279: len(preview), 330: 256, 271: (2, 4, b"Cam\0"), 50706: (1, 4, b"\1\4\0\0")}
    first |= {36867: (2, 20, struct.pack("<I", 512))}
    second = {
        254: 0,
        256: 64,
        257: 64,
        258: 16,
        259: 1,
        262: 32803,
        273: shared + len(preview),
        277: 1,
        278: 64,
    }
    second |= {279: len(sensor), 33421: (3, 2, b"\2\0\2\0"), 33422: (1, 4, b"\0\1\1\2")}

    def directory(tags):
        fields = (
            v if isinstance(v, tuple) else (4, 1, struct.pack("<I", v)) for _, v in sorted(tags.items())
        )
        packed = b"".join(
            struct.pack("<HHI4s", tag, *field) for tag, field in zip(sorted(tags), fields, strict=True)
        )
        return struct.pack("<H", len(tags)) + packed + bytes(4)

    head = (b"II*\0\x08\0\0\0" + directory(first)).ljust(256, b"\0") + directory(second).ljust(256, b"\0")
    return head + b"2022:08:14 11:02:03".ljust(32, b"\0") + preview + sensor
