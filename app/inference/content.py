"""Text and undecoded media, as a client gives them for one vector."""

import math
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.embed.embedder import ModelInfo
from app.embed.inputs import SAMPLE_RATE, Picture, Segment, Sound, Video
from app.limits import Limits
from app.media import kinds
from app.media.formats import audio, detection, image, video
from app.media.pixels import WORKING_PIXELS
from index.errors import InvalidInput, TooLong, located
from index.inputs import SOUND_TOKENS_PER_SECOND
from index.vectors import Floats

Field = Literal["image", "audio", "video"]
FIELDS: tuple[Field, ...] = ("image", "audio", "video")

_PLACEHOLDER = re.compile(r"<\|(image|audio|video)\|>")
_FEWEST_IMAGE_TOKENS = 35  # Half of the smallest budget, which an extreme aspect can leave unused.


@dataclass(frozen=True)
class Attachment:
    field: Field
    blob: kinds.Blob
    param: str  # Where it stood in the input.
    appended: bool = False  # It follows the text for want of a placeholder.


Content = tuple[str | Attachment, ...]


def arranged(text: str | None, media: Sequence[Attachment], *, partly: bool = False) -> Content:
    """Placeholders in the text place the media. Without any, the media follow the text.

    With `partly`, that holds for each field by itself.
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
    """What can be told without decoding."""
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


def decoded(content: Content, info: ModelInfo, limits: Limits, budget: int | None) -> tuple[Segment, ...]:
    """Stops as soon as the input is sure not to fit, so that its size bounds the memory."""
    pictures = sum(isinstance(segment, Attachment) and segment.field == "image" for segment in content)
    pixels = min(WORKING_PIXELS, 4 * WORKING_PIXELS // max(1, pictures))
    limit = room = min(info.max_tokens, limits.tokens)
    segments: list[Segment] = []
    for segment in content:
        if isinstance(segment, str):
            segments.append(segment)
            continue
        with located(segment.param):
            if segment.field == "image":
                segments.append(Picture(image.decode(segment.blob, limits, pixels), budget, segment.appended))
            elif segment.field == "audio":
                segments.append(heard := Sound(_samples(segment.blob, limits, room, limit), segment.appended))
                room -= len(heard.samples) * SOUND_TOKENS_PER_SECOND // SAMPLE_RATE
            else:
                segments.append(seen := Video(video.even_frames(segment.blob, limits), budget))
                room -= len(seen.frames) * (budget or 140) * 3 // 4
                if room < 0:
                    raise TooLong(f"The input has at least {limit - room} tokens, over the limit of {limit}.")
    return tuple(segments)


def _samples(blob: kinds.Blob, limits: Limits, room: int, limit: int) -> Floats:
    blocks, count = [], 0
    with closing(audio.samples(blob, SAMPLE_RATE, limits)) as stream:
        for block in stream:
            blocks.append(block)
            count += len(block)
            if count * SOUND_TOKENS_PER_SECOND > room * SAMPLE_RATE:
                seconds = max(count / SAMPLE_RATE, audio.declared_seconds(blob) or 0)
                tokens = limit - room + math.ceil(seconds * SOUND_TOKENS_PER_SECOND)
                raise TooLong(
                    f"With {seconds:.0f} s of sound the input has at least {tokens} tokens, over the limit of "
                    f"{limit}. Shorten it, or add it to a collection, which splits it."
                )
    return np.concatenate(blocks)
