"""Browsing by date."""

from playwright.sync_api import expect

from tests.servers import eventually
from tests.web.steps import narrow, press, stored, tiles

MONTHS = [f"{year}-{month:02}" for year in range(2024, 2014, -1) for month in (11, 6, 2)]


def fill(server, each_month=60):
    notes = (
        {"id": f"{month}-{n}", "text": "tea", "metadata": {"_file": {"user_date": month}}}
        for month in MONTHS
        for n in range(each_month)
    )
    server.add("c", *notes)


def test_the_page_opens_on_files_by_date_and_filters_them(page, server):
    lyon = {"city": "Lyon", "country": "France"}
    server.add(
        "c",
        stored("/nas/a.jpg", date="2024-07-04", people=["Ann"]),
        stored("/nas/trip/b.jpg", date="1974", place=lyon),
        stored("none.txt"),
    )
    server.add(
        "d",
        stored("bill.txt", date="2024-07-20", tags=["tax"]),
        stored("ann.vcf", b"BEGIN:VCARD\nVERSION:3.0\nFN:Ann\nEND:VCARD\n"),
    )
    page.goto(server.url)
    expect(page.locator(".timeline h2")).to_have_text(["July 2024", "1974", "No date"])
    assert [tile.get_attribute("title") for tile in tiles(page).all()] == [
        "bill.txt",
        "a.jpg",
        "b.jpg",
        "none.txt",
    ]
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 256)
    for menu, choice, count in [
        ("Kind", "Photos 2", 2),
        ("Kind", "Contacts", 1),
        ("Person", "Ann", None),
        ("Place", "Lyon", 1),
        ("Tag", "tax", 1),
        ("Folder", "nas 2", 2),
    ]:
        press(page, menu)
        button = page.get_by_role("dialog").get_by_role("button", name=choice)
        count = count or int(button.locator("small").last.inner_text())
        button.click()
        expect(tiles(page)).to_have_count(count)
        page.get_by_role("button", name="Remove").click()
        expect(tiles(page)).to_have_count(4)
    narrow(page, "Kind", "Photos")
    server.add("c", stored("new.jpg", date="2025-01"))
    expect(tiles(page).first).to_have_attribute("title", "new.jpg")


def test_the_scrubber_jumps_and_only_what_is_near_the_screen_is_drawn(page, server):
    fill(server)
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("1,800 files")
    scrubber = page.get_by_role("slider")
    for key, month in [
        ("ArrowDown", "June 2024"),
        ("PageDown", "November 2023"),
        ("ArrowUp", "February 2024"),
        ("End", "February 2015"),
    ]:
        scrubber.press(key)
        expect(scrubber).to_have_attribute("aria-valuetext", month)
        expect(page.get_by_role("heading", name=month)).to_be_in_viewport()
    mark = scrubber.get_by_text("2019", exact=True).bounding_box()
    page.mouse.click(mark["x"] + 10, mark["y"] + mark["height"] / 2 + 3)
    expect(page.locator("[title='2019-11-30']")).to_be_in_viewport()
    assert page.locator(".tile").count() < 150


def test_the_place_survives_new_files_back_and_a_narrower_window(page, server):
    fill(server)
    page.goto(server.url)
    scrubber = page.get_by_role("slider")
    for year in (2023, 2022, 2021):
        scrubber.press("PageDown")
        expect(scrubber).to_have_attribute("aria-valuetext", f"November {year}")
    first = page.locator("[title='2021-11-59']")
    server.add("c", *({"text": f"new {n}", "metadata": {"_file": {"user_date": "2030"}}} for n in range(90)))
    expect(page.get_by_role("status")).to_have_text("1,890 files")
    expect(first).to_be_in_viewport()
    page.get_by_role("link", name="Library").click()
    page.go_back()
    expect(first).to_be_in_viewport()
    page.set_viewport_size({"width": 400, "height": 800})
    eventually(lambda: page.locator(".timeline").bounding_box()["height"] > 60_000)
    expect(first).to_be_in_viewport()


def test_a_month_and_a_stretch_are_selected_beyond_what_is_drawn(page, server):
    server.add(
        "c",
        *(
            {"id": n, "text": "tea", "metadata": {"_file": {"user_date": "2024-05" if n else "2020"}}}
            for n in range(451)
        ),
    )
    page.goto(server.url)
    press(page, "Select")
    page.get_by_label("Select all of May 2024").click()
    expect(page.locator(".selection")).to_contain_text("450 selected")
    press(page, "Select none")
    page.get_by_label("Select 449", exact=True).check()
    page.get_by_role("slider").press("End")
    page.locator("[title='0']").click(modifiers=["Shift"])
    expect(page.locator(".selection")).to_contain_text("450 selected")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Delete 450 files?")


def test_holding_a_finger_on_a_tile_starts_a_selection(phone, server):
    server.add("c", stored("a.jpg"), stored("b.jpg"))
    phone.goto(server.url)
    screen, box = phone.context.new_cdp_session(phone), tiles(phone).first.bounding_box()
    screen.send(
        "Input.dispatchTouchEvent",
        {"type": "touchStart", "touchPoints": [{"x": box["x"] + 60, "y": box["y"] + 60}]},
    )
    expect(phone.locator(".selection")).to_contain_text("1 selected")
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tiles(phone).last.tap()
    expect(phone.locator(".selection")).to_contain_text("2 selected")
