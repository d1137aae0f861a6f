from playwright.sync_api import expect

from tests.app.api.test_duplicates import jpeg
from tests.app.sync.test_companions import xmp
from tests.web.steps import (
    confirm,
    follow,
    let_the_undo_pass,
    press,
    stored,
)


def test_the_duplicate_that_is_kept_takes_over_the_others_edits(page, server):
    server.add(
        "c",
        stored("new/a.jpg", jpeg(), tags=["sun"]),
        stored("old/b.jpg", jpeg(), "1974", tags=["cat"]),
        stored("other.txt"),
    )
    server.ok("PATCH", "/collections/c/items/old%2Fb.jpg", {"title": "Tabby"})
    page.goto(f"{server.url}/?view=library")
    follow(page, "Duplicates in c")
    one, other = (page.locator(".duplicates img").nth(n).bounding_box() for n in (0, 1))
    assert one["y"] == other["y"]
    press(page, "Keep only this: new/a.jpg")
    press(page, "Undo")
    press(page, "Keep only this: new/a.jpg")
    let_the_undo_pass(page)
    found = server.items("c")
    kept = found["new/a.jpg"]
    assert list(found) == ["new/a.jpg", "other.txt"]
    assert (kept["title"], kept["metadata"]["tags"], kept["metadata"]["_file"]["date"]) == (
        "Tabby",
        ["sun", "cat"],
        "1974",
    )


def test_duplicates_follow_edits_and_deletes_that_are_made_during_the_review(page, server):
    server.add("c", *(stored(f"{name}.jpg", jpeg()) for name in "abc"))
    page.goto(f"{server.url}/?view=duplicates&collection=c")
    follow(page, "Open a.jpg")
    press(page, "Delete")
    press(page, "Close")
    expect(page.locator(".duplicates h3")).to_have_text(["b.jpg", "c.jpg"])
    server.ok(
        "PATCH", "/collections/c/items/c.jpg", {"title": "Tabby", "metadata": {"tags": ["cat"], "stars": 5}}
    )
    press(page, "Keep only this: b.jpg")
    expect(page.locator(".toast")).to_contain_text("Tabby")
    let_the_undo_pass(page)
    [kept] = server.items("c").values()
    assert (kept["id"], kept["title"], kept["metadata"]["tags"], kept["metadata"]["stars"]) == (
        "b.jpg",
        "Tabby",
        ["cat"],
        5,
    )


def test_keeping_a_duplicate_asks_before_any_loss_and_never_deletes_the_last_copy(page, server):
    server.add("c", stored("a.jpg", jpeg()), stored("b.jpg", jpeg()), stored("b.xmp", xmp().encode()))
    for name, change in {
        "a.jpg": {"title": "Mine"},
        "b.jpg": {"title": "Yours", "text": "corrected"},
    }.items():
        server.ok("PATCH", f"/collections/c/items/{name}", change)
    page.goto(f"{server.url}/?view=duplicates&collection=c")
    press(page, "Keep only this: a.jpg")
    expect(page.locator("#question li")).to_contain_text(
        ["the title “Yours”", "corrections of its text", "companions b.xmp"]
    )
    confirm(page, "Keep")
    server.ok("DELETE", "/collections/c/items/a.jpg")
    press(page, "Keep only this: a.jpg")
    expect(page.get_by_role("alert")).to_contain_text("the others were kept")
    assert list(server.items("c")) == ["b.jpg", "b.xmp"]
