"""Text and undecoded media, as a client gives them for one vector."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from PIL import Image

from app.media import attachments
from app.media.formats import detection
from app.media.pixels import WORKING_PIXELS
from app.models.embedder.inputs import SAMPLE_RATE, TOKEN_PIXELS, Picture, Segment, Sound, Video
from app.models.embedder.interface import Embedder, Fitter, ModelInfo
from app.runtime.blobs import Blob
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLong, located
from index.records.inputs import SOUND_TOKENS_PER_SECOND
from index.vectors import Floats

Field = Literal["image", "audio", "video"]
FIELDS: tuple[Field, ...] = ("image", "audio", "video")

_PLACEHOLDER = re.compile(r"<\|(image|audio|video)\|>")
# Half of the smallest budget, since an extreme aspect ratio can leave the other half unused.
_FEWEST_IMAGE_TOKENS = 35


@dataclass(frozen=True)
class Attachment:
    field: Field
    blob: Blob
    param: str  # Its location in the request, for errors.
    appended: bool = False  # It was put after the text, because the text has no placeholder for it.


Content = tuple[str | Attachment, ...]


def arranged(text: str | None, media: Sequence[Attachment], *, partly: bool = False) -> Content:
    """Puts each medium at its placeholder in the text. If the text has no placeholders, the media follow the text.

    With `partly`, that rule applies to images, audio and video separately.
    """
    if not media:
        return (text or "",)
    texts = _PLACEHOLDER.split(text or "")
    waiting, appended = {}, []
    for field in FIELDS:
        attached = [medium for medium in media if medium.field == field]
        count = texts[1::2].count(field)
        if not count and (partly or len(texts) == 1):
            appended += [replace(medium, appended=True) for medium in attached]
        elif count != len(attached):
            raise InvalidInput(f"The text has {count} <|{field}|>, but {len(attached)} came with it.", "text")
        waiting[str(field)] = iter(attached)
    placed = (next(waiting[segment]) if n % 2 else segment for n, segment in enumerate(texts) if segment)
    return (*placed, *appended)


def check(content: Content, info: ModelInfo, limits: Limits) -> None:
    """Raises for the faults that can be found without decoding the media."""
    media = [segment for segment in content if isinstance(segment, Attachment)]
    least = sum(3 if medium.field == "audio" else _FEWEST_IMAGE_TOKENS for medium in media)
    if least > (limit := min(info.max_tokens, limits.tokens)):
        raise TooLong(
            f"The input's {len(media)} media take at least {least} tokens, over the limit of {limit}."
        )
    for medium in media:
        with located(medium.param):
            info.check_modality(medium.field)
            detection.expect(medium.blob, medium.field)


def fit_for(
    embedder: Embedder, budget: int | None, *, is_frame: bool = False
) -> Callable[[Image.Image], Image.Image] | None:
    """Returns the function that resizes a picture for the model, or None if the model's runtime must do that itself."""
    preparer = embedder.preparer
    return preparer.fit(budget, is_frame=is_frame) if isinstance(preparer, Fitter) else None


def decoded(content: Content, embedder: Embedder, limits: Limits, budget: int | None) -> tuple[Segment, ...]:
    """Decodes the media. It raises as soon as the input is sure not to fit, so that the token limit also bounds the memory."""
    pictures = sum(isinstance(segment, Attachment) and segment.field == "image" for segment in content)
    pixels = min(WORKING_PIXELS, 4 * WORKING_PIXELS // max(1, pictures))
    limit = room = min(embedder.info.max_tokens, limits.tokens)
    segments: list[Segment] = []
    for segment in content:
        if isinstance(segment, str):
            segments.append(segment)
            continue
        with located(segment.param):
            if segment.field == "image":
                fit = fit_for(embedder, budget)
                picture = attachments.picture(segment.blob, limits, pixels, fit)
                segments.append(Picture(picture, budget, segment.appended, is_fitted=fit is not None))
                room -= picture.width * picture.height // TOKEN_PIXELS if fit else 0
            elif segment.field == "audio":
                segments.append(heard := Sound(_samples(segment.blob, limits, room, limit), segment.appended))
                room -= len(heard.samples) * SOUND_TOKENS_PER_SECOND // SAMPLE_RATE
            else:
                fit, frame_tokens = fit_for(embedder, budget, is_frame=True), (budget or 140) * 3 // 4
                try:
                    frames = attachments.frames(segment.blob, limits, room // max(1, frame_tokens), fit)
                except attachments.Overlong as video:
                    raise _too_long(limit - room + int(video.length) * frame_tokens, limit) from None
                segments.append(Video(frames, budget, is_fitted=fit is not None))
                room -= len(frames) * frame_tokens
            if room < 0:
                raise _too_long(limit - room, limit)
    return tuple(segments)


def _too_long(tokens: int, limit: int) -> TooLong:
    return TooLong(f"The input has at least {tokens} tokens, over the limit of {limit}.")


def _samples(blob: Blob, limits: Limits, room: int, limit: int) -> Floats:
    try:
        return attachments.sound(blob, limits, room * SAMPLE_RATE // SOUND_TOKENS_PER_SECOND)
    except attachments.Overlong as sound:
        tokens = limit - room + math.ceil(sound.length * SOUND_TOKENS_PER_SECOND)
        raise TooLong(
            f"With {sound.length:.0f} s of sound the input has at least {tokens} tokens, over the limit of "
            f"{limit}. Shorten it, or add it to a collection, which splits it."
        ) from None
