"""What a document's reader makes of it, in this process."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from app.media.formats import detection
from app.runtime.limits import Limits


@contextmanager
def opened(content, name="file"):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        yield detection.by_content(path, name).reader, path


def texts(content, name="file"):
    with opened(content, name) as (reader, path):
        return [each.text for each in reader.sections(path, Limits()) if each.modality == "text"]


def text(content, name="file"):
    return "\n\n".join(texts(content, name))


def pictures(content, name="file"):
    """Each picture's slide or chapter, and the colour at its centre."""
    with opened(content, name) as (reader, path), closing(reader.decoder(path, Limits())) as decoder:
        spans = [each.span for each in reader.sections(path, Limits()) if each.modality == "image"]
        shown = [decoder.picture({"picture": span["picture"]}) for span in spans]
    return [
        (span.get("slide") or span.get("chapter"), image.getpixel((image.width // 2, image.height // 2)))
        for span, image in zip(spans, shown, strict=True)
    ]


def attachments(content, name="file"):
    with opened(content, name) as (reader, path):
        found = {each.name: b"".join(each.blocks()) for each in reader.members(path, name, Limits())}
        assert reader.facts(path, "", Limits()).has_attachments == bool(found)
    return found
