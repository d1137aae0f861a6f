"""The table of formats. A new format is a row here and a reader's file."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from app.media.formats.unread import UNREAD, Unread
from app.media.reader import Reader
from index.errors import InvalidInput, shown

Family = Literal["image", "audio", "video", "pages", "document", "table", "mail", "archive"]


@dataclass(frozen=True)
class Format:
    type: str  # Stored, and part of an item's digest.
    family: Family
    module: str  # The reader's file in this folder, which is imported on first use.
    signature: bytes | None = None  # A pattern for the first bytes.
    # A pattern for a name inside a ZIP, or for what its `mimetype` says.
    member: str | None = None
    stream: str | None = None  # A pattern for a name inside an OLE file, in any case.
    opening: bytes | None = None  # A pattern for the start of a text, in any encoding.
    # Suffixes choose only among text formats, as the bytes do not show that a text is CSV. For other formats, they say which
    # file names are expected to be readable.
    suffixes: tuple[str, ...] = ()
    # FFmpeg's name for the container. It is given explicitly, so that FFmpeg never guesses a format that follows links.
    demuxer: str | None = None
    sound_type: str | None = None  # For a video container, the media type to use when only its sound is read.
    is_text: bool = False  # A browser might run scripts in a text file.
    is_native: bool = True  # The reader can crash or use too much memory, so it runs in a child process.
    refusal: str | None = None  # The error message, for a format that is recognised but not read.

    @property
    def reader(self) -> Reader:
        reader: Reader = import_module(f"{__package__}.{self.module}").READER
        return reader


def _row(
    media_type: str, family: Family, module: str, signature: bytes | None, suffixes: str, **more: Any
) -> Format:
    dotted = tuple(f".{suffix}" for suffix in suffixes.split())
    return Format(media_type, family, module, signature, suffixes=dotted, **more)


def _image(subtype: str, signature: bytes, suffixes: str = "") -> Format:
    return _row(f"image/{subtype}", "image", "image", signature, suffixes)


def _audio(subtype: str, signature: bytes | None, demuxer: str, suffixes: str = "") -> Format:
    return _row(f"audio/{subtype}", "audio", "audio", signature, suffixes, demuxer=demuxer)


def _video(subtype: str, signature: bytes, demuxer: str, sound: str, suffixes: str = "") -> Format:
    sound_type = f"audio/{sound}"
    return _row(
        f"video/{subtype}", "video", "video", signature, suffixes, demuxer=demuxer, sound_type=sound_type
    )


def _package(subtype: str, family: Family, module: str, member: str, suffixes: str) -> Format:
    return _row(f"application/{subtype}", family, module, None, suffixes, member=member)


def _compound(subtype: str, family: Family, module: str, stream: str, suffixes: str) -> Format:
    return _row(f"application/{subtype}", family, module, None, suffixes, stream=stream)


def _archive(subtype: str, module: str, signature: bytes) -> Format:
    return _row(f"application/{subtype}", "archive", module, signature, "")


def _text(
    media_type: str, family: Family, module: str, suffixes: str, opening: bytes | None = None, **more: Any
) -> Format:
    more = {"is_native": False} | more
    return _row(media_type, family, module, None, suffixes, opening=opening, is_text=True, **more)


def _refused(refusal: str, signature: bytes | None = None, suffixes: str = "", **more: Any) -> Format:
    return _row("application/octet-stream", "document", "plain", signature, suffixes, refusal=refusal, **more)


def _unread(row: Unread) -> Format:
    return _refused(row.refusal, row.signature, row.suffixes, member=row.member, stream=row.stream)


_OFFICE, _OPEN = "vnd.openxmlformats-officedocument", "vnd.oasis.opendocument"
_STAR = r"vnd\.sun\.xml"  # OpenOffice 1.
_HTML_OPENING = rb"(?i)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)[\s>]"
_SHEET_XML_OPENING = (
    rb"\s*(<[?!][^>]*>\s*)*<(\w+:)?Workbook\s[^>]*urn:schemas-microsoft-com:office:spreadsheet"
)
_XMP_OPENING = rb"\s*(<\?xml[^>]*>\s*)?(<\?xpacket\s|<\w+:x[ma]pmeta[\s>])"
_WORD_XML_OPENING = rb"\s*(<[?!][^>]*>\s*)*<(\w+:wordDocument\s|\?mso-application progid=.Word\.Document)"
# Apple Mail writes a number on the first line.
_MAIL_OPENING = (
    rb"(?i)(\d+ *\r?\n)?([\w-]+:[^\n]*\n([ \t][^\n]*\n)*)*?"
    rb"(received:\s+(from|by) \S+[.:]|return-path: <|delivered-to: \S+@|mime-version: 1|message-id:\s+<)"
)
# Matches five MPEG transport packets of 188 bytes (192 from a camcorder), and a zero byte, which rules out text. A recording
# may begin in the middle of a packet.
_TRANSPORT_PACKETS = (
    rb"(?=.*\0).{0,191}?((G[\0-\x5f].[\x10-\x3f].{184}){5}|(G[\0-\x5f].[\x10-\x3f].{188}){5})"
)
# PKCS #7, in DER or BER: signed, encrypted or compressed content.
_SIGNED_START = rb"\x30.{1,5}\x06.\x2a\x86\x48\x86\xf7\x0d\x01(\x07[\x02\x03]|\x09\x10\x01[\x09\x17])"
_EARLY_EXCEL_START = rb"\x09(\0\x04|[\x02\x04]\x06)\0..(\x10\0|\0\x01)"  # Excel 2 to 4 write no OLE file.
TAR_START = rb".{257}ustar(\x0000|  \0)"
MAILBOX_LINE = rb"From \S*[^\n]{0,80} \d\d?:\d\d[^\n]*\d{4}[^\n]{0,30}\n|From ?-? ?\r?\n"

TEXT = _text("text/plain", "document", "plain", "")
ZIP = _archive("zip", "zip", rb"PK\x03\x04|PK\x05\x06")
OLE = _refused(
    "It is a damaged Office file, or a kind of Office file that crossfind does not read.",
    rb"\xd0\xcf\x11\xe0",
)
ENCRYPTED = _refused(
    "It is an encrypted Office file. Save a copy with no password.", stream="EncryptedPackage"
)
XLSX = _package(
    f"{_OFFICE}.spreadsheetml.sheet",
    "table",
    "tables.spreadsheets",
    r"(?i)xl[/\\]workbook\.(xml|bin)|workbook\.xml",
    "xlsx xlsm xlsb",
)
_RAW_START = rb"II\*\0....CR\x02|II(RO|RS|U\0)...\0|MMOR\0|FUJIFILMCCD-RAW|....ftypcrx "
RAW = _row("image/x-raw", "image", "raw", _RAW_START, "cr2 cr3 nef arw dng orf rw2 raf")
MP3 = _audio("mpeg", rb"ID3[\x02-\x04]|\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]", "mp3", "mp3")
# Not marked as native, because the PDF reader starts child processes of its own.
PDF = _row("application/pdf", "pages", "pdf", rb"(\xef\xbb\xbf)?\s*%PDF-\d", "pdf", is_native=False)
# Banks and web applications export a web page or delimited text under the suffix .xls, because Excel opens them.
HTML_SHEET = _text("application/x-html-spreadsheet", "table", "tables.html_sheets", "", is_native=True)
CSV = _text("text/csv", "table", "tables.csv", "csv")
JSON = _text("application/json", "document", "json", "json")
# Only its fields tell this format from other JSON; see `detection`.
TAKEOUT = _text("application/x-google-takeout+json", "document", "sidecars", "")
# A file of several events or people is an archive of files with one each; see `detection`.
EVENT = _text(
    "text/calendar",
    "document",
    "organiser.event",
    "",
    rb"(?i)\s*BEGIN:VCALENDAR\s*\n[\w-]+[:;]",
    is_native=True,
)
CALENDAR = _text("application/x-calendar", "archive", "organiser.calendars", "", is_native=True)
CONTACT = _text(
    "text/vcard", "document", "organiser.contact", "", rb"(?i)\s*BEGIN:VCARD\s*\n[\w.-]+[:;]", is_native=True
)
ADDRESS_BOOK = _text("application/x-address-book", "archive", "organiser.address_book", "", is_native=True)
WHATSAPP = _text("application/x-whatsapp-chat", "archive", "chats.whatsapp", "", is_native=True)
TELEGRAM = _text("application/x-telegram-chat+json", "archive", "chats.telegram", "", is_native=True)
_CONVERSATION_OPENING = rb"Conversation:[^\n]*\n\n[\d/-]{10}\n\d\d:\d\d "

# The first row that matches wins.
FORMATS = (
    _archive("x-tar", "tar", TAR_START),
    _image("jpeg", rb"\xff\xd8\xff", "jpg jpeg"),
    _image("png", rb"\x89PNG", "png"),
    _image("gif", rb"GIF8[79]a"),
    _image("webp", rb"RIFF....WEBP", "webp"),
    RAW,
    _image("tiff", rb"II[*+]\0|MM\0[*+]"),
    _image("bmp", rb"BM.{13}\0\0\0"),
    _image("avif", rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])"),
    _image("heic", rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)", "heic"),
    _audio("wav", rb"(RIF[FX]|RF64)....WAVE", "wav", "wav"),
    _audio("aiff", rb"FORM....AIF[FC]", "aiff"),
    _audio("flac", rb"fLaC[\0\x80]", "flac", "flac"),
    _audio("ogg", rb"OggS\0", "ogg"),
    _audio("aac", rb"\xff[\xf0\xf1\xf8\xf9]", "aac"),
    MP3,
    _audio("mp4", rb"....ftypM4[AB] ", "mov", "m4a"),
    _audio("amr", rb"#!AMR(-WB)?\n", "amr"),
    _audio("x-caf", rb"caff\0\x01", "caf"),
    _audio("webm", None, "matroska"),
    _audio("x-matroska", None, "matroska"),
    _audio("x-msvideo", None, "avi"),
    _audio("x-ms-wma", None, "asf", "wma"),
    _audio("mp2t", None, "mpegts"),
    _audio("mp2p", None, "mpeg"),
    _video("quicktime", rb"....ftypqt  |\0...(moov|mdat|wide|free)", "mov", "mp4"),
    _video("mp4", rb"\0...ftyp", "mov", "mp4", "mp4"),
    _video("x-matroska", rb"\x1a\x45\xdf\xa3.{0,48}matroska", "matroska", "x-matroska", "mkv"),
    _video("webm", rb"\x1a\x45\xdf\xa3", "matroska", "webm"),
    _video("x-msvideo", rb"RIFF....AVI ", "avi", "x-msvideo"),
    _video("x-ms-wmv", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", "asf", "x-ms-wma", "wmv"),
    _video("mp2t", _TRANSPORT_PACKETS, "mpegts", "mp2t", "m2ts"),
    _video("mpeg", rb"\0\0\x01\xba", "mpeg", "mp2p"),
    PDF,
    _package(
        f"{_OFFICE}.wordprocessingml.document", "document", "documents.docx", r"word/document\d*\.xml", "docx"
    ),
    _package(
        f"{_OFFICE}.presentationml.presentation",
        "document",
        "documents.pptx",
        r"ppt/presentation\.xml",
        "pptx",
    ),
    XLSX,
    _package(
        f"{_OPEN}.text", "document", "documents.odt", rf"application/({_OPEN}\.text|{_STAR}\.writer).*", "odt"
    ),
    _package(
        f"{_OPEN}.presentation",
        "document",
        "documents.odp",
        rf"application/({_OPEN}\.(presentation|graphics)|{_STAR}\.(impress|draw)).*",
        "odp",
    ),
    _package(
        f"{_OPEN}.spreadsheet", "table", "tables.spreadsheets", rf"application/{_OPEN}\.spreadsheet.*", "ods"
    ),
    _package("epub+zip", "document", "documents.epub", r"application/(epub|x-ibooks)\+zip", "epub"),
    ENCRYPTED,
    _compound("msword", "document", "documents.doc", "WordDocument", "doc"),
    _compound("vnd.ms-powerpoint", "document", "documents.ppt", "PowerPoint Document", "ppt"),
    _row(
        "application/vnd.ms-excel",
        "table",
        "tables.spreadsheets",
        _EARLY_EXCEL_START,
        "xls",
        stream="Workbook|Book",
    ),
    _compound(
        "vnd.ms-outlook", "mail", "mail.outlook", r"__properties_version1\.0|__substg1\.0_001A001[EF]", "msg"
    ),
    _row("application/vnd.ms-tnef", "mail", "mail.tnef", rb"\x78\x9f\x3e\x22", ""),
    _archive("pkcs7-mime", "mail.signed", _SIGNED_START),
    *map(_unread, UNREAD),
    # A book that does not declare its type. Some of the formats above have this member too.
    _package("epub+zip", "document", "documents.epub", r"META-INF/container\.xml", "epub"),
    OLE,
    ZIP,
    _archive("gzip", "compressed", rb"\x1f\x8b\x08"),
    _archive("x-bzip2", "compressed", rb"BZh[1-9]1AY&SY"),
    _archive("x-xz", "compressed", rb"\xfd7zXZ\0"),
    _text("application/rtf", "document", "documents.rtf", "", rb"\s*\{\\rtf", is_native=True),
    _text("application/x-word-xml", "document", "documents.word_xml", "", _WORD_XML_OPENING, is_native=True),
    _text(f"application/{_OPEN}.text-flat-xml", "document", "documents.odt", "fodt", is_native=True),
    _text(
        f"application/{_OPEN}.presentation-flat-xml", "document", "documents.odp", "fodp fodg", is_native=True
    ),
    _refused("It is a flat OpenDocument spreadsheet. Save it as ODS or XLSX.", suffixes="fods", is_text=True),
    EVENT,
    CALENDAR,
    CONTACT,
    ADDRESS_BOOK,
    WHATSAPP,
    TELEGRAM,
    _text("text/x-conversation", "document", "chats.conversation", "", _CONVERSATION_OPENING),
    _text("application/mbox", "archive", "mail.mbox", "mbox", rb"(%s)[\w-]+:" % MAILBOX_LINE),
    _text("message/rfc822", "mail", "mail.eml", "eml emlx mht mhtml", _MAIL_OPENING, is_native=True),
    _text(
        "application/x-xml-spreadsheet", "table", "tables.xml_sheets", "", _SHEET_XML_OPENING, is_native=True
    ),
    _text("text/html", "document", "documents.html", "html htm xhtml", _HTML_OPENING, is_native=True),
    _text("text/markdown", "document", "markdown", "md markdown"),
    _text("text/vtt", "document", "subtitles", "vtt", rb"WEBVTT\s"),
    _text("application/x-subrip", "document", "subtitles", "srt"),
    _text("application/x-xmp", "document", "sidecars", "xmp", _XMP_OPENING, is_native=True),
    JSON,
    TAKEOUT,
    _text("application/x-ipynb+json", "document", "notebook", "ipynb"),
    CSV,
    HTML_SHEET,
    _text("text/tab-separated-values", "table", "tables.csv", "tsv"),
    _text("application/jsonl", "table", "tables.jsonl", "jsonl ndjson"),
    TEXT,
)
BY_TYPE = {row.type: row for row in FORMATS if not row.refusal}


def by_type(media_type: str) -> Format:
    if media_type not in BY_TYPE:
        raise InvalidInput(f"Files of the type {shown(media_type)} cannot be read.")
    return BY_TYPE[media_type]
