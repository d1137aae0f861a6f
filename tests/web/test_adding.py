from playwright.sync_api import expect

from tests.servers import SAMPLES, eventually
from tests.web.steps import hand_over


def test_files_a_folder_and_a_note_are_added_and_failures_explained(page, server, tmp_path):
    folder = tmp_path / "trip"
    (folder / "day 1").mkdir(parents=True)
    (folder / "day 1" / 'the "plan".md').write_text("Climb the hill.")
    (folder / "empty.txt").touch()
    (folder / ".hidden").write_text("left out")
    page.goto(f"{server.url}/?view=add")
    page.get_by_label("Note", exact=True).fill("Buy stamps")
    page.get_by_role("button", name="Save note").click()
    page.locator("#folder").set_input_files(folder)
    hand_over(page, "drop", "cat.jpg", "image/jpeg", SAMPLES / "cat.jpg")
    expect(page.locator("#upload-count")).to_have_text("3 added, 1 failed, 1 hidden left out")
    expect(page.locator(".failed")).to_contain_text("trip/empty.txt" + "The file is empty.")
    assert {item["text"] for item in server.items("library").values()} == {
        "Buy stamps",
        "Climb the hill.",
        None,
    }


def test_cancel_stops_the_jobs(page, server):
    server.embedder.gate.clear()
    page.goto(f"{server.url}/?view=add")
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    page.locator("#files").set_input_files(sorted(SAMPLES.glob("*.jpg"))[:4])
    expect(page.get_by_text("Embedding").first).to_be_visible()
    eventually(lambda: len(server.ok("GET", "/jobs")["jobs"]) == 2)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#upload-count")).to_have_text("4 cancelled")
    assert {job["status"] for job in server.ok("GET", "/jobs")["jobs"]} == {"cancelled"}


def test_creating_browsing_and_deleting_with_confirmation(page, server):
    page.goto(f"{server.url}/?view=library")
    page.get_by_label("Name of the new collection").fill("notes")
    page.keyboard.press("Enter")
    expect(page.get_by_text("This collection is empty")).to_be_visible()
    server.add("notes", *({"id": f"note-{n:02}", "text": "words"} for n in range(30)))
    page.reload()
    page.get_by_role("button", name="Show more").click()
    page.get_by_role("link", name="note-29").click()
    page.locator("#detail").get_by_role("button", name="Delete").click()
    page.locator("#question").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("status")).to_have_text("29 items")
    for choice, left in (("Keep", 1), ("Delete", 0)):
        page.get_by_role("button", name="Delete collection notes").click()
        page.locator("#question").get_by_role("button", name=choice).click()
        expect(page.get_by_role("status")).to_have_text("29 items" if left else "0 collections")
        assert len(server.ok("GET", "/collections")["collections"]) == left
