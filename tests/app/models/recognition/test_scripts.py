"""The real OCR, on scripts that need Tesseract."""

import os
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.ocr import other_scripts, tesseract
from app.models.ocr.pictures import Ocr
from app.models.recogniser import open_recogniser
from bench.annotation import edit_distance
from tests import files
from tests.servers import eventually

SERIF = "FreeSerif.ttf"
TEXTS = {
    "rus": (SERIF, "Счёт за ремонт крыши оплачен вовремя", "Новый насос Grundfos стоит 14820 рублей"),
    "ukr": (SERIF, "Поїзд до Києва відправляється ввечері", "Її квиток лежить у верхній шухляді"),
    "ara": (SERIF, "وصلت فاتورة الكهرباء صباح أمس", "اشترينا ثلاجة Samsung جديدة للمطبخ"),
    "fas": (SERIF, "پدرم دیروز به فروشگاه بزرگ رفت", "چهار کتاب برای دانشگاه خریدیم"),
    "heb": (SERIF, "חשבון החשמל הגיע אתמול בבוקר", "קנינו מקרר Samsung חדש למטבח"),
    "kor": ("NanumGothic.ttf", "전기 요금 고지서가 어제 도착했습니다", "주방에 새 냉장고를 설치했습니다"),
    "tha": (SERIF, "ใบแจ้งค่าไฟฟ้ามาถึงเมื่อวานนี้", "กรุณาชำระเงินก่อนสิ้นเดือน"),
    "hin": (SERIF, "बिजली का बिल कल सुबह आया है", "रसोई के लिए 2024 में नया सामान खरीदा"),
    "ell": (SERIF, "Ο λογαριασμός του νερού ήρθε χθες", "Αγοράσαμε καινούργιο ψυγείο για την κουζίνα"),
    "vie": (SERIF, "Hóa đơn tiền điện đã đến sáng hôm qua", "Chúng tôi mua một chiếc tủ lạnh mới"),
}


@pytest.fixture(scope="module")
def recogniser():
    """In this process, as OCR's own process waits for as long as other tests keep the cores busy."""
    return Ocr(threads=1)


def printed(font, *lines):
    picture = Image.new("RGB", (720, 50 + 60 * len(lines)), "white")
    try:
        letters = ImageFont.truetype(font, 32) if font else ImageFont.load_default(32)
    except OSError:
        pytest.skip(f"The font {font} is not installed.")
    for row, line in enumerate(lines):
        ImageDraw.Draw(picture).text((30, 30 + 60 * row), line, "black", letters)
    return picture


def need(*languages):
    if lacking := set(languages) - tesseract.installed().languages:
        pytest.skip(f"Tesseract's {', '.join(lacking)} is not installed.")


def read(recogniser, picture):
    return recogniser.text(picture, tesseract.installed())


def errors(found, lines):
    return edit_distance(wanted := "\n".join(lines), found) / len(wanted)


@pytest.fixture
def no_tesseract(monkeypatch, tmp_path):
    """Returns a function that puts Tesseract back."""
    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda: monkeypatch.setenv("PATH", path)


@pytest.mark.parametrize("language", TEXTS)
def test_the_script_and_the_language_are_found(recogniser, language):
    need(language)
    font, *lines = TEXTS[language]
    found = read(recogniser, printed(font, *lines)).text
    assert errors(found, lines) < 0.03, found


def test_a_page_of_three_scripts_is_read_upside_down(recogniser):
    need("rus", "heb")
    lines = [TEXTS["rus"][1], "Receipt no. R-88213", TEXTS["heb"][1], TEXTS["rus"][2]]
    found = read(recogniser, printed(SERIF, *lines).rotate(180)).text
    assert errors(found, lines) < 0.03, found


@pytest.mark.parametrize("language", ["tha", "ell", "vie"])
def test_without_tesseract_no_wrong_words_are_kept(recogniser, no_tesseract, language):
    text, obstacle, _ = read(recogniser, printed(*TEXTS[language]))
    assert (text, "sudo apt install tesseract-ocr tesseract-ocr-rus" in obstacle) == ("", True)


def test_accented_latin_needs_no_tesseract(recogniser, no_tesseract):
    lines = ["Le reçu est à côté du château", "Rođendan je u četvrtak"]
    assert read(recogniser, printed(SERIF, *lines))[:2] == ("\n".join(lines), "")


def test_a_scan_is_read_once_tesseract_is_installed(start_server, no_tesseract):
    server = start_server(recogniser=open_recogniser(SpeechOptions(), ModelOptions()))
    server.upload("c", "a.png", files.saved(printed(*TEXTS["rus"], "Receipt no. R-88213"), "PNG"), id="a")
    server.idle("c")
    item = server.items("c")["a"]
    assert (item["status"], item["parts"][0]["text"]) == ("ready", "Receipt no. R-88213")
    assert "sudo apt install tesseract-ocr " in item["annotation_error"]
    no_tesseract()
    need("rus")
    eventually(lambda: server.search("c", "крыши", mode="keyword"))


def test_greek_is_stored_as_it_is_typed():
    assert other_scripts.as_typed("\u1f29 δόση του \u00b5ήνα, 5 \u00b5g") == "Η δόση του μήνα, 5 \u00b5g"


def test_the_image_has_every_language():
    packages = (Path(__file__).parents[4] / "Dockerfile").read_text().split()
    assert set(tesseract.Tesseract().install_command.split()[3:]) <= set(packages)
