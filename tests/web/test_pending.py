from playwright.sync_api import expect

from index.errors import DeviceFault
from tests.servers import SAMPLES, eventually
from tests.web.steps import hand_over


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
        [f"Failed: {failed['error']}", "Pending: not yet searchable by meaning"]
    )
    page.get_by_role("link", name="cut.jpg").click()
    expect(page.locator("#detail")).to_contain_text(failed["error"])
    page.goto(f"{server.url}/?q=tide&mode=hybrid")
    expect(page.locator(".hit", has_text="queued").locator(".score")).to_have_text("By words")
    page.goto(f"{server.url}/?view=map&q=tide&mode=hybrid")
    expect(page.locator(".point.found")).to_have_count(1)


def test_an_upload_shows_why_it_is_paused(page, server):
    polls = []
    page.on("request", lambda request: "/jobs/" in request.url and polls.append(request.url))
    server.embedder.failure = DeviceFault("The card fell off the bus.")
    page.goto(f"{server.url}/?view=add")
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    hand_over(page, "drop", "cat.jpg", "image/jpeg", SAMPLES / "cat.jpg")
    expect(page.locator(".outcome")).to_contain_text("Paused: ")
    expect(page.locator(".outcome")).to_contain_text("The card fell off the bus.")
    assert {url.partition("?")[2] for url in polls} == {"ids=false"}
