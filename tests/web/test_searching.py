import json
import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests import files
from tests.servers import SAMPLES, encoded, eventually
from tests.web.steps import hand_over, search


@pytest.fixture
def demo(page, start_demo):
    server = start_demo()
    page.goto(server.url)
    expect(page.get_by_role("link", name="a tabby kitten")).to_be_visible()
    return server


def titles(page):
    return page.locator(".hit h3")


def test_hits_suit_their_kind(page, demo):
    search(page, "the Moon's gravity pulls the ocean")
    expect(titles(page).first).to_have_text("Tides")
    expect(page.locator(".hit").first.locator("mark")).to_have_text(["Moon", "gravity", "pulls", "oceans"])
    expect(page.locator(".hit audio")).to_have_count(4)
    expect(page.locator(".hit img")).to_have_count(4)
    expect(page.get_by_role("status")).to_contain_text("searched in")


def test_controls_are_in_the_url(page, demo):
    search(page, "tides")
    page.get_by_role("radio", name="Pictures").check()
    expect(titles(page)).to_have_count(8)
    page.get_by_role("button", name="Filter").click()
    page.get_by_label("Field").fill("licence")
    page.get_by_label("Value").fill("public domain")
    page.keyboard.press("Enter")
    expect(titles(page)).to_have_count(3)
    page.reload()
    expect(titles(page)).to_have_count(3)
    page.get_by_label("Mode").select_option("keyword")
    expect(page.get_by_text("No hits")).to_be_visible()
    page.go_back()
    page.go_back()
    expect(titles(page)).to_have_count(8)
    expect(page.get_by_role("searchbox")).to_have_value("tides")


@pytest.mark.parametrize("gesture", ["drop", "paste"])
def test_a_picture_is_a_query_alone_or_with_words(page, demo, gesture):
    hand_over(page, gesture, "pet.jpg", "image/jpeg", SAMPLES / "cat.jpg")
    expect(titles(page).first).to_have_text("cat")
    with page.expect_request("**/search") as sent:
        search(page, "asleep")
    assert sent.value.post_data_json["query"] == {"text": "asleep", "image": encoded(SAMPLES / "cat.jpg")}


def test_a_recording_is_a_query(page, demo):
    page.get_by_role("button", name="Record").click()
    expect(page.get_by_role("status")).to_contain_text("Listening")
    page.wait_for_timeout(1500)
    page.get_by_role("button", name="Record").click()
    expect(titles(page)).to_have_count(12)
    assert len(demo.embedder.inputs[-1].segments[0].samples) > 4000


def test_more_like_this(page, demo):
    search(page, "Moon gravity oceans")
    page.get_by_role("link", name="More like this").first.click()
    expect(page.get_by_text("Like tides")).to_be_visible()
    expect(page.get_by_role("link", name="Tides", exact=True)).to_have_count(0)
    expect(titles(page)).to_have_count(12)


def test_a_hit_opens_at_its_page_or_second_by_keyboard(page, server):
    server.upload("c", "manual.pdf", files.text_pdf("Unpacking", "Replacing the gasket", "Index"))
    said = [{"start_s": 40, "end_s": 42, "text": "a gasket"}]
    server.add("c", {"audio": encoded(files.recording(files.tones(300, seconds=60))), "segments": said})
    page.goto(f"{server.url}/?q=gasket&mode=keyword")
    expect(page.locator(".hit audio")).to_have_js_property("currentTime", 36)
    page.get_by_role("link", name="manual.pdf").press("Enter")
    expect(page.locator(".parts p")).to_have_text(["Unpacking", "Replacing the gasket", "Index"])
    assert "page=2" in page.locator(".stage img").get_attribute("src")
    eventually(lambda: page.locator(".stage img").evaluate("image => image.naturalWidth") > 1000)
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="manual.pdf")).to_be_focused()


def test_the_copied_command_gives_the_same_hits(page, demo):
    page.get_by_role("searchbox").fill("the cat's $HOME")
    page.locator("#query-file").set_input_files(SAMPLES / "cat.jpg")
    page.get_by_role("button", name="Copy as curl").click()
    command = page.get_by_role("dialog").locator("pre").inner_text()
    done = subprocess.run(
        ["bash", "-c", command], cwd=SAMPLES, capture_output=True, env=os.environ | {"no_proxy": "*"}
    )
    scores = [f"{hit['similarity']:.3f}" for hit in json.loads(done.stdout)["results"]]
    assert sorted(scores) == sorted(page.locator(".score").all_inner_texts())


def test_dimensions_and_the_map(page, demo):
    search(page, "tides")
    page.get_by_role("link", name="Dimensions").click()
    expect(page.locator(".column h2")).to_contain_text(["128", "256", "512", "768"])
    narrow, wide = (
        {hit["id"] for hit in demo.search("demo", "tides", dimensions=size)} for size in (128, 768)
    )
    expect(page.locator(".column dd").first).to_have_text(f"{len(narrow & wide)} of 10")
    page.get_by_role("link", name="Map").click()
    expect(page.locator(".point")).to_have_count(20)
    expect(page.locator(".point.found")).to_have_count(8)
    expect(page.locator(".asked")).to_have_count(1)
