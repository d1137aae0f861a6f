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
