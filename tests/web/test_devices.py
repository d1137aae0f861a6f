"""Keys, and signing other devices in."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from index.storage import backups
from tests.app.sync.watching import rested
from tests.servers import Client
from tests.web.steps import choose, confirm, follow, press, search, stored, tab, tiles, unlock


@pytest.fixture
def owner(start_server):
    server = start_server(api_key="main")
    server.add("c", stored("/nas/Photos/a.jpg"), stored("/nas/Private/diary.txt"))
    return server


def key_for(owner, **fields):
    return owner.ok("POST", "/keys", {"name": "Tablet", "collections": ["c"], "write": True, **fields})


def test_a_wrong_key_is_refused_and_a_read_key_is_offered_no_change(page, start_demo):
    page.goto(f"{start_demo(api_key='write', read_key='read').url}/?in=demo&item=cat")
    expect(page.get_by_text("needs its key")).to_be_visible()
    unlock(page, "wrong")
    expect(page.get_by_text("was refused")).to_be_visible()
    unlock(page, "read")
    expect(page.locator(".stage img")).not_to_have_js_property("naturalWidth", 0)
    expect(page.get_by_role("button", name="Edit")).to_have_count(0)
    press(page, "Close")
    tab(page, "Library")
    expect(page.get_by_role("link", name="demo", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Home", "Library", "Activity"])
    with page.expect_event("load"):
        press(page, "Sign out")
    unlock(page, "write")
    tab(page, "Add")
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()


def test_a_phone_signs_in_once_by_the_qr_code_sees_one_folder_and_is_revoked(page, phone, open_page, owner):
    page.goto(f"{owner.url}/?view=keys")
    unlock(page, "main")
    page.get_by_label("Who or what it is for").fill("Phone")
    page.get_by_label("Only some folders").check()
    press(page, "Folders in /nas")
    page.get_by_role("checkbox", name="Photos").check()
    page.get_by_label("It may add").check()
    press(page, "Make a sign-in link")
    picture = cv2.imdecode(np.frombuffer(page.locator(".qr").screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)
    link = cv2.QRCodeDetector().detectAndDecode(cv2.resize(picture, None, fx=2, fy=2))[0]
    assert link == page.locator("pre").inner_text()
    expect(page.get_by_role("dialog")).to_contain_text("listens only on this machine")
    phone.goto(link)
    press(phone, "Sign in")
    expect(tiles(phone)).to_have_attribute("title", "a.jpg")
    assert "#" not in phone.url
    expect(page.get_by_role("dialog")).to_contain_text("“Phone” is signed in")
    (other := open_page()).goto(link)
    press(other, "Sign in")
    expect(other.get_by_role("alert")).to_contain_text("has been used already")
    tab(phone, "Add")
    choose(phone, {"list.txt": b"stamps"})
    expect(phone.locator("#upload-count")).to_have_text("1 added")
    assert owner.search("c", "stamps")[0]["metadata"]["_file"]["folder"] == "/nas/Photos"
    tab(phone, "Activity")
    expect(phone.get_by_text("Up to date")).to_be_visible()
    press(page, "Close")
    expect(page.locator(".entries")).to_contain_text("but only /nas/Photos")
    press(page, "Revoke Phone")
    confirm(page, "Revoke")
    expect(phone.get_by_text("needs its key")).to_be_visible()


def test_a_double_click_makes_one_key_which_can_be_copied_and_has_the_local_date(open_page, owner):
    # At any moment, one of these two zones is on another day than UTC.
    zone = "Etc/GMT-14" if datetime.now(UTC).hour >= 11 else "Etc/GMT+12"
    page = open_page(timezone_id=zone, permissions=["clipboard-read", "clipboard-write"])
    page.goto(f"{owner.url}/?view=keys")
    unlock(page, "main")
    page.get_by_label("Who or what it is for").fill("App")
    page.get_by_role("button", name="Make a key for an app").dblclick()
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert Client(owner.url, page.evaluate("navigator.clipboard.readText()")).ok("GET", "/access")[
        "collections"
    ] == ["c"]
    [key] = owner.ok("GET", "/keys")["keys"]
    made = datetime.fromisoformat(key["created_at"]).astimezone(ZoneInfo(zone))
    expect(page.locator(".entries")).to_contain_text(f"Made on {made:%b} {made.day}, {made.year}")


def test_nothing_of_a_revoked_key_stays_for_the_next_one(page, owner):
    first, second = key_for(owner), key_for(owner, folders=["/nas/Photos"])
    page.goto(f"{owner.url}/?view=add")
    unlock(page, first["key"])
    choose(page, {"diary 2.txt": b"secret"})
    page.get_by_label("Note", exact=True).fill("dear diary")
    search(page, "diary")
    follow(page, "diary.txt")
    press(page, "Edit")
    page.get_by_label("Title").fill("Typed")
    owner.ok("DELETE", f"/keys/{first['id']}")
    expect(page.get_by_label("You had not saved this")).to_have_value("Title: Typed")
    assert "diary" not in page.content()
    unlock(page, second["key"])
    expect(tiles(page)).to_have_count(1)
    tab(page, "Add")
    expect(page.get_by_label("Note", exact=True)).to_have_value("")
    assert "diary" not in page.content() + page.url


def test_a_scoped_key_can_neither_make_a_collection_nor_end_a_watch(page, start_server, share):
    owner = rested(start_server(api_key="main", watch=(("c", share),)))
    owner.add("other", {"text": "tea"})
    page.goto(f"{owner.url}/?view=library")
    unlock(page, key_for(owner)["key"])
    expect(page.locator(".shelves h2")).to_have_text(["c"])
    expect(page.get_by_role("link", name="Devices")).to_have_count(0)
    press(page, "Delete collection c")
    expect(page.get_by_role("dialog")).to_contain_text("only the server's owner can end a watch")


def test_the_owner_enables_a_key_that_a_restore_suspended(page, owner, start_server, tmp_path):
    token = key_for(owner)["key"]
    (tmp_path / "backup.tar").write_bytes(owner.get("/backup").content)
    backups.restore(tmp_path / "backup.tar", tmp_path / "restored", force=False)
    server = start_server(data=tmp_path / "restored", api_key="main")
    page.goto(f"{server.url}/?view=keys")
    unlock(page, "main")
    expect(page.get_by_text("Suspended")).to_be_visible()
    Client(server.url, token).refused(401, "GET", "/collections")
    press(page, "Enable Tablet")
    expect(page.get_by_text("Suspended")).to_have_count(0)
    assert Client(server.url, token).get("/collections").status_code == 200
