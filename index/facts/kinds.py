"""Tells a file's kind from its type, its name, its metadata and the start of its text."""

import re
from collections.abc import Sequence
from functools import lru_cache

from index.records.types import FileKind, Item, Part, box_of

_BY_TYPE: tuple[tuple[str, FileKind], ...] = (
    (r"video/.*", "video"),
    (r"audio/.*", "recording"),
    (r"image/(?!svg).*", "photo"),
    (r"message/.*|.*(ms-outlook|ms-tnef|/mbox)", "mail"),
    (r".*(presentation|powerpoint).*", "slides"),
    (r".*(spreadsheet|ms-excel|/csv|separated-values|/jsonl).*", "table"),
    (r".*(/pdf|wordprocessing|opendocument\.text|msword|word-xml|/rtf|/epub|/x?html).*", "document"),
    (r"text/calendar", "event"),
    (r"text/(x-)?vcard", "contact"),
    (r"text/x-conversation", "chat"),
    (r".*ipynb.*", "code"),
    (r"text/(markdown|plain)", "note"),
)
_SUFFIXES: dict[FileKind, str] = {
    "event": "ics ical ifb vcs",
    "contact": "vcf vcard",
    "slides": "key",
    "table": "numbers",
    "document": "pages tex mobi azw3 djvu xps",
    "code": """py pyi js mjs cjs jsx ts tsx c h cc cpp cxx hpp cs java kt kts scala go rs rb php pl pm lua r jl swift m mm dart
        sh bash zsh fish ps1 bat cmd sql css scss less vue svelte hs ml ex exs erl clj lisp el vim asm s f90 zig nim v sv
        cu proto cmake mk gradle tf nix ino yaml yml toml ini cfg conf groovy vb fs pas""",
    "other": "xmp xml json log srt vtt gpx kml svg plist aae",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_CODE_NAMES = {"makefile", "dockerfile", "justfile", "gemfile", "rakefile", "cmakelists.txt"}

_SCREENSHOT = re.compile(
    r"screen[ _-]?(shot|cap|grab)|cleanshot|scrnli|bildschirm(foto|aufnahme)|capture[ _]d.?[ée]cran|captura[ _]de[ _](pantalla|tela|ecr)"
    r"|schermata|istantanea|scherm(afbeelding|opname)|sk[äæ]rm(avbild|bild|klipp|billede)|skjermbilde|näyttökuva|kuvakaappaus"
    r"|zrzut[ _]ekranu|sn[ií]m(ek|ka)[ _]obrazovky|képernyő(kép|fotó)|ekran[ _](görüntüsü|resmi)|captură[ _]de[ _]ecran"
    r"|снимок[ _]экрана|скриншот|знімок[ _]екрана|στιγμιότυπο|צילום[ _]מסך|لقطة[ _](ال)?شاشة|ảnh[ _](chụp[ _])?màn[ _]hình"
    r"|tangkapan[ _]layar|ภาพหน้าจอ|スクリーンショット|스크린샷|화면[ _]캡처|截屏|截图|截圖|屏幕快照|螢幕(快照|擷取)",
    re.IGNORECASE,
)
SCANNER_NAME = re.compile(
    r"(?<![a-z])(scan(?!d)|gescannt|scn|num[ée]ris|escane|digitaliza|skan|скан|s?km(bt)?_|epson|brw|office ?lens)"
    r"|camscanner|スキャン|스캔|扫描|掃描",
    re.IGNORECASE,
)
_SCANNER_MODEL = re.compile(r"scan|perfection|lide|officejet|laserjet|deskjet|\b(mfc|dcp)-", re.IGNORECASE)
# The letters and digits that make a picture a page. A sign or a label in a photo has fewer.
_PAGE_CHARACTERS, _SCANNED_PAGE_CHARACTERS, _PAGE_LINES = 120, 40, 4

_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d)?"
_CHAT_LINE = re.compile(
    # WhatsApp, Signal, Viber and Discord begin a line with a date and a time, and IRC and LINE with a time alone.
    rf"^\W{{0,3}}(?:\d{{1,4}}[./-] ?\d\d?[./-] ?\d{{1,4}}\.?,? (?:\S{{2,5}} )?{_CLOCK}(?:\s?[ap]\.?\s?m\.?)?(?:\] | [-\u2013] |, )"
    rf"(?P<name>[^:\n\[\]]{{1,40}}): |{_CLOCK}\]? <[^>\n]{{1,30}}> |{_CLOCK}\t[^\t\n]{{1,40}}\t)",
    re.IGNORECASE | re.MULTILINE,
)
# What stands before the colon in a log: a level, or a program's name.
_LOG_LEVEL = re.compile(
    r"(?i)(.* )?\W*(info|debug|warn|warning|error|trace|notice|fatal|critical|verbose|severe)(\W.*)?"
)
_PROGRAM = re.compile(
    r"[a-z][!-~]*|[A-Z][A-Z\d_]{3,}|\S*[\[\]_/=]\S*|[A-Za-z]+(\.\w{2,})+"
    r"|(?i:.*(server|service|system|database|backup|kernel|network|scheduler|worker|sensor|status|handler|daemon)[- ]?\d*)"
)
_CHAT_NAME = re.compile(
    r"whatsapp.*\.txt$|^_chat\.txt$|^kakaotalk.*\.(txt|csv)$|^\[line\].*\.txt$|^message_\d+\.(json|html)$",
    re.IGNORECASE,
)
_CHAT_FOLDER = re.compile(r"ChatExport_[^/]*/(messages\d*\.html|result\.json)$")
_FEWEST_CHAT_LINES = 3


def kind_of(item: Item, path: str, parts: Sequence[Part], text: str) -> FileKind:
    """`parts` are the item's first parts, and `text` is their text."""
    name = path.rpartition("/")[2]
    if item.row_number is not None:
        return "table"
    if item.about.get("sidecar"):
        return "other"
    media_type = item.origin.media[0].type if item.origin.is_file else item.about.get("type")
    kind = _by_type(media_type) if isinstance(media_type, str) else "other"
    if kind == "photo":
        return _of_picture(item, path, text)
    if media_type == "application/pdf":
        pages = [part for part in parts if not box_of(part.span)]
        return "scan" if pages and all(part.modality == "image" for part in pages) else "document"
    if kind in ("note", "other", "document") and (_CHAT_NAME.search(name) or _CHAT_FOLDER.search(path)):
        return "chat"
    return _of_text(name.lower(), text, kind) if kind in ("note", "other") else kind


@lru_cache(maxsize=256)
def _by_type(media_type: str) -> FileKind:
    return next((kind for pattern, kind in _BY_TYPE if re.fullmatch(pattern, media_type)), "other")


def _of_picture(item: Item, path: str, text: str) -> FileKind:
    about = item.about
    *_, folder, name = f"/{path}".split("/")
    camera = str(about.get("camera") or "")
    # An iPhone's screenshots are named like its photos, but only they are PNG files.
    is_from_iphone = re.fullmatch(r"IMG_E?\d{4}\.PNG", name, re.IGNORECASE) and "lat" not in about
    is_marked = about.get("screenshot") is True or _SCREENSHOT.fullmatch(str(about.get("caption")))
    if (
        is_marked
        or _SCREENSHOT.search(name)
        or (not camera and (is_from_iphone or _SCREENSHOT.search(folder)))
    ):
        return "screenshot"
    # A scanned print has no words, and is a photo to its owner.
    characters = sum(
        1 + (each >= "\u2e80") for each in text if each.isalnum()
    )  # Chinese says more with each.
    if is_from_scanner(item, name):
        return "scan" if characters >= _SCANNED_PAGE_CHARACTERS else "photo"
    return "scan" if characters >= _PAGE_CHARACTERS and text.count("\n") + 1 >= _PAGE_LINES else "photo"


def is_from_scanner(item: Item, name: str) -> bool:
    return bool(SCANNER_NAME.search(name) or _SCANNER_MODEL.search(str(item.about.get("camera") or "")))


def _of_text(name: str, text: str, usual: FileKind) -> FileKind:
    start = text[:40].lstrip().upper()
    if start.startswith("BEGIN:VCALENDAR"):
        return "event"
    if start.startswith("BEGIN:VCARD"):
        return "contact"
    if name in _CODE_NAMES or start.startswith("#!/"):
        return "code"
    if "." in name and (kind := _BY_SUFFIX.get(name.rpartition(".")[2])):
        return kind
    names = [line["name"] or "" for line in _CHAT_LINE.finditer(text)]
    is_chat = len(names) >= max(_FEWEST_CHAT_LINES, text.count("\n") // 5) and are_people(names)
    return "chat" if is_chat else usual


def are_people(names: Sequence[str]) -> bool:
    """Whether the names at the start of some lines are a chat's senders, and not a log's levels or programs."""
    distinct = set(names)
    programs = sum(bool(_PROGRAM.fullmatch(name)) for name in distinct)
    return not any(map(_LOG_LEVEL.fullmatch, distinct)) and 2 * programs <= len(distinct)
