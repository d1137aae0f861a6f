"""Describes and hashes the model's input for each part, from the stored records alone, so that vectors can be reused."""

import hashlib

import msgspec

from index.contract import Modality
from index.records.types import Item, Origin, Part, Settings, Space, box_of, is_figure

PICTURE_TOKENS, PAGE_TOKENS = 140, 280
SOUND_TOKENS_PER_SECOND = 25
CHARACTERS_PER_TOKEN = 4  # Only for estimates.
USUAL_TOKENS: dict[Modality, int] = {
    "text": 512,
    "image": PICTURE_TOKENS,
    "audio": 280,
    "video": PICTURE_TOKENS,
}

_PROMPT_TOKENS = 10


class Content(msgspec.Struct, frozen=True, omit_defaults=True):
    """An item as its client sent it. Default ids come from its digest, so its fields are part of the stored format."""

    title: str | None = None
    text: str | None = None
    origin: Origin = msgspec.field(default=Origin(), name="source")
    vector: bytes | None = None

    def digest(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self)).hexdigest()


def is_mixed(item: Item) -> bool:
    """Whether its text and media make one part together."""
    media = item.origin.media
    return item.part_count == 1 and not item.origin.is_file and len(media) + bool(item.text) > 1


def image_budget(settings: Settings, item: Item, part: Part) -> int:
    """Returns the number of tokens wanted for a picture. A device may have to use more or fewer."""
    in_document = part.medium is not None and item.origin.media[part.medium].modality == "text"
    is_page = (in_document or "page" in (part.span or ())) and not is_figure(part.span)
    return settings.image_tokens or (PAGE_TOKENS if is_page else PICTURE_TOKENS)


def embedded_title(title: str | None, heading: tuple[str, ...] | None) -> str | None:
    return ": ".join(filter(None, (title, ".".join(heading or ())))) or None


def hash_inputs(space: Space, settings: Settings, item: Item) -> None:
    """Sets each part's `input` hash, without opening any file. Parts with equal hashes have equal vectors."""
    item.part_count = len(item.parts or ())
    for part in item.parts or ():
        described = (space.model, space.revision, space.width, *_described(space, settings, item, part))
        part.input = hashlib.sha256(msgspec.msgpack.encode(described)).digest()[:16]


def _described(space: Space, settings: Settings, item: Item, part: Part) -> tuple[object, ...]:
    prompt = space.document_prompt, embedded_title(item.title, part.heading)
    if part.modality == "text" or part.medium is None:
        return "text", prompt, part.text
    budget = None if part.modality == "audio" else image_budget(settings, item, part)
    if is_mixed(item):
        media = [(medium.field, medium.sha256) for medium in item.origin.media]
        return "mixed", prompt if item.text else None, item.text, media, budget
    span = part.span or {}
    figure = ("picture", int(span["picture"])) if "picture" in span else map(float, box_of(span))
    start = int(span.get("page", 1)), float(span.get("start_s", 0)), *figure
    # The sum of several sound tracks is another input than the first of them.
    tracks = [count] if part.modality == "audio" and (count := item.about.get("sound_tracks")) else []
    return part.modality, item.origin.media[part.medium].sha256, start, budget, *tracks


def expected_tokens(settings: Settings, item: Item, part: Part) -> int:
    """Estimates a part's tokens without a tokenizer, for sizing batches and estimating the time left."""
    if part.modality == "text":
        return _PROMPT_TOKENS + (len(item.title or "") + len(part.text or "")) // CHARACTERS_PER_TOKEN
    if part.modality != "audio":
        return image_budget(settings, item, part)
    if not part.span:
        return USUAL_TOKENS["audio"] // 2
    return 1 + int((part.span["end_s"] - part.span["start_s"]) * SOUND_TOKENS_PER_SECOND)
