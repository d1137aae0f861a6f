import os
import threading

from playwright.sync_api import expect

from index.errors import DeviceFault
from index.records.types import TimedText
from tests import files
from tests.app.sync.watching import rested, write
from tests.fakes import FakeEmbedder, FakeRecogniser
from tests.servers import SAMPLES, eventually
from tests.web.steps import choose, confirm, follow, press, tab


def test_pending_and_failed_items_are_marked_and_every_view_takes_them(page, server):
    server.add("c", {"id": "ready", "text": "High tide"})
    cut = {"file": ("cut.jpg", (SAMPLES / "cat.jpg").read_bytes()[:3000])}
    server.finished(server.ok("POST", "/collections/c/add?wait=false", files=cut)["job"])
    [failed] = server.items("c", status="failed").values()
    server.embedder.gate.clear()
    server.ok("POST", "/collections/c/add?wait=false", {"items": [{"id": "queued", "text": "Low tide"}]})
    eventually(lambda: len(server.search("c", "tide", mode="keyword")) == 2)

    page.goto(f"{server.url}/?view=library&collection=c")
    expect(page.locator(".hit")).to_have_count(3)
    expect(page.locator(".hit .outcome")).to_have_text(
        ["Not yet searchable by meaning", f"Failed: {failed['error']}"]
    )
    page.get_by_role("link", name="cut.jpg").click()
    expect(page.locator("#detail")).to_contain_text(failed["error"])
    expect(page.get_by_role("link", name="More like this")).to_have_count(0)
    page.goto(f"{server.url}/?q=tide")
    expect(page.locator(".hit", has_text="queued")).to_contain_text("Not yet searchable by meaning")
    expect(page.locator("#view .notice")).to_contain_text("1 part to index")
    page.goto(f"{server.url}/?view=map&q=tide&mode=hybrid")
    expect(page.locator(".point.found")).to_have_count(1)


def test_activity_shows_why_work_is_paused_and_retries_what_failed(page, server):
    server.embedder.failure = DeviceFault("The card fell off the bus.")
    page.goto(f"{server.url}/?view=add")
    choose(page, {"cut.jpg": (SAMPLES / "cat.jpg").read_bytes()[:3000], "a.txt": b"tea", "empty.txt": b""})
    expect(page.locator("#upload-list")).to_contain_text("The card fell off the bus.")
    tab(page, "Activity")
    expect(page.locator("#view .notice")).to_contain_text("The card fell off the bus.")
    server.embedder.failure = None
    view = page.locator("#view")
    for words in ("Up to date", "1 file failed", "cut.jpg", "empty.txt: The file is empty."):
        expect(view).to_contain_text(words)
    with page.expect_response("**/retry") as retried:
        page.get_by_role("button", name="Try them again").click()
    assert retried.value.json() == {"retried": 1}


def test_a_folder_is_watched_and_let_go(page, start_server, tmp_path, share):
    (share / "a.txt").write_text("tea")
    server = start_server(local_files=share)
    page.goto(f"{server.url}/?view=activity")
    for path, words in ((tmp_path, "may not read"), (share, "Watched: 1 file")):
        page.get_by_label("Folder on the server").fill(str(path))
        page.keyboard.press("Enter")
        expect(page.locator("#view")).to_contain_text(words)
    page.get_by_role("button", name="Stop watching").click()
    confirm(page, "Stop watching")
    expect(page.locator(".entries")).to_have_count(0)
    assert (server.items("library"), (share / "a.txt").exists()) == ({}, True)


def test_an_example_waits_until_the_demo_is_embedded_and_transcribed(page, start_server):
    embedder, recogniser, heard = FakeEmbedder(), FakeRecogniser(), threading.Event()
    transcribe, recogniser.spoken = recogniser.transcribe, [TimedText(0, 1, "what will the weather be like")]
    recogniser.transcribe = lambda *arguments: heard.wait(60) and transcribe(*arguments)
    embedder.gate.clear()
    server = start_server(embedder, recogniser=recogniser, demo=True)
    page.goto(server.url)
    follow(page, "what will the weather be like?")
    expect(page.get_by_text("The samples are still loading")).to_be_visible()
    embedder.gate.set()
    eventually(lambda: not (left := server.pending("demo"))["read"] + left["embed"])
    page.reload()
    expect(page.get_by_text("The samples are still loading")).to_be_visible()
    heard.set()
    expect(page.locator(".hit.recording").first).to_be_visible()


def test_indexing_is_paused_and_resumed(page, server):
    page.goto(f"{server.url}/?view=activity")
    press(page, "Pause indexing")
    expect(page.locator("#paused")).to_contain_text("Search goes on")
    server.queue("c", {"text": "tea"})
    expect(page.locator("#view .card").first).to_contain_text("1 part to index")
    assert server.embedder.embedded == 1
    press(page, "Resume indexing")
    expect(page.locator("#view .card").first).to_contain_text("Up to date")
    expect(page.locator("#paused")).to_have_count(0)


def test_a_folder_from_the_api_shows_with_its_failed_and_skipped_files(page, start_server, share):
    write(
        share,
        {
            "a/cut.jpg": (SAMPLES / "cat.jpg").read_bytes()[:3000],
            "b/empty.txt": b"",
            "b/x.exe": b"MZ" + bytes(range(256)),
        },
    )
    os.mkfifo(share / "link.txt")
    server = start_server(local_files=share)
    server.add("c", {"text": "tea"})
    page.goto(f"{server.url}/?view=activity")
    expect(page.get_by_text("Up to date")).to_be_visible()
    server.ok("POST", "/collections/c/folders", {"path": str(share)})
    expect(page.get_by_text("3 skipped, 1 failed")).to_be_visible()
    [failed] = server.items("c", status="failed").values()
    expect(page.locator(".troubles li").first).to_have_text(
        f"{share}/a/cut.jpg" + failed["error"].removeprefix("cut.jpg: ")
    )
    page.get_by_text("The skipped files").click()
    for words in ("b/empty.txt: It is empty", "b/x.exe: crossfind does not read", "link.txt: It is a link"):
        expect(page.get_by_text(f"{share}/{words}")).to_be_visible()


def test_the_dialogs_say_when_a_watch_ends_and_when_it_returns(page, start_server, share):
    page.goto(f"{rested(start_server(watch=(('c', share),))).url}/?view=activity")
    page.get_by_role("button", name="Stop watching").click()
    expect(page.get_by_role("dialog")).to_contain_text("the watch returns at the next start")
    confirm(page, "Keep")
    tab(page, "Library")
    press(page, "Delete collection c")
    expect(page.get_by_role("dialog")).to_contain_text(f"The watch on {share} ends")


def test_an_absent_drive_is_said_in_every_view_and_a_moved_folder_keeps_its_tags(page, start_server, share):
    write(share, {"memo.wav": files.recording(files.tones(300))})
    server = start_server(local_files=share.parent)
    server.ok("POST", "/collections/c/folders", {"path": str(share)})
    rested(server).ok("POST", "/collections/c/update", {"ids": [f"{share}/memo.wav"], "add_tags": ["car"]})
    moved = share.rename(share.with_name("moved"))
    for view in ("", "q=memo", "view=library", "view=add", "view=activity"):
        page.goto(f"{server.url}/?{view}")
        expect(page.locator("#problems")).to_contain_text("Nothing has been erased")
        expect(page.locator("#badge.troubled")).to_be_visible()
    expect(page.get_by_text("Up to date")).to_have_count(0)
    page.goto(f"{server.url}/?in=c&item={share}/memo.wav")
    expect(page.locator(".player")).to_contain_text("This file cannot be reached")
    press(page, "Download")
    expect(page.locator(".toast.failed")).to_contain_text("This file cannot be reached")
    page.goto(f"{server.url}/?view=activity")
    page.get_by_role("button", name="It has moved").click()
    page.get_by_label("New path").fill(str(moved))
    press(page, "Save")
    expect(page.locator("#problems")).to_be_empty()
    assert rested(server).items("c")[f"{moved}/memo.wav"]["metadata"]["tags"] == ["car"]


def test_the_pause_for_an_absent_drive_clears_when_the_drive_returns(page, start_server, share, monkeypatch):
    monkeypatch.setattr("app.ingest.progress._FIRST_PAUSE_SECONDS", 3600)
    write(share, {"cat.jpg": files.saved(files.photo(), "JPEG")})
    server = start_server(local_files=share.parent)
    server.ok("PUT", "/collections/c", {"ocr": False})
    server.ok("POST", "/collections/c/folders", {"path": str(share)})
    rested(server)
    away = share.rename(share.with_name("away"))
    page.goto(f"{server.url}/?view=activity")
    expect(page.locator("#problems")).to_contain_text("unavailable")
    server.ok("PUT", "/collections/c", {"ocr": True})
    expect(page.get_by_text("Paused:")).to_be_visible()
    away.rename(share)
    expect(page.get_by_text("Up to date")).to_be_visible()
    expect(page.get_by_text("Paused:")).to_have_count(0)
