"""What a person does on the page."""

from tests.servers import encoded


def search(page, words):
    page.get_by_role("searchbox").fill(words)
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
    page.keyboard.press("Enter")


def confirm(page, action):
    page.locator("#question").get_by_role("button", name=action).click()


def choose(page, files):
    """By name and content."""
    page.get_by_role("button", name="Choose files").wait_for()
    chosen = [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    page.locator("#files").set_input_files(chosen)


def titles(page):
    return page.locator(".hit h3")
