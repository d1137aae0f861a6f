"""An open file, and the answers whose citations open files."""

import io

import pptx
import pytest
from playwright.sync_api import expect

from app.models.language_model import LanguageModelOptions
from tests import files, pdfs
from tests.app.api.test_ask import chunk, model  # noqa: F401
from tests.servers import encoded
from tests.web.steps import follow, press, stored, tiles, titles

FILLER = "The pump stands in the cellar, and runs by itself whenever the water rises above the float. "
SAID = [
    {"start_s": 5, "end_s": 6, "text": "hello"},
    {"start_s": 37, "end_s": 39, "text": "what we need is"},
    {"start_s": 43, "end_s": 45, "text": "a new gasket"},
]


@pytest.fixture
def photos(server):
    server.add("c", *(stored(f"{n}.jpg", date=f"{2024 - n}") for n in range(3)))
    return server


def memo():
    return {"id": "memo", "audio": encoded(files.recording(files.tones(300, seconds=60))), "segments": SAID}


def test_arrow_keys_step_through_photos_and_back_closes_the_viewer(page, photos):
    page.goto(photos.url)
    tiles(page).first.click()
    for key, name in [
        ("ArrowLeft", "0.jpg"),
        ("ArrowRight", "1.jpg"),
        ("ArrowRight", "2.jpg"),
        ("ArrowRight", "2.jpg"),
        ("ArrowLeft", "1.jpg"),
    ]:
        page.keyboard.press(key)
        expect(page.locator(".stage").get_by_alt_text(name)).to_have_js_property("naturalWidth", 32)
    press(page, "Delete")
    expect(page.locator("#detail-title")).to_have_text("2.jpg")
    press(page, "Undo")
    page.go_back()
    expect(page.locator("#detail")).to_have_count(0)


def test_swipes_step_through_photos_and_close_the_viewer(phone, photos):
    def swipe(across, down):
        for step in range(6):
            point = {"x": 180 + across * step / 5, "y": 300 + down * step / 5}
            screen.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if step else "touchStart", "touchPoints": [point]},
            )
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    screen = phone.context.new_cdp_session(phone)
    phone.goto(photos.url)
    tiles(phone).first.tap()
    for across, name in [(0, "0.jpg"), (-120, "1.jpg"), (-120, "2.jpg"), (20, "2.jpg"), (120, "1.jpg")]:
        if across:
            swipe(across, 5)
        expect(phone.locator(".stage").get_by_alt_text(name)).to_be_visible()
        expect(phone.get_by_role("button", name="Edit")).to_be_enabled()
    assert phone.locator(".stage").bounding_box()["width"] == 360
    swipe(0, 200)
    expect(phone.locator("#detail")).to_have_count(0)


def test_a_pdf_opens_at_its_page_by_keyboard_and_its_likes_are_that_page_s(page, server):
    server.upload(
        "c", "manual.pdf", files.text_pdf("Unpacking the box", "Replacing the gasket", "Index of words")
    )
    server.add(
        "other",
        {"id": "seals", "text": "Replacing the gasket seals"},
        {"id": "boxes", "text": "Unpacking the box"},
    )
    page.goto(f"{server.url}/?q=gasket")
    link = page.get_by_role("link", name="manual.pdf", exact=True)
    link.press("Enter")
    expect(page.locator(".reading p")).to_have_text("Replacing the gasket")
    assert "page=2" in page.locator(".stage img").get_attribute("src")
    follow(page, "Next")
    expect(page.locator(".reading p")).to_have_text("Index of words")
    page.keyboard.press("Escape")
    expect(link).to_be_focused()
    link.click()
    follow(page, "More like this: manual.pdf")
    expect(page.locator("#chips")).to_have_text("Like manual.pdf, page 2")
    expect(titles(page).first).to_have_text("seals")


def test_a_hit_at_the_foot_of_a_page_or_a_text_opens_with_its_words_in_view(page, server):
    text = FILLER * 24 + "Then replace the gasket."
    server.add(
        "c",
        stored("a.pdf", pdfs.document(pdfs.lines(72, 200, text, letters=70))),
        stored("b.txt", b"Buy stamps.\n\n" * 60 + b"Buy a gasket."),
    )
    for name, mark in (("a.pdf", ".page-picture mark"), ("b.txt", ".stage mark")):
        page.goto(f"{server.url}/?q=gasket")
        follow(page, name)
        expect(page.locator(mark)).to_be_in_viewport()
        assert page.locator(".stage").evaluate("stage => stage.scrollTop") > 0
        if name == "a.pdf":
            assert page.locator(".reading p").text_content() == text


def test_a_scan_shows_its_recognised_text_and_marks_the_word_on_its_picture(page, server):
    server.recogniser.printed = "Brass hinges 14.20"
    server.upload("c", "receipt.pdf", files.saved(files.photo(), "PDF"))
    server.idle("c")
    page.goto(f"{server.url}/?q=hinges")
    titles(page).click()
    expect(page.locator(".reading")).to_have_text("Recognised text" + "Brass hinges 14.20")
    expect(page.locator(".page-picture mark")).to_have_count(1)
    expect(page.locator(".steps")).to_have_count(0)


def test_a_file_s_other_matches_and_its_slides_are_reached(page, server):
    slides = pptx.Presentation()
    for words in ("The gasket", "Lunch", "Another gasket"):
        slides.slides.add_slide(slides.slide_layouts[0]).shapes.title.text = words
    slides.save(content := io.BytesIO())
    server.upload("c", "talk.pptx", content.getvalue())
    page.goto(f"{server.url}/?q=gasket&mode=keyword")
    titles(page).click()
    follow(page, "Slide 3")
    expect(page.locator(".stage .reading")).to_contain_text("Another gasket")
    follow(page, "Previous")
    expect(page.locator(".stage .reading")).to_contain_text("Lunch")


def test_a_recording_opens_at_the_line_with_the_word_and_a_line_seeks(page, server):
    server.add("c", memo())
    page.goto(f"{server.url}/?q=gasket&mode=keyword")
    follow(page, "memo")
    player = page.locator("audio")
    expect(page.locator(".transcript [aria-current]")).to_contain_text("a new gasket")
    expect(player).to_have_js_property("currentTime", 43)
    page.get_by_role("button", name="hello").click()
    expect(player).to_have_js_property("paused", False)
    assert 5 <= player.evaluate("audio => audio.currentTime") < 30


def test_what_the_browser_cannot_play_is_offered_for_download(page, server):
    contents = {
        "old.aiff": files.recording(files.tones(300), kind="AIFF"),
        "old.avi": files.clip("avi", [files.photo()]),
    }
    for name, content in contents.items():
        server.upload("c", name, content, id=name)
        page.goto(f"{server.url}/?in=c&item={name}")
        with page.expect_download() as download:
            press(page, "Download it")
        assert (download.value.suggested_filename, download.value.path().read_bytes()) == (name, content)


def test_a_question_gets_quotations_whose_citations_open_their_page_or_second(page, server):
    server.add(
        "c",
        memo() | {"segments": [SAID[0], SAID[2] | {"text": "The new gasket costs five pounds."}]},
        stored("manual.pdf", files.text_pdf("Unpacking the box", "The new gasket costs four pounds.")),
    )
    page.goto(f"{server.url}/?q=what+new+gasket+costs?")
    answer = page.get_by_role("region", name="Answer")
    expect(answer).to_contain_text("no language model is set")
    assert answer.bounding_box()["y"] < titles(page).first.bounding_box()["y"]
    answer.locator("p").get_by_role("link", name="manual.pdf, page 2").click()
    expect(page.locator(".page-picture mark")).to_have_count(3)
    press(page, "Close")
    answer.locator("p").get_by_role("link", name="memo").click()
    expect(page.locator("audio")).to_have_js_property("currentTime", 43)
    page.goto(f"{server.url}/?q=new+gasket")
    expect(titles(page)).to_have_count(2)
    expect(answer).to_have_count(0)


def test_a_language_model_s_answer_stays_text_and_its_failure_leaves_the_hits(page, start_server, model):  # noqa: F811
    server = start_server(language_model=LanguageModelOptions(url=model.url))
    server.add("c", stored("mot.txt", b"The MOT runs out in May."))
    model.scripts += [(200, [chunk("<b>In May</b> ["), chunk("1] [7]."), chunk(finish="stop")])]
    page.goto(f"{server.url}/?q=when+does+the+MOT+run+out")
    answer = page.get_by_role("region", name="Answer")
    expect(answer.locator("p")).to_have_text("<b>In May</b> 1.")
    answer.get_by_role("link", name="Source 1:").click()
    expect(page.locator("#detail-title")).to_have_text("mot.txt")
    model.shutdown()
    model.server_close()
    page.goto(f"{server.url}/?q=when+does+the+MOT+run+out")
    expect(answer.get_by_role("alert")).to_contain_text("language model")
    expect(titles(page)).to_have_text(["mot.txt"])
