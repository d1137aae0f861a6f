"""The formats that are recognised but not read, each with the message that refuses it."""

from typing import NamedTuple


class Unread(NamedTuple):
    what: str
    advice: str = ""
    signature: bytes | None = None  # These three are as in `known.Format`.
    member: str | None = None
    stream: str | None = None
    suffixes: str = ""  # They count only for a binary file that nothing else identifies.

    @property
    def refusal(self) -> str:
        return f"It is {self.what}, which crossfind does not read. {self.advice}".strip()


_PDF, _DOCX, _XLSX = "Export it as PDF.", "Save it as DOCX or PDF.", "Save it as XLSX or CSV."
_CSV, _PNG, _ZIP = "Export its tables as CSV.", "Export it as PNG or JPEG.", "Unpack it, or pack it as ZIP."
_MBOX, _EPUB = "Export its folders as MBOX, or its messages as EML or MSG.", "Convert it to EPUB or PDF."
_OPEN = r"application/vnd\.(oasis\.opendocument|sun\.xml)"

# The first row that matches wins. A signature that is also a word needs more than that word, so that no text is refused.
UNREAD = (
    Unread("a Pages, Numbers or Keynote file", "Export it as PDF or for Office.", member=r"Index/.*\.iwa|index\.apxl(\.gz)?|buildVersionHistory\.plist"),
    Unread("a Visio drawing", _PDF, member=r"visio/document\.xml", stream="VisioDocument"),
    Unread("a Publisher document", _PDF, rb"\xe7\xac\x2c\0", stream="Quill|Escher", suffixes="pub"),
    Unread("a OneNote notebook", _PDF, rb"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d|\xa1\x2f\xff\x43\xd9\xef\x76\x4c", suffixes="one onepkg"),
    Unread("a Microsoft Project plan", "Export it as PDF or XLSX.", stream=r"Props(9|12|14)", suffixes="mpp"),
    Unread("an XPS document", "Print it to PDF.", member=r"(?i).*\.fdseq(/.*)?"),
    Unread("an Office theme", member=r"theme/theme/themeManager\.xml"),
    Unread("a PowerPoint 4 presentation", "Save it as PPTX or PDF.", stream="PP40"),
    Unread("a Word 1 or Word 2 document", _DOCX, rb"[\x9b\xdb]\xa5[\x21\x2d]\0"),
    Unread("a document of Windows Write or Word for DOS", _DOCX, rb"[\x31\x32]\xbe\0\0\0\xab"),
    Unread("a spreadsheet of Lotus 1-2-3, Quattro Pro or Works", _XLSX, rb"\0\0(\x02\0[\x01-\x06 !][\x04\x10Q]|\x1a\0[\0-\x05]\x10)|\xff\0\x02\0\x04\x04", stream="NativeContent_MAIN", suffixes="wb3"),
    Unread("a SYLK spreadsheet", _XLSX, rb"ID;P[^\n]*\n[CFPBO];"),
    Unread("a WordPerfect Office file", _PDF, rb"\xffWPC", stream="PerfectOffice_MAIN", suffixes="wp wpd wp5 wp6"),
    Unread("a Microsoft Works file", "Save it as DOCX, XLSX or PDF.", stream="MatOST|SPELLING|WksSSWorkBook", suffixes="wps wks wdb"),
    Unread("a StarOffice 5 file", "Save it as OpenDocument or PDF.", stream=r"Star(Writer|Draw|Calc)Document\d?"),
    Unread("an OpenOffice 1 spreadsheet", _XLSX, member=rf"{_OPEN}\.calc.*"),
    Unread("a LibreOffice formula or chart", _PDF, member=rf"{_OPEN}\.(formula|math|chart).*"),
    Unread("a LibreOffice database", _CSV, member=rf"{_OPEN}\.(data)?base"),
    Unread("a Hangul (HWP) document", _DOCX, rb"HWP Document File V\d.{0,8}\x1a", member=r"application/hwp\+zip", stream="FileHeader"),
    Unread("an InDesign document", _PDF, rb"\x06\x06\xed\xf5\xd8\x1d\x46\xe5", member=r"application/vnd\.adobe\.indesign.*"),
    Unread("a FrameMaker document", _PDF, rb"<(MakerFile|MIFFile) \d"),
    Unread("a PostScript or EPS file", "Convert it to PDF.", rb"\x04?%!PS-Adobe-\d|\xc5\xd0\xd3\xc6"),
    Unread("the data of a PDF form", "Open it with its form, and save the PDF.", rb"%FDF-\d"),
    Unread("a DjVu document", "Convert it to PDF.", rb"AT&TFORM...."),
    Unread("a Kindle or Mobipocket book", _EPUB, rb"(?=.*\0).{60}(BOOKMOBI|TEXtREAd)|\xeaDRMION\xee|CONT\x02\0", suffixes="azw azw3 kfx"),
    Unread("a Windows help file (CHM or HLP)", "Print it to PDF.", rb"ITSF[\x02\x03]\0|\?_\x03\0"),
    Unread("a Safari web archive", "Save the page as PDF or HTML.", rb"bplist00.{0,200}Web(MainResource|Subresources)", suffixes="webarchive"),
    Unread("a web crawler's archive (WARC or ARC)", "Extract its pages.", rb"WARC/\d\.\d+\r?\nWARC-|filedesc://"),
    Unread("an Outlook data file (PST or OST)", _MBOX, rb"!BDN....S[MO]"),
    Unread("a mailbox of Outlook Express or Foxmail", _MBOX, rb"\xcf\xad\x12\xfe|\x10{7}\x11{6}S"),
    Unread("an Access database", _CSV, rb"\0\x01\0\0Standard (Jet|ACE) DB"),
    Unread("an SQLite database", _CSV, rb"SQLite format 3\0"),
    Unread("a dBASE, MySQL or Berkeley DB database", _CSV, rb".{12}(b1\x05\0|\0\x051b|a\x15\x06\0|\0\x06\x15a)", suffixes="dbf frm myd myi"),
    Unread("a data set of SAS, SPSS, Stata or MATLAB", _CSV, rb"(?=.*\0)(<stata_dta>|MATLAB \d|HEADER RECORD\*{7}|\$FL[23]@|SAS {5})", suffixes="sas7bdat dta"),
    Unread("scientific data (HDF, NetCDF, GRIB, FITS or Parquet)", _CSV, rb"\x89HDF|\x0e\x03\x13\x01|CDF[\x01\x02]\0|GRIB...[\x01\x02]|SIMPLE  = +T|PAR1\x15"),
    Unread("a program's binary data (a property list or CBOR)", signature=rb"bplist0\d[\x80-\xff]|\xd9\xd9\xf7"),
    Unread("a CAD drawing", _PDF, rb"AC10\d\d\0|\(DWF V\d| *(999\r?\n[^\n]*\n *)?0\r?\nSECTION\r?\n *2\r?\n", stream="Dgn~H|ISolidWorksInformation", suffixes="dgn dxf prt sldprt sldasm slddrw"),
    Unread("a 3D model", signature=rb"solid[^\n]*\n\s*facet normal|glTF\x02\0|ASTM-E57\x01", member=r"3D/.*\.model", suffixes="stl"),
    Unread("a Photoshop or GIMP picture", _PNG, rb"8BPS\0[\x01\x02]|gimp xcf \w{4}\0"),
    Unread("a JPEG XL picture", _PNG, rb"\xff\x0a(?=.*\0)|\0\0\0\x0cJXL ", suffixes="jxl"),
    Unread("a JPEG 2000 picture", _PNG, rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    Unread("a Windows metafile (WMF or EMF)", _PNG, rb"\xd7\xcd\xc6\x9a|[\x01\x02]\0\x09\0\0[\x01\x03]|\x01\0\0\0.{36} EMF"),
    Unread("an icon", _PNG, rb"icns\0", suffixes="ico cur"),
    Unread("a picture in BPG, JBIG2, Netpbm, PCX, PICT or Targa", _PNG, rb"BPG\xfb|\x97JB2|P[1-6]\n(#[^\n]*\n)*\d+ \d+\n(255\n|[01]\b)", suffixes="pbm pgm ppm pcx dcx pct pict tga"),
    Unread("a Flash file", "Convert it to MP4.", rb"[CFZ]WS[\x01-\x1f]...\0|FLV\x01"),
    Unread("MIDI, or sound in AU, AC-3, APE or RealMedia", "Convert it to MP3 or FLAC.", rb"MThd\0|\.snd\0|MAC [\0-\xff]\x0f|\.RMF\0", suffixes="ac3 eac3"),
    Unread("a font", signature=rb"(\0\x01\0\0|OTTO|true)\0[\x04-\x30][\0-\x02].\0[\x02-\x05]|ttcf\0|wOF[F2](\0\x01|OTTO)", suffixes="eot fntdata"),
    Unread("a RAR or 7z archive", _ZIP, rb"Rar!\x1a\x07|7z\xbc\xaf\x27\x1c"),
    Unread("one part of a split ZIP archive", _ZIP, rb"PK\x07\x08PK"),
    Unread("an archive in CAB, ar, cpio or the oldest form of tar", _ZIP, rb"MSCF\0|!<arch>\n|\xc7\x71(?=.*\0)|07070[127][0-9A-F]{40}|[^\0]{1,99}\0.{0,98}?(?<=^.{100})[0-7 ]{7}\0[0-7 ]{7}\0"),
    Unread("a file compressed with Zstandard, LZ4, Snappy, zlib or compress", _ZIP, rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|\x1f\x9d|x[\x01\x5e\x9c\xda](?=.*\0)", suffixes="zlib br lzma"),
    Unread("a disk image", "Open it, and add its files.", suffixes="dmg iso vhd vhdx vmdk qcow2"),
    Unread("a file that is encrypted with PGP, age or AxCrypt", "Decrypt it first.", rb"age-encryption\.org/v1\n|\xc0\xb9\x07\x2e", suffixes="gpg pgp"),
    Unread("a signed container (ASiC or TSD)", "Extract the document from it.", member=r"application/vnd\.etsi\.asic.*", suffixes="tsd"),
    Unread("a certificate, a key or a key store", signature=rb"\x30\x82..[\x02\x06\x30](?=.*\0)|\xfe\xed\xfe\xed", suffixes="der p12 pfx"),
    Unread("a program", "It holds code for a machine, not text.", signature=rb"\x7fELF|MZ.[\0\x01].\0|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe", member=r"META-INF/MANIFEST\.MF|AndroidManifest\.xml|Payload/[^/]*\.app/.*"),
    Unread("a document of an unknown kind", _PDF, member=r"\[Content_Types\]\.xml|application/vnd\..*"),
)  # fmt: skip
