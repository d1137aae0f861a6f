import io
import os
import zipfile

import pytest
from playwright.sync_api import expect

from index.queue import jobs
from tests import files
from tests.secret_samples import CHROME, ENV, PASSWORD
from tests.servers import SAMPLES, eventually
from tests.web.steps import choose, confirm, hand_over, press, tab, tiles


@pytest.fixture
def adding(page, server):
    page.goto(f"{server.url}/?view=add")
    expect(page.get_by_label("Add to the collection")).to_have_value("library")
    return page.locator("#upload-count")


def notes(count, start=0):
    return {f"{n}.txt": b"note %d" % n for n in range(start, start + count)}


def test_files_a_folder_and_a_note_are_added_and_failures_explained(page, server, adding, tmp_path):
    folder = tmp_path / "trip"
    (folder / "day 1").mkdir(parents=True)
    (folder / "day 1" / 'the "plan".md').write_text("Climb the hill.")
    (folder / "empty.txt").touch()
    (folder / ".hidden").write_text("left out")
    page.get_by_label("Title").fill("Errand")
    page.get_by_label("Note", exact=True).fill("Buy stamps")
    page.get_by_role("button", name="Save note").click()
    page.locator("#folder").set_input_files(folder)
    expect(page.get_by_text("1 hidden file left out")).to_be_visible()
    hand_over(page, "drop", "cat.jpg", "image/jpeg", SAMPLES / "cat.jpg")
    expect(adding).to_have_text("1 failed, 2 added")
    expect(page.locator("li.failed")).to_contain_text("trip/empty.txt" + "The file is empty.")
    stored = {(item["title"], item["text"]) for item in server.items("library").values()}
    assert stored == {("Errand", "Buy stamps"), (None, "Climb the hill."), (None, None)}


def test_a_secret_in_a_folder_is_withheld_and_one_chosen_by_itself_is_read(page, server, adding, tmp_path):
    (tmp_path / "code").mkdir()
    for name, text in {"prod.env": ENV, "logins.csv": CHROME, "note.txt": "Tea"}.items():
        (tmp_path / "code" / name).write_text(text)
    page.locator("#folder").set_input_files(tmp_path / "code")
    expect(adding).to_have_text("2 with secrets withheld, 1 added")
    expect(page.locator("#upload-list")).to_contain_text("code/prod.env" + "It is an .env file")
    assert [item["text"] for item in server.items("library").values() if item["text"]] == ["Tea"]
    choose(page, {"prod.env": ENV.encode()})
    expect(adding).to_have_text("2 with secrets withheld, 2 added")
    assert len(server.search("library", PASSWORD, mode="keyword")) == 1


def test_a_file_is_stored_once_and_another_of_its_name_replaces_nothing(page, server, adding):
    choose(page, {"a.txt": b"tea", "rows.csv": b"text\nred\ngreen\nblue\n"})
    expect(adding).to_have_text("2 added")
    choose(page, {"copy of a.txt": b"tea", "a.txt": b"coffee", "rows.csv": b"text\npink\n"})
    expect(adding).to_have_text("1 there already, 4 added")
    texts = sorted(item["text"] for item in server.items("library").values())
    assert texts == ["blue", "coffee", "green", "pink", "red", "tea"]


def test_files_reach_the_server_before_any_is_embedded_and_outlast_a_reload(page, server, adding):
    server.embedder.gate.clear()
    choose(page, notes(120))
    expect(adding).to_have_text("120 being indexed")
    page.reload()
    expect(adding).to_have_text("120 being indexed")
    server.embedder.gate.set()
    expect(adding).to_have_text("120 added")
    assert len(server.items("library")) == 120


def test_a_file_whose_job_the_server_no_longer_keeps_is_not_called_added(page, server, adding, monkeypatch):
    monkeypatch.setattr(jobs, "_FINISHED_KEPT", 0)
    page.route("**/jobs?*", lambda route: route.abort())
    choose(page, notes(1))
    expect(adding).to_have_text("1 being indexed")
    server.idle("library")
    server.finished(server.queue("library", {"text": "a later job"}))
    page.unroute("**/jobs?*")
    expect(adding).to_have_text("1 sent")
    expect(page.locator("#upload-list")).to_contain_text("no longer says how it went")


def test_a_cut_is_waited_out_and_leaving_meanwhile_is_warned_of(page, server, adding):
    page.get_by_label("Note", exact=True).click()  # A browser warns only once the page has been touched.
    page.route("**/add?*", lambda route: route.abort())
    choose(page, notes(12))
    expect(page.locator("#upload-list")).to_contain_text("Trying again")
    with page.expect_event("dialog") as warned:
        page.evaluate("setTimeout(() => location.reload())")
    warned.value.dismiss()
    page.unroute("**/add?*")
    expect(adding).to_have_text("12 added")
    assert len(server.items("library")) == 12


def test_cancel_tells_the_truth_while_the_server_is_out_of_reach(page, server, adding):
    server.embedder.gate.clear()
    choose(page, notes(3))
    expect(adding).to_have_text("3 being indexed")
    page.context.set_offline(True)
    choose(page, notes(2, start=3))
    page.get_by_role("button", name="Cancel").click()
    expect(adding).to_have_text("3 being indexed, 2 cancelled")
    expect(page.locator("#upload-list")).to_contain_text("Not cancelled yet")
    page.context.set_offline(False)
    expect(adding).to_have_text("5 cancelled")
    assert server.items("library") == {}


def test_a_collection_that_is_deleted_during_an_upload_stays_deleted(page, server, adding):
    held = []
    page.route("**/add?*", lambda route: held.append(route))
    choose(page, notes(2))
    tab(page, "Library")
    eventually(lambda: page.wait_for_timeout(10) or held)
    page.get_by_role("button", name="Delete collection library").click()
    confirm(page, "Delete")
    expect(page.get_by_role("status")).to_have_text("0 collections")
    held[0].continue_()
    tab(page, "Add")
    expect(page.locator("li.failed").first).to_contain_text("Its collection has been deleted.")
    assert server.ok("GET", "/collections") == {"collections": []}


def test_the_destination_is_kept_and_a_bad_name_is_told_beforehand(page, server, adding):
    field = page.get_by_label("Add to the collection")
    expect(page.get_by_text("with no spaces")).to_be_visible()
    field.fill("Family photos")
    expect(page.get_by_text("Try Family-photos.")).to_be_visible()
    field.fill("family")
    tab(page, "Library")
    tab(page, "Add")
    page.reload()
    expect(field).to_have_value("family")


def test_a_reload_names_every_unsent_file_and_choosing_them_again_clears_the_list(page, server, adding):
    requests = []
    page.route("**/add?*", lambda route: requests.append(route) or (len(requests) <= 4 and route.continue_()))
    page.on("dialog", lambda dialog: dialog.accept())
    choose(page, notes(600))
    expect(adding).to_have_text("400 to send, 200 added")
    page.reload()
    page.unroute("**/add?*")
    expect(adding).to_have_text("300 not sent, 100 unknown, 200 added")
    expect(page.locator("#upload-advice")).to_contain_text("Some files did not reach the server")
    named = set(page.locator(":is(.unsent, .unknown) > :first-child").all_text_contents())
    arrived = {item["metadata"]["_file"]["name"] for item in server.items("library").values()}
    assert named == notes(600).keys() - arrived
    choose(page, {name: content for name, content in notes(600).items() if name in named})
    expect(adding).to_have_text("600 added")


def test_a_large_file_goes_on_from_where_its_connection_was_cut_even_after_a_reload(
    page, server, adding, tmp_path
):
    (path := tmp_path / "long.wav").write_bytes(
        files.recording(files.tones(300, seconds=100, rate=48_000), 48_000)
    )
    offsets, cuts = [], {4 << 20: 1, 8 << 20: 99}

    def cut(route):
        offsets.append(offset := int(route.request.url.rpartition("=")[2]))
        route.abort() if offsets.count(offset) <= cuts.get(offset, 0) else route.continue_()

    page.route("**/uploads/*?offset=*", cut)
    page.on("dialog", lambda dialog: dialog.accept())
    page.locator("#files").set_input_files(path)
    eventually(lambda: page.wait_for_timeout(10) or 8 << 20 in offsets)
    page.reload()
    cuts.clear()
    expect(adding).to_have_text("1 unknown")
    page.locator("#files").set_input_files(path)
    expect(adding).to_have_text("1 added")
    assert (offsets.count(0), offsets.count(4 << 20)) == (1, 2)
    [item] = server.items("library").values()
    assert server.get(item["media_url"]).content == path.read_bytes()


def test_an_archive_with_an_encrypted_entry_counts_as_one_added_and_one_failed(page, server, adding):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("open.txt", "tea")
        archive.writestr("locked.txt", "cake")
        archive.getinfo("locked.txt").flag_bits |= 1
    choose(page, {"papers.zip": packed.getvalue()})
    expect(adding).to_have_text("1 failed, 1 added")
    expect(page.locator("#upload-list")).to_contain_text("locked.txt")


def test_an_upload_is_dated_by_its_file_s_time(page, server, adding, tmp_path):
    (path := tmp_path / "a.txt").write_text("tea")
    os.utime(path, (1_434_369_600,) * 2)
    page.locator("#files").set_input_files(path)
    expect(adding).to_have_text("1 added")
    tab(page, "Home")
    expect(tiles(page)).to_have_attribute("aria-label", "a.txt, Jun 15, 2015")


def test_a_note_of_spaces_is_refused_and_an_unsent_note_comes_back_whole(page, server, adding):
    note, text = (
        page.get_by_label("Note", exact=True),
        "A note that is much longer than forty characters.\nIt has two lines.",
    )
    note.fill("   ")
    press(page, "Save note")
    expect(page.get_by_role("alert")).to_have_text("The note has no words.")
    note.fill(text)
    page.route(
        "**/add?*", lambda route: route.fetch() and route.abort()
    )  # The server gets it, but the reply is lost.
    press(page, "Save note")
    expect(page.get_by_role("alert")).to_contain_text("The note was not saved")
    page.unroute("**/add?*")
    page.reload()
    expect(note).to_have_value(text)
    press(page, "Save note")
    expect(note).to_have_value("")
    assert [
        (item["text"], item["metadata"]["_file"]["kind"]) for item in server.items("library").values()
    ] == [(text, "note")]
