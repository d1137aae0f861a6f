import io
import json
import zipfile

from playwright.sync_api import expect

from tests import files
from tests.app.api.test_duplicates import jpeg
from tests.app.sync.test_companions import xmp
from tests.app.sync.watching import rested, write
from tests.servers import encoded, eventually
from tests.web.steps import (
    choose,
    confirm,
    follow,
    let_the_undo_pass,
    narrow,
    press,
    stored,
    tab,
    tick,
    tiles,
    titles,
)


def put(server, path, content):
    folder, _, name = path.rpartition("/")
    own = [{"filename": name, "metadata": {"_file": {"folder": folder or None}}}]
    server.ok("POST", "/collections/c/add", files={"file": (name, content)}, data={"items": json.dumps(own)})


def test_a_collection_is_made_and_deleted_with_a_way_on(page, server):
    page.goto(f"{server.url}/?view=library")
    page.get_by_label("Name of the new collection").fill("notes")
    page.keyboard.press("Enter")
    expect(page.get_by_text("This collection is empty")).to_be_visible()
    tab(page, "Library")
    for choice, left in (("Keep", 1), ("Delete", 0)):
        press(page, "Delete collection notes")
        confirm(page, choice)
        expect(page.get_by_role("status")).to_have_text("1 collection" if left else "0 collections")
        assert len(server.ok("GET", "/collections")["collections"]) == left
    page.go_back()
    page.get_by_role("link", name="Go to all collections").click()
    expect(page.get_by_role("heading", name="New collection")).to_be_visible()


def test_folders_are_browsed_and_files_found_by_name_and_sorted(page, server):
    for path in ("home/tax/scan 10.txt", "home/tax/scan 9.txt", "home/car/Scan 2.txt", "top.txt"):
        put(server, path, path.encode())
    page.goto(f"{server.url}/?view=library&collection=c")
    expect(titles(page)).to_have_text(["top.txt"])
    for folder in ("home", "tax"):
        page.locator(".folders").get_by_role("link", name=folder).click()
    expect(titles(page)).to_have_text(["scan 9.txt", "scan 10.txt"])
    page.get_by_label("Sort by").select_option("oldest")
    expect(titles(page)).to_have_text(["scan 10.txt", "scan 9.txt"])
    page.get_by_role("link", name="home", exact=True).click()
    expect(titles(page)).to_have_count(0)
    page.get_by_label("Sort by").select_option("name")
    page.get_by_label("Find by name").press_sequentially("SCAN")
    expect(titles(page)).to_have_text(["Scan 2.txt", "scan 9.txt", "scan 10.txt"])
    expect(page.get_by_label("Find by name")).to_be_focused()


def test_a_double_click_shows_one_more_page_and_several_files_are_deleted_at_once(page, server):
    server.add("c", *({"id": f"note-{n:03}", "text": "words"} for n in range(200)))
    put(server, "rows.csv", b"text\nred\ngreen\n")
    page.goto(f"{server.url}/?view=library&collection=c")
    page.get_by_role("button", name="Show more").dblclick()
    expect(titles(page)).to_have_count(120)
    for name in ("rows.csv", "note-199", "note-100"):
        page.get_by_label(f"Select {name}").check()
    press(page, "Delete")
    expect(page.get_by_role("status")).to_have_text("198 files")
    let_the_undo_pass(page)
    expect(titles(page)).to_have_count(120)
    assert len(set(titles(page).all_text_contents())) == 120
    assert len(server.items("c")) == 198


def test_a_file_and_a_table_are_replaced_and_a_table_is_deleted_whole(page, server):
    put(server, "a.txt", b"tea")
    put(server, "rows.csv", b"text\nred\ngreen\nblue\n")
    for name, action, content in (
        ("a.txt", "Replace", b"coffee"),
        ("rows.csv", "Replace the table", b"text\npink\nteal\n"),
    ):
        page.goto(f"{server.url}/?view=library&collection=c")
        page.get_by_role("link", name=name).click()
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name=action).click()
        chooser.value.set_files({"name": f"new {name}", "mimeType": "", "buffer": content})
        expect(page.locator("#upload-list li", has_text=name)).to_contain_text("Replaced")
    assert sorted(item["text"] for item in server.items("c").values()) == ["coffee", "pink", "teal"]
    page.goto(f"{server.url}/?q=pink")
    titles(page).first.click()
    page.get_by_role("button", name="Delete the table").click()
    let_the_undo_pass(page)
    expect(page.locator("#detail")).to_be_hidden()
    assert [item["text"] for item in server.items("c").values()] == ["coffee"]


def test_a_note_its_title_its_tags_and_a_transcript_are_edited(page, server):
    said = [
        {"start_s": n, "end_s": n + 1, "text": text} for n, text in enumerate(["call the plummer", "today"])
    ]
    memo = {"id": "memo", "audio": encoded(files.recording(files.tones(300, seconds=3))), "segments": said}
    server.add("c", {"id": "a/b", "text": "Buy stamps", "metadata": {"n": 1}}, memo)
    for name, changes in {
        "b": {"Title": "Errand", "Tags": "town, post", "Text": "Buy ink"},
        "memo": {"0:00": "call the plumber"},
    }.items():
        page.goto(f"{server.url}/?view=library&collection=c")
        page.get_by_role("link", name=name, exact=True).click()
        page.get_by_role("button", name="Edit").click()
        for label, value in changes.items():
            page.locator(".editor").get_by_label(label).first.fill(value)
        page.keyboard.press("Escape")
        confirm(page, "Keep")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator(".reading")).to_contain_text(value)
        page.keyboard.press("Escape")
        expect(page.locator("#detail")).to_have_count(0)
        expect(page.locator(".hits")).to_contain_text(value)
    note, memo = server.items("c").values()
    assert (note["title"], note["text"], note["metadata"]) == (
        "Errand",
        "Buy ink",
        {"n": 1, "tags": ["town", "post"]},
    )
    assert [segment["text"] for segment in memo["segments"]] == ["call the plumber", "today"]


def test_two_tables_of_one_name_are_shown_and_deleted_apart(page, server):
    for content in (b"text\nred\ngreen\n", b"text\npink\n"):
        page.goto(f"{server.url}/?view=add&collection=c")
        choose(page, {"export.csv": content})
        expect(page.locator("#upload-list li").last).to_contain_text("Added")
    (name,) = (collection["name"] for collection in server.ok("GET", "/collections")["collections"])
    eventually(lambda: len(server.items(name)) == 3)
    page.goto(f"{server.url}/?view=library&collection={name}&order=oldest")
    page.get_by_role("link", name="export.csv").first.click()
    expect(page.get_by_role("status")).to_have_text("2 rows")
    page.get_by_role("button", name="Delete the table").click()
    let_the_undo_pass(page)
    expect(page.get_by_role("status")).to_have_text("1 file")
    assert [item["text"] for item in server.items(name).values()] == ["pink"]


def test_a_note_that_was_changed_elsewhere_is_overwritten_only_on_purpose(page, server):
    server.add("c", {"id": "list", "text": "Buy stamps"})
    page.goto(f"{server.url}/?view=library&collection=c")
    page.get_by_role("link", name="list", exact=True).click()
    page.get_by_role("button", name="Edit").click()
    page.locator(".editor").get_by_label("Text").fill("Buy ink")
    server.ok("PATCH", "/collections/c/items/list", {"text": "Buy string"})
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".editor")).to_contain_text("It was changed elsewhere")
    assert server.items("c")["list"]["text"] == "Buy string"
    page.get_by_role("button", name="Save mine anyway").click()
    expect(page.locator(".reading")).to_contain_text("Buy ink")


def test_a_date_is_corrected(page, server):
    server.upload("c", "bill.txt", b"Gas bill\nBill date: 28 March 2023", id="bill")
    page.goto(f"{server.url}/?view=library&collection=c")
    page.get_by_role("link", name="bill.txt", exact=True).click()
    page.get_by_role("button", name="Edit").click()
    date = page.locator(".editor").get_by_label("Date")
    expect(date).to_have_value("2023-03-28")
    date.fill("8/1974")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".editor")).to_have_count(0)
    about = server.items("c")["bill"]["metadata"]["_file"]
    assert (about["date"], about["date_source"]) == ("1974-08", "user")


def test_names_are_found_without_accents_in_archives_and_among_folders_while_ticks_stay(page, server):
    server.add("c", stored("Résumé.txt"), stored("b.txt"), stored("Tax/Années/x.txt"))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("inner.txt", "tea")
    server.upload("c", "holiday.zip", packed.getvalue())
    page.goto(f"{server.url}/?view=library&collection=c")
    tick(page, "b.txt")
    for typed, wanted in {"resume": ["Résumé.txt"], "holiday": ["inner.txt"], "annee": []}.items():
        page.get_by_label("Find by name").fill(typed)
        expect(titles(page)).to_have_text(wanted)
    expect(page.locator(".folders a")).to_have_text(["Tax/Années"])
    tick(page, "Années")
    page.get_by_label("Find by name").fill("")
    titles(page).get_by_text("Résumé.txt").click()
    expect(page.locator(".selection")).to_contain_text("3 selected")


def test_ticks_stay_while_one_of_the_files_is_edited_and_while_files_arrive(page, server):
    server.add("c", stored("a.txt"), stored("b.txt"))
    page.goto(f"{server.url}/?view=library&collection=c")
    titles(page).first.click()
    press(page, "Close")
    tick(page, "a.txt", "b.txt")
    page.go_forward()
    press(page, "Edit")
    page.get_by_label("Title").fill("Bee")
    press(page, "Save")
    expect(page.locator("#detail-title")).to_have_text("Bee")
    press(page, "Close")
    server.add("c", stored("c.txt"))
    expect(titles(page)).to_have_text(["c.txt", "Bee", "a.txt"])
    expect(page.locator(".hit.selected h3")).to_have_text(["Bee", "a.txt"])


def test_files_and_a_folder_are_tagged_dated_and_downloaded_together(page, server):
    server.add(
        "c",
        stored("a.txt", tags=["old", "mine"]),
        stored("b.txt"),
        stored("tax/x.txt", tags=["own"]),
        stored("tax/2020/y.txt"),
        stored("taxi/z.txt"),
    )
    page.goto(f"{server.url}/?view=library&collection=c")
    tick(page, "a.txt", "tax")
    with page.expect_download() as download:
        press(page, "Download")
    assert sorted(zipfile.ZipFile(download.value.path()).namelist()) == ["2020/y.txt", "a.txt", "tax/x.txt"]
    press(page, "Tag")
    page.get_by_label("Tags to add").fill("car, 2020")
    page.get_by_role("checkbox", name="old").check()
    press(page, "Save")
    expect(page.get_by_text("Changed 3 items")).to_be_visible()
    tick(page, "a.txt", "tax")
    press(page, "Date")
    page.get_by_role("textbox", name="Date").fill("17.8.1974")
    press(page, "Save")
    expect(page.locator(".hit", has_text="a.txt")).to_contain_text("Aug 17, 1974")
    found = {
        name: (item["metadata"].get("tags"), item["metadata"]["_file"].get("date"))
        for name, item in server.items("c").items()
    }
    assert found == {
        "a.txt": (["mine", "car", "2020"], "1974-08-17"),
        "b.txt": (None, None),
        "tax/x.txt": (["own", "car", "2020"], "1974-08-17"),
        "tax/2020/y.txt": (["car", "2020"], "1974-08-17"),
        "taxi/z.txt": (None, None),
    }


def test_a_delete_can_be_undone_and_never_touches_a_watched_file(page, start_server, share):
    contents = write(share, {"a.jpg": jpeg(), "a.xmp": xmp().encode(), "b.txt": b"tea", "old/c.txt": b"cake"})
    server = rested(start_server(watch=(("c", share),)))
    server.ok("POST", "/collections/c/update", {"ids": [f"{share}/a.jpg"], "add_tags": ["cat"]})
    before = server.items("c")
    page.clock.install()
    page.goto(f"{server.url}/?view=library&collection=c&folder={share}")
    for is_undone in (True, False):
        tick(page, "a.jpg", "old")
        press(page, "Delete")
        confirm(page, "Delete")
        expect(page.locator(".toast")).to_contain_text("Watched files stay on their disk")
        expect(page.get_by_role("link", name="a.jpg")).to_have_count(0)
        if is_undone:
            press(page, "Undo")
        page.clock.fast_forward(11_000)
        expect(page.locator(".toast")).to_have_count(0)
        if is_undone:
            expect(page.get_by_role("link", name="a.jpg")).to_be_visible()
            assert server.items("c") == before
    eventually(lambda: list(server.items("c")) == [f"{share}/b.txt"])
    assert {name: (share / name).read_bytes() for name in contents} == contents


def test_a_delete_goes_through_when_the_page_is_left_and_a_file_can_be_added_again_at_once(page, server):
    server.upload("library", "a.txt", b"tea")
    server.upload("library", "b.txt", b"cake")
    page.goto(server.url)
    for name in ("a.txt", "b.txt"):
        tick(page, name)
        press(page, "Delete")
        expect(page.locator(".tile.deleted")).to_contain_text(name)
        if name == "a.txt":
            tab(page, "Add")
            choose(page, {"a.txt": b"tea"})
            expect(page.locator("#upload-count")).to_have_text("1 added")
            tab(page, "Home")
    page.goto("about:blank")
    eventually(lambda: [item["text"] for item in server.items("library").values()] == ["tea"])


def test_a_corrected_row_shows_only_its_new_value_and_its_title(page, server):
    put(server, "gear.csv", b"name,price,colour\nrope,12,red\ntent,300,green\n")
    page.goto(f"{server.url}/?view=library&collection=c")
    follow(page, "gear.csv")
    follow(page, "Row 1")
    press(page, "Edit")
    page.get_by_label("Title").fill("Climbing rope")
    page.get_by_label("price").fill("45")
    press(page, "Save")
    expect(page.locator(".editor")).to_have_count(0)
    press(page, "Close")
    expect(page.locator(".hit").first).to_have_text(
        "Climbing rope" + "Row 1 · gear.csv" + "name: rope price: 45 colour: red"
    )
    assert [item["title"] for item in server.items("c", filter={"price": 45}).values()] == ["Climbing rope"]


def test_typed_text_is_never_lost_without_a_question(page, server):
    server.add("c", stored("a.txt"), stored("b.txt"))
    page.goto(server.url)
    tiles(page).first.click()
    press(page, "Edit")
    title = page.get_by_label("Title")
    title.press_sequentially("Typed")
    for leave in (
        lambda: page.evaluate("history.back()"),
        lambda: press(page, "Cancel"),
        lambda: press(page, "Close"),
    ):
        leave()
        confirm(page, "Keep")
        expect(title).to_have_value("Typed")
    with page.expect_event("dialog") as warned:
        page.evaluate("setTimeout(() => location.reload())")
    warned.value.dismiss()
    assert "item=" in page.url
    page.evaluate("history.back()")
    confirm(page, "Discard")
    expect(page.locator("#detail")).to_have_count(0)
    assert page.url == f"{server.url}/"


def test_a_filtered_table_stands_only_for_its_matching_rows_and_shows_their_tags(page, server):
    server.upload("c", "t.csv", b"text\nred\ngreen\nblue\n", id="t")
    server.ok("POST", "/collections/c/update", {"ids": ["t#2"], "add_tags": ["junk"]})
    page.goto(server.url)
    narrow(page, "Tag", "junk")
    expect(tiles(page)).to_contain_text("1 row")
    tick(page, "t.csv")
    page.locator(".selection").get_by_text("Tag").click()
    expect(page.get_by_role("checkbox", name="junk")).to_be_visible()
    press(page, "Close")
    press(page, "Delete")
    expect(page.locator(".toast")).to_contain_text("Deleted 1 row of “t.csv”")
    let_the_undo_pass(page)
    assert list(server.items("c")) == ["t#1", "t#3"]


def test_a_burst_s_tile_selects_all_its_photos_and_asks_before_deleting_them(page, server):
    server.add("c", *(stored(f"IMG_{n}.jpg", jpeg(taken=f"15:01:0{n}", quality=90 - n)) for n in range(3)))
    page.goto(f"{server.url}/?q=IMG_0.jpg")
    tick(page, "IMG_0.jpg")
    expect(page.locator(".selection")).to_contain_text("3 selected")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("includes 2 similar files")


def test_the_files_of_a_ticked_folder_show_as_ticked_and_offer_their_tags(page, server):
    server.add("c", stored("tax/a.txt", tags=["old"]), stored("top.txt"))
    page.goto(f"{server.url}/?view=library&collection=c")
    tick(page, "tax")
    follow(page, "tax")
    expect(page.get_by_label("Select a.txt")).to_be_checked()
    press(page, "Tag")
    expect(page.get_by_role("checkbox", name="old")).to_be_visible()
    press(page, "Close")
    press(page, "Delete")
    confirm(page, "Delete")
    expect(titles(page)).to_have_count(0)
    assert "tax/a.txt" in server.items("c")


def test_a_tag_with_a_comma_survives_an_edit_and_a_contact_downloads_under_its_name(page, server):
    cards = b"".join(b"BEGIN:VCARD\nVERSION:3.0\nFN:%s\nEND:VCARD\n" % name for name in (b"Ann", b"Bo"))
    server.add("c", stored("book.vcf", cards, tags=["Bath, Somerset"]))
    page.goto(f"{server.url}/?view=library&collection=c")
    follow(page, "Ann")
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.suggested_filename == "Ann.vcf"
    press(page, "Edit")
    page.get_by_label("Tags").fill("Bath, Somerset, cake")
    press(page, "Save")
    expect(page.locator(".file-facts .chips").last.get_by_role("link")).to_have_text(
        ["Bath, Somerset", "cake"]
    )
