from playwright.sync_api import expect

from index.errors import DeviceFault
from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, eventually
from tests.web.steps import choose, confirm, titles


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
    page.get_by_role("link", name="Activity").click()
    expect(page.locator("#view .notice")).to_contain_text("The card fell off the bus.")
    server.embedder.failure = None
    view = page.locator("#view")
    for words in ("Up to date", "1 file failed", "cut.jpg", "empty.txt: The file is empty."):
        expect(view).to_contain_text(words)
    with page.expect_response("**/retry") as retried:
        page.get_by_role("button", name="Try them again").click()
    assert retried.value.json() == {"retried": 1}


def test_a_folder_is_watched_and_let_go(page, start_server, tmp_path):
    (share := tmp_path / "share").mkdir()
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


def test_an_example_waits_while_the_demo_loads(page, start_server):
    embedder = FakeEmbedder()
    embedder.gate.clear()
    page.goto(start_server(embedder, demo=True).url)
    page.get_by_role("link", name="ERR-1042").click()
    expect(page.get_by_text("The samples are still loading")).to_be_visible()
    embedder.gate.set()
    expect(titles(page)).to_have_text(["Router error ERR-1042"])
