import json
import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests import documents, files
from tests.app.api.test_auto import notes
from tests.app.api.test_duplicates import jpeg, upload
from tests.app.api.test_search_defaults import JAGUARS, add_bills
from tests.servers import SAMPLES, encoded, eventually
from tests.web.steps import hand_over, search, titles


@pytest.fixture
def demo(page, start_demo):
    server = start_demo()
    page.goto(server.url)
    expect(page.get_by_role("link", name="a tabby kitten")).to_be_visible()
    return server


def expect_titles(page, wanted):
    expect(titles(page)).to_have_count(len(wanted))
    assert sorted(titles(page).all_text_contents()) == list(wanted)


def apply_filter(page, field, comparison, value):
    page.get_by_role("button", name="Filter").click()
    page.get_by_label("Field").fill(field)
    page.get_by_label("Comparison").select_option(label=comparison)
    page.get_by_label("Value").fill(value)
    page.keyboard.press("Enter")


def test_one_list_has_marked_words_and_nothing_found_offers_the_weaker_hits(page, demo):
    search(page, "the Moon's gravity pulls the ocean")
    expect(titles(page).first).to_have_text("Tides")
    expect(page.locator(".hit").first.locator("mark")).to_have_text(["Moon", "gravity", "pulls", "oceans"])
    search(page, "QX-99999")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    page.get_by_role("link", name="Show weaker matches").click()
    expect(page.get_by_text("Weak match")).to_have_count(20)


def test_weak_hits_are_folded_away_under_the_strong_ones(page, server):
    server.add("c", *JAGUARS, *notes())
    page.goto(f"{server.url}/?q=jaguar")
    expect_titles(page, ["car", "cat"])
    expect(page.get_by_text("Weak match")).to_have_count(0)
    page.get_by_role("link", name="Show weaker matches").click()
    expect(titles(page)).to_have_count(24)
    assert sorted(titles(page).all_text_contents()[:2]) == ["car", "cat"]
    expect(page.get_by_text("Weak match")).to_have_count(22)


def test_what_was_understood_is_a_chip_that_can_be_removed_and_brought_back(page, server):
    server.add("c", *JAGUARS, *notes())
    page.goto(f"{server.url}/?q=jaguar+-cars")
    understood = page.get_by_role("list", name="Understood from the query")
    expect(understood).to_have_text("Without: cars")
    expect_titles(page, ["cat"])
    page.get_by_role("button", name="Ignore Without: cars").click()
    expect(titles(page).first).to_have_text("car")
    page.reload()
    page.get_by_role("link", name="Read exclusions again").click()
    expect(understood).to_have_text("Without: cars")
    page.go_back()
    expect(understood).to_have_text("Read exclusions again")
    search(page, "jaguar -jungle")
    expect(understood).to_have_text("Without: jungle")


def test_a_date_and_a_kind_are_chips_that_are_removed_one_by_one(page, server):
    add_bills(server)
    page.goto(f"{server.url}/?q=water+bill+pdf+in+March")
    chips = page.get_by_role("list", name="Understood from the query").get_by_role("listitem")
    expect(chips).to_have_text(["Kind: pdf", "Date: March 1 to March 31"])
    page.get_by_role("button", name="Ignore Kind").click()
    expect(chips).to_have_text(["Date: March 1 to March 31", "Read kinds of file again"])
    with page.expect_request("**/search") as sent:
        page.get_by_role("button", name="Ignore Date").click()
    assert sent.value.post_data_json["ignore"] == ["kind", "date"]
    search(page, "water bill from March 2023")
    expect(chips).to_have_text(["Date: 2023-03-01 to 2023-03-31"])
    expect(page.locator(".hit .facts").first).to_contain_text("2023-03-10")


def test_a_hit_says_how_many_similar_files_it_stands_for(page, server):
    upload(server, {f"IMG_{n}.jpg": jpeg(taken=f"15:01:0{n}", quality=90 - n) for n in range(3)})
    page.goto(f"{server.url}/?q=IMG_0.jpg")
    expect(page.locator(".hit .labels")).to_have_text(["2 similar files"])


def test_a_browser_whose_time_zone_is_unknown_can_search(page, server):
    server.add("c", *JAGUARS)
    page.add_init_script('Intl.DateTimeFormat.prototype.resolvedOptions = () => ({timeZone: "Etc/Unknown"})')
    with page.expect_request("**/search") as sent:
        page.goto(f"{server.url}/?q=jaguar")
    assert sent.value.post_data_json["time_zone"] == "Etc/Unknown"
    expect_titles(page, ["car", "cat"])


def test_a_query_and_its_controls_apply_together_and_are_in_the_url(page, demo):
    page.get_by_role("searchbox").fill("tides")
    apply_filter(page, "licence", "is", "public domain")
    page.get_by_label("Mode").select_option("vector")
    expect(titles(page)).to_have_count(3)
    page.reload()
    expect(titles(page)).to_have_count(3)
    page.get_by_role("radio", name="Text").check()
    expect(page.get_by_text("Nothing found")).to_be_visible()
    page.go_back()
    expect(titles(page)).to_have_count(3)
    expect(page.get_by_role("searchbox")).to_have_value("tides")


def test_a_filter_means_what_was_typed(page, server):
    days = {"a": "2024-05-02T23:00:00-05:00", "b": "2024-05-03T18:30:00", "c": "2024-05-04T00:30:00+02:00"}
    codes = {"a": "10115", "b": 10115, "c": "01234"}
    server.add(
        "c",
        *(
            {"id": n, "text": "tea", "metadata": {"code": codes[n], "_file": {"taken_at": days[n]}}}
            for n in days
        ),
    )
    for *condition, wanted in [
        ("taken_at", "up to", "2024-05-03", "ab"),
        ("_file.taken_at", "is", "2024-05-03", "b"),
        ("taken_at", "from", "2024-05-04", "c"),
        ("taken_at", "over, or after", "2024-05-02", "bc"),
        ("taken_at", "up to", "2024", "abc"),
        ("code", "is", "10115", "ab"),
        ("code", "is", "01234", "c"),
        ("code", "is not", "10115", "c"),
    ]:
        page.goto(f"{server.url}/?q=tea")
        expect(titles(page)).to_have_count(3)
        with page.expect_response("**/search"):
            apply_filter(page, *condition)
        expect_titles(page, wanted)


def test_chips_narrow_by_kind_folder_year_place_and_tag(page, server):
    def item(name, kind, folder, date, city, **own):
        facts = {
            "type": kind,
            "folder": folder,
            **date,
            "place": {"city": city},
            "tags": own.pop("own", None),
        }
        return {"id": name, "text": "tram", "metadata": {"_file": facts, **own}}

    server.add(
        "c",
        item(
            "a",
            "image/jpeg",
            "/nas/trip",
            {"taken_at": "2023-01-01", "modified_at": "2024-01-01"},
            "Lisbon",
            own=["sun"],
        ),
        item("b", "image/png", "/nas/home", {"modified_at": "2024-06-01"}, "Porto", tags=["sun"]),
        item("c", "application/pdf", "/nas/home", {"date": "2024-02-02"}, "Lisbon"),
    )
    page.goto(f"{server.url}/?q=tram")
    for chip, wanted in {
        "Photos 2": "ab",
        "trip 1": "a",
        "2024 2": "bc",
        "Lisbon 2": "ac",
        "sun 2": "ab",
    }.items():
        page.get_by_role("button", name=chip).click()
        expect_titles(page, wanted)
        page.get_by_role("button", name="Remove").click()
        expect(titles(page)).to_have_count(3)


def test_more_hits_load_on_request_and_a_new_search_starts_at_the_top(page, server):
    server.add("c", *({"id": n, "text": f"green tea {n}"} for n in range(60)))
    page.goto(f"{server.url}/?q=tea")
    page.get_by_role("button", name="Show more").dblclick()
    expect(titles(page)).to_have_count(48)
    page.get_by_role("link", name="More like this").last.click()
    expect(page.locator("#chips li")).to_have_count(1)
    eventually(lambda: page.evaluate("scrollY") == 0)


@pytest.mark.parametrize("gesture", ["drop", "paste"])
def test_a_picture_is_a_query_alone_or_with_words(page, demo, gesture):
    hand_over(page, gesture, "pet.jpg", "image/jpeg", SAMPLES / "cat.jpg")
    expect(titles(page).first).to_have_text("cat")
    with page.expect_request("**/search") as sent:
        search(page, "asleep")
    assert sent.value.post_data_json["query"] == {"text": "asleep", "image": encoded(SAMPLES / "cat.jpg")}


def test_any_readable_file_is_a_query(page, demo):
    hand_over(
        page,
        "drop",
        "bees.docx",
        "",
        documents.word("<w:r><w:t>Honigbienen zeigen mit einem Tanz</w:t></w:r>"),
    )
    expect(titles(page).first).to_have_text("Honigbienen")
    hand_over(page, "drop", "program.exe", "", b"MZ" + bytes(range(256)))
    expect(page.get_by_role("status")).to_contain_text("program.exe")


@pytest.mark.parametrize("source", ["picture", "microphone"])
def test_the_copied_command_gives_the_same_hits(page, demo, source, tmp_path):
    page.get_by_role("searchbox").fill("the cat's $HOME")
    if source == "picture":
        page.locator("#query-file").set_input_files(SAMPLES / "cat.jpg")
    else:
        page.get_by_role("button", name="Record").click()
        expect(page.get_by_role("status")).to_contain_text("Listening")
        page.wait_for_timeout(1000)
        page.get_by_role("button", name="Record").click()
    page.get_by_role("button", name="Copy as curl").click()
    command = page.get_by_role("dialog").locator("pre").text_content()
    done = subprocess.run(
        "bash", input=command.encode(), cwd=tmp_path, capture_output=True, env=os.environ | {"no_proxy": "*"}
    )
    names = [hit["title"] or hit["id"] for hit in json.loads(done.stdout)["results"]]
    assert names == titles(page).all_text_contents() != []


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
    page.get_by_role("link", name="manual.pdf", exact=True).first.press("Enter")
    expect(page.locator(".reading p")).to_have_text("Replacing the gasket")
    assert "page=2" in page.locator(".stage img").get_attribute("src")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".reading p")).to_have_text("Index of words")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="manual.pdf", exact=True).first).to_be_focused()
    page.get_by_role("link", name="More like this: manual.pdf, page 2").click()
    expect(page.locator("#chips")).to_have_text("Like manual.pdf, page 2")
    expect(titles(page).first).to_have_text("seals")
    expect(page.get_by_label("Collection", exact=True)).to_have_value("")


def test_a_scan_shows_its_recognised_text(page, server):
    server.recogniser.printed = "Brass hinges 14.20"
    server.upload("c", "receipt.jpg", files.saved(files.photo(), "JPEG"))
    server.idle("c")
    page.goto(f"{server.url}/?q=hinges")
    titles(page).click()
    expect(page.locator(".reading")).to_have_text("Recognised text" + "Brass hinges 14.20")


def test_one_player_plays_from_the_hit_s_second_and_a_line_of_its_transcript_seeks(page, server):
    said = [{"start_s": 5, "end_s": 6, "text": "hello"}, {"start_s": 40, "end_s": 42, "text": "a gasket"}]
    sounds = (encoded(files.recording(files.tones(pitch, seconds=60))) for pitch in (300, 400))
    server.add("c", *({"id": f"memo{n}", "audio": sound, "segments": said} for n, sound in enumerate(sounds)))
    page.goto(f"{server.url}/?q=gasket&mode=keyword")
    player = page.locator("audio")
    for name in ("memo0", "memo1"):
        page.get_by_role("button", name=f"Play from 0:36: {name}").click()
        expect(player).to_have_js_property("paused", False)
        eventually(lambda: 36 <= player.evaluate("audio => audio.currentTime") < 50)
    page.get_by_role("link", name="memo0", exact=True).click()
    expect(page.locator(".transcript [aria-current]")).to_contain_text("a gasket")
    expect(player).to_have_js_property("currentTime", 36)
    page.get_by_role("button", name="hello").click()
    assert 5 <= player.evaluate("audio => audio.currentTime") < 30


def test_what_the_browser_cannot_play_is_offered_for_download(page, server):
    server.upload("c", "old.aiff", files.recording(files.tones(300), kind="AIFF"))
    server.upload("c", "old.avi", files.clip("avi", [files.photo()]))
    page.goto(f"{server.url}/?q=old")
    for name in ("old.aiff", "old.avi"):
        page.get_by_role("button", name=f": {name}").first.click()
        expect(page.locator(".player").get_by_role("link", name="Download")).to_have_attribute(
            "download", name
        )


def test_dimensions_and_the_map(page, demo):
    search(page, "tides")
    page.get_by_role("link", name="Dimensions").click()
    expect(page.locator(".column h2")).to_contain_text(["128", "256", "512", "768"])
    narrow, wide = (
        {hit["id"] for hit in demo.search("demo", "tides", mode="vector", dimensions=size)}
        for size in (128, 768)
    )
    expect(page.locator(".column dd").first).to_have_text(f"{len(narrow & wide)} of 10")
    page.get_by_role("link", name="Map").click()
    expect(page.locator(".point")).to_have_count(20)
    expect(page.locator(".point.found")).to_have_count(8)
    expect(page.locator(".asked")).to_have_count(1)
