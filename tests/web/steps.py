"""What a person does on the page."""

from playwright.sync_api import expect

from tests import files
from tests.servers import encoded


def search(page, words):
    page.get_by_role("searchbox", name="Search").fill(words)
    page.keyboard.press("Enter")


def hand_over(page, gesture, name, media_type, content):
    """Drops or pastes a file."""
    page.evaluate(
        """([gesture, name, type, content]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name, { type }));
            const [Kind, field] = gesture === "drop" ? [DragEvent, "dataTransfer"] : [ClipboardEvent, "clipboardData"];
            document.body.dispatchEvent(new Kind(gesture, { [field]: transfer, bubbles: true }));
        }""",
        [gesture, name, media_type, encoded(content)],
    )


def unlock(page, key):
    page.get_by_label("API key").fill(key)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def confirm(page, action):
    page.locator("#question").get_by_role("button", name=action, exact=True).click()


def choose(page, contents):
    """By name and content."""
    page.get_by_role("button", name="Choose files").wait_for()
    chosen = [{"name": name, "mimeType": "", "buffer": content} for name, content in contents.items()]
    page.locator("#files").set_input_files(chosen)


def titles(page):
    return page.locator(".hit h3")


def expect_titles(page, wanted):
    """In any order."""
    expect(titles(page)).to_have_count(len(wanted))
    for title in wanted:
        expect(titles(page).get_by_text(title, exact=True)).to_have_count(1)


def tiles(page):
    return page.locator(".tile > a")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).last.click()


def tab(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def narrow(page, menu, choice):
    press(page, menu)
    page.get_by_role("dialog").get_by_role("button", name=choice).click()


def tick(page, *names):
    for name in names:
        page.get_by_label(f"Select {name}", exact=True).check()


def stored(name, content=None, date=None, tags=None, **about):
    """An item to add. A picture's or a text's content differs with its name, and `about` goes into `_file`."""
    if content is None:
        picture = files.photo(size=(32, 24))
        content = files.saved(picture, "JPEG", comment=name) if name.endswith(".jpg") else name.encode()
    folder, _, filename = name.rpartition("/")
    about = {"folder": folder or None, "user_date": date} | about
    metadata = {"_file": {field: value for field, value in about.items() if value}} | (
        {"tags": tags} if tags else {}
    )
    return {"id": name, "filename": filename, "file": encoded(content), "metadata": metadata}


def let_the_undo_pass(page):
    """Hiding the page ends the time for an undo at once."""
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    with page.expect_response("**/delete"):
        page.evaluate("dispatchEvent(new Event('pagehide'))")
