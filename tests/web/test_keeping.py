import json

from playwright.sync_api import expect

from tests import files
from tests.servers import encoded, eventually
from tests.web.steps import choose, confirm, titles


def put(server, path, content):
    folder, _, name = path.rpartition("/")
    own = [{"filename": name, "metadata": {"_file": {"folder": folder or None}}}]
    server.ok("POST", "/collections/c/add", files={"file": (name, content)}, data={"items": json.dumps(own)})


def test_a_collection_is_made_and_deleted_with_a_way_on(page, server):
    page.goto(f"{server.url}/?view=library")
    page.get_by_label("Name of the new collection").fill("notes")
    page.keyboard.press("Enter")
    expect(page.get_by_text("This collection is empty")).to_be_visible()
    for choice, left in (("Keep", 1), ("Delete", 0)):
        page.get_by_role("button", name="Delete collection notes").click()
        confirm(page, choice)
        expect(page.get_by_role("status")).to_have_text("0 files" if left else "0 collections")
        assert len(server.ok("GET", "/collections")["collections"]) == left
    page.go_back()
    page.get_by_role("link", name="Go to all collections").click()
    expect(page.get_by_text("New collection")).to_be_visible()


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
    page.get_by_role("button", name="Delete", exact=True).click()
    confirm(page, "Delete")
    expect(page.get_by_role("status")).to_have_text("198 files")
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
        expect(page.locator("#upload-list li", has_text=name)).to_contain_text("Added")
    assert sorted(item["text"] for item in server.items("c").values()) == ["coffee", "pink", "teal"]
    page.goto(f"{server.url}/?q=pink")
    titles(page).first.click()
    page.get_by_role("button", name="Delete the table").click()
    confirm(page, "Delete")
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
            page.locator(".editor").get_by_label(label).fill(value)
        page.keyboard.press("Escape")
        confirm(page, "Keep")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator(".reading")).to_contain_text(value)
        page.keyboard.press("Escape")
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
    confirm(page, "Delete")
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
    date.fill("1974-08")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".editor")).to_have_count(0)
    about = server.items("c")["bill"]["metadata"]["_file"]
    assert (about["date"], about["date_source"]) == ("1974-08", "user")
