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
from tests.web.steps import expect_titles, follow, hand_over, narrow, press, search, stored, tiles, titles


@pytest.fixture
def demo(page, start_demo):
    server = start_demo()
    page.goto(server.url)
    expect(page.get_by_role("link", name="a tabby kitten")).to_be_visible()
    return server


def apply_filter(page, field, comparison, value):
    press(page, "More filters")
    page.get_by_label("Field").fill(field)
    page.get_by_label("Comparison").select_option(label=comparison)
    page.get_by_label("Value").fill(value)
    page.keyboard.press("Enter")


def test_hits_have_marked_words_and_nothing_found_offers_the_weaker_hits(page, demo):
    search(page, "the Moon's gravity pulls the ocean")
    expect(titles(page).first).to_have_text("Tides")
    expect(page.locator(".hit").first.locator("mark")).to_have_text(["Moon", "gravity", "pulls", "oceans"])
    search(page, "QX-99999")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    press(page, "Show weaker matches")
    expect(page.locator("#weak .hit", has_text="Weak match")).to_have_count(12)
    expect(page.locator("#weak").get_by_role("link", name="weak match")).to_have_count(8)


def test_weak_hits_unfold_in_place_under_the_strong_ones(page, server):
    server.add("c", *({"id": f"cat {n}", "text": f"jaguar {n}"} for n in range(20)), *notes())
    page.goto(f"{server.url}/?q=jaguar")
    expect(titles(page)).to_have_count(20)
    expect(page.get_by_text("Weak match")).to_have_count(0)
    press(page, "Show weaker matches")
    expect(page.locator("#weak .hit").first).to_be_in_viewport()
    expect(page.get_by_text("Weak match")).to_have_count(30)
    expect(page.locator("#hits .hit")).to_have_count(20)


def test_a_choice_gives_as_many_hits_as_it_counts_even_with_weak_hits_shown(page, server):
    texts = {
        f"{folder}/{n}.txt": f"jaguar {folder} {n}" if n < count else f"tea {folder} {n}"
        for folder, count in (("a", 3), ("b", 2))
        for n in range(9)
    }
    server.add("c", *(stored(name, text.encode()) for name, text in texts.items()), *notes())
    page.goto(f"{server.url}/?q=jaguar")
    press(page, "Show weaker matches")
    narrow(page, "Folder", "a 3")
    expect_titles(page, ["0.txt", "1.txt", "2.txt"])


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
    expect(chips).to_have_text(["Date: March 2023"])
    expect(page.locator(".hit .facts").first).to_contain_text("Mar 10, 2023")


def test_near_duplicates_are_one_tile_that_leads_to_the_others(page, server):
    upload(server, {f"IMG_{n}.jpg": jpeg(taken=f"15:01:0{n}", quality=90 - n) for n in range(3)})
    page.goto(f"{server.url}/?q=IMG_0.jpg")
    expect(tiles(page)).to_have_text(["3"])
    tiles(page).click()
    expect(page.locator(".likes a")).to_have_text(["IMG_1.jpg", "IMG_2.jpg"])


def test_a_browser_whose_time_zone_is_unknown_can_search(page, server):
    server.add("c", *JAGUARS)
    page.add_init_script('Intl.DateTimeFormat.prototype.resolvedOptions = () => ({timeZone: "Etc/Unknown"})')
    with page.expect_request("**/search") as sent:
        page.goto(f"{server.url}/?q=jaguar")
    assert sent.value.post_data_json["time_zone"] == "Etc/Unknown"
    expect_titles(page, ["car", "cat"])


def test_a_query_and_its_filters_are_in_the_url_and_a_filter_works_alone(page, demo):
    apply_filter(page, "licence", "is", "public domain")
    expect(page.get_by_role("status")).to_have_text("3 files")
    search(page, "tides")
    press(page, "More filters")
    page.get_by_label("Mode").select_option("vector")
    press(page, "Apply")
    expect(tiles(page)).to_have_count(3)
    page.reload()
    expect(tiles(page)).to_have_count(3)
    press(page, "More filters")
    page.get_by_label("Match in").select_option("text")
    press(page, "Apply")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    page.go_back()
    expect(tiles(page)).to_have_count(3)
    expect(page.get_by_role("searchbox")).to_have_value("tides")


def test_a_filter_means_what_was_typed_or_gives_a_hint(page, server):
    days = {"a": "2024-05-02T23:00:00-05:00", "b": "2024-05-03T18:30:00", "c": "2024-05-31T00:30:00+02:00"}
    codes, towns = {"a": "10115", "b": 10115, "c": "01234"}, {"a": "Paris", "b": "Zürich", "c": "Paris"}
    about = {n: {"taken_at": days[n], "date": days[n], "place": {"city": towns[n]}} for n in days}
    server.add(
        "c", *({"id": n, "text": f"tea {n}", "metadata": {"code": codes[n], "_file": about[n]}} for n in days)
    )
    page.goto(f"{server.url}/?q=tea&mode=keyword")
    for *condition, wanted in [
        ("taken_at", "up to", "2024-05-03", "ab"),
        ("_file.taken_at", "is", "2024-05-03", "b"),
        ("taken_at", "from", "2024-05-04", "c"),
        ("taken_at", "over, or after", "2024-05-02", "bc"),
        ("taken_at", "up to", "2024", "abc"),
        ("date", "is", "2024-5-31", "c"),
        ("Date", "is", "31/05/2024", "c"),
        ("date", "from", "5/31/2024", "c"),
        ("year", "is", "2024", "abc"),
        ("place", "is", "Paris", "ac"),
        ("city", "is not", "paris", "b"),
        ("place", "contains", "zur", "b"),
        ("code", "is", "10115", "ab"),
        ("code", "is", "01234", "c"),
        ("code", "is not", "10115", "c"),
    ]:
        with page.expect_response("**/search"):
            apply_filter(page, *condition)
        expect_titles(page, wanted)
        page.go_back()
        expect(page.get_by_role("button", name="Remove")).to_have_count(1)
    for *condition, hint in [
        ("date", "is", "03/05/2024", "Write 2024-05-03 or 2024-03-05"),
        ("date", "is", "31/02/2024", "There is no day"),
        ("plaice", "is", "Paris", "No file has the field"),
        ("place", "is", "Rome", "values such as Paris, Zürich"),
    ]:
        apply_filter(page, *condition)
        expect(page.get_by_role("alert")).to_contain_text(hint)
        page.keyboard.press("Escape")


def test_menus_narrow_and_tell_apart_places_and_folders_of_one_name(page, server):
    def item(name, date, town, **more):
        place = dict(zip(("city", "region", "country"), town, strict=True))
        return stored(name, f"tram {name}".encode(), date, place=place, **more)

    texas, france = ("Paris", "Texas", "United States"), ("Paris", "Île-de-France", "France")
    server.add(
        "c",
        item("/nas/2023/Holiday/a.txt", "2023", texas, tags=["sun"], people=["Ann"]),
        item("/nas/2024/Holiday/b.txt", "2024-06", france, tags=["sun"]),
        item("/nas/2024/Holiday/Day 1/c.py", "2024-02", france),
    )
    page.goto(f"{server.url}/?q=tram&mode=keyword")
    for menu, choice, chip, wanted in [
        ("Kind", "Code 1", "Kind: Code", ["c.py"]),
        ("Person", "Ann 1", "Person: Ann", ["a.txt"]),
        ("Place", "Paris Texas, United States 1", "Place: Paris, Texas, United States", ["a.txt"]),
        ("Place", "Paris Île-de-France, France 2", "Place: Paris, Île-de-France, France", ["b.txt", "c.py"]),
        ("Tag", "sun 2", "Tag: sun", ["a.txt", "b.txt"]),
        ("Folder", "Holiday nas / 2023 1", "Folder: 2023 / Holiday", ["a.txt"]),
        ("Folder", "Holiday nas / 2024 2", "Folder: 2024 / Holiday", ["b.txt", "c.py"]),
        ("Year", "2024 2", "Year: 2024", ["b.txt", "c.py"]),
    ]:
        narrow(page, menu, choice)
        expect_titles(page, wanted)
        press(page, f"Remove {chip}")
        expect(titles(page)).to_have_count(3)


def test_the_kind_video_keeps_a_video_that_is_found_by_its_spoken_words(page, server):
    clip = stored("talk.mp4", files.clip("mp4", [files.photo()], files.tones(300, rate=48_000)))
    server.add(
        "c", clip | {"segments": [{"start_s": 0, "end_s": 1, "text": "a gasket"}]}, stored("gasket.txt")
    )
    page.goto(f"{server.url}/?q=gasket")
    narrow(page, "Kind", "Videos 1")
    expect(titles(page)).to_have_count(0)
    expect(tiles(page)).to_have_attribute("title", "talk.mp4")


def test_people_places_and_tags_are_suggested_while_typing(page, server):
    server.add(
        "c",
        stored("a.txt", b"tram", people=["Anna Müller"]),
        stored("b.txt", b"a tram", tags=["annual"], place={"city": "Annecy"}),
    )
    page.goto(server.url)
    box = page.get_by_role("searchbox")
    box.press_sequentially("ann")
    expect(page.get_by_role("option")).to_contain_text(["Anna Müller", "Annecy", "annual"])
    box.fill("tram with anna mu")
    expect(page.get_by_role("option")).to_have_count(1)
    box.press("ArrowDown")
    box.press("Enter")
    expect(page.locator("#chips")).to_have_text("Person: Anna Müller")
    expect(box).to_have_value("tram")
    expect_titles(page, ["a.txt"])


def test_back_returns_to_the_same_place_and_skips_a_closed_hit(page, server):
    server.add(
        "c", *({"id": n, "text": f"green tea {n}"} for n in range(70)), {"id": "other", "text": "heron"}
    )
    page.goto(f"{server.url}/?q=heron")
    search(page, "tea")
    page.get_by_role("button", name="Show more").dblclick()
    expect(titles(page)).to_have_count(60)
    hit = titles(page).nth(50)
    hit.click()
    left_at = page.evaluate("scrollY")
    page.get_by_role("link", name="More like this").click()
    expect(page.locator("#chips li")).to_have_count(1)
    eventually(lambda: page.evaluate("scrollY") == 0)
    page.go_back()
    press(page, "Close")
    for _ in ("Back", "a reload"):
        expect(hit).to_be_in_viewport()
        assert page.evaluate("scrollY") == left_at
        page.reload()
    page.go_back()
    expect_titles(page, ["other"])
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_bills_show_their_dates_and_amounts_on_a_phone(phone, server):
    ends = {
        "January": "Total due | £84.20",
        "February": "Subtotal £70.00\nAmount due: 1.091,50 €",
        "March": "Please pay $12 soon",
    }
    preamble = "Water bill\n" + "Your supplier reads the meter at the boundary of the house.\n" * 8
    server.add(
        "c",
        *(
            stored(f"{n}/bill.txt", f"{preamble}Bill date: 9 {month} 2024\n{end}".encode())
            for n, (month, end) in enumerate(ends.items())
        ),
    )
    phone.goto(f"{server.url}/?q=water+bill&mode=keyword")
    for date, amount in {
        "Jan 9, 2024": "Total due £84.20",
        "Feb 9, 2024": "Amount due 1.091,50 €",
        "Mar 9, 2024": "$12",
    }.items():
        expect(phone.locator(".hit", has_text=date).locator(".amount")).to_have_text(amount)


def test_a_picture_query_folds_unrelated_hits_and_a_reload_does_not_block_typing(page, real_server):
    real_server.add(
        "page",
        *({"id": path.stem, "image": encoded(path)} for path in SAMPLES.glob("*.jpg")),
        {"id": "tea", "text": "How to make green tea"},
    )
    page.goto(f"{real_server.url}/?collection=page")
    expect(tiles(page)).to_have_count(9)
    hand_over(page, "drop", "pet.jpg", "image/jpeg", jpeg(size=(200, 150), quality=50))
    expect(page.locator("#hits .opens")).to_have_attribute("title", "cat")
    press(page, "Show weaker matches")
    expect(page.locator("#weak .opens")).to_have_count(8)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Attach it again")
    search(page, "green tea")
    expect(titles(page).first).to_have_text("tea")
    real_server.ok("DELETE", "/collections/page")


@pytest.mark.parametrize("gesture", ["drop", "paste"])
def test_a_picture_is_a_query_alone_or_with_words(page, demo, gesture):
    hand_over(page, gesture, "pet.jpg", "image/jpeg", SAMPLES / "cat.jpg")
    expect(page.locator("#hits .opens").first).to_have_attribute("title", "cat")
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
    expect(page.get_by_role("alert")).to_contain_text("program.exe")


@pytest.mark.parametrize("source", ["picture", "microphone"])
def test_the_copied_command_gives_the_same_hits(page, demo, source, tmp_path):
    page.get_by_role("searchbox").fill("the cat's $HOME")
    if source == "picture":
        page.locator("#query-file").set_input_files(SAMPLES / "cat.jpg")
    else:
        press(page, "Record a query")
        expect(page.get_by_text("Listening")).to_be_visible()
        page.wait_for_timeout(1000)
        press(page, "Record a query")
    page.get_by_role("button", name="Copy as curl").click()
    command = page.get_by_role("dialog").locator("pre").text_content()
    done = subprocess.run(
        "bash", input=command.encode(), cwd=tmp_path, capture_output=True, env=os.environ | {"no_proxy": "*"}
    )
    names = [hit["title"] or hit["id"] for hit in json.loads(done.stdout)["results"]]
    shown = page.locator(".opens").evaluate_all(
        "links => links.map((link) => link.title || link.textContent)"
    )
    assert (names[0], sorted(names)) == (shown[0], sorted(shown))


def test_dimensions_and_the_map(page, demo):
    search(page, "tides")
    follow(page, "Dimensions")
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
    expect(page.locator(".point.weak")).to_have_count(
        sum(hit["weak"] for hit in demo.search("demo", "tides", limit=8))
    )


def test_hits_that_lie_together_on_the_map_can_each_be_clicked(page, server):
    server.add(
        "c", *({"id": f"tea{n}", "text": "green tea leaves " * 9 + str(n)} for n in range(8)), *notes()
    )
    page.goto(f"{server.url}/?view=map&q=green+tea+leaves&mode=vector")
    expect(page.locator(".point.found")).to_have_count(8)
    for point in page.locator(".point.found").all():
        name = point.locator("title").text_content()
        point.click(timeout=5000)
        expect(page.locator("#detail-title")).to_have_text(name)
        press(page, "Close")
