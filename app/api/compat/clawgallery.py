"""ClawGallery's embedding server, with the limits of its own."""

from pathlib import Path
from typing import Annotated, Literal

from litestar import post
from msgspec import Meta, Struct

from app.api import bodies, inputs
from app.api.context import Call, context
from app.api.errors import Forbidden, UnsupportedType
from app.embed.embedder import ModelInfo
from app.inference.content import Attachment, Content
from app.inference.embedding import Recipe, embed
from app.media.kinds import size_of
from app.threads import TRANSFERS
from index.errors import InvalidInput, TooLarge, located
from index.vectors import unit

_BODY_BYTES, _INPUTS, _CHARACTERS, _IMAGE_BYTES = 1 << 20, 32, 32_768, 50 << 20


class GalleryInput(Struct):
    kind: Literal["image", "caption", "text"]
    value: str
    role: Literal["query", "document"] | None = None


class GalleryRequest(Struct):
    inputs: Annotated[list[GalleryInput], Meta(min_length=1)]
    model: str | None = None
    dimensions: int | None = None
    format: str | None = None


class GalleryReply(Struct):
    model: str
    dimensions: int
    embeddings: list[list[float]]


def _prompted(given: GalleryInput, info: ModelInfo, local_files: Path | None) -> tuple[Content, Recipe]:
    is_query = (given.role or ("query" if given.kind == "text" else "document")) == "query"
    if len(given.value) > _CHARACTERS:
        raise TooLarge(f"A value may have {_CHARACTERS:,} characters, not {len(given.value):,}.")
    if given.kind == "image":
        image = (
            inputs.blob(given.value, local_files)
            if given.value.startswith("data:")
            else inputs.local_file(given.value, local_files)
        )
        if image is None:
            raise InvalidInput("An image must be a readable file that --allow-local-files allows.")
        if size_of(image) > _IMAGE_BYTES:
            raise TooLarge(f"An image may have {_IMAGE_BYTES:,} bytes, not {size_of(image):,}.")
        return (Attachment("image", image, "value"),), Recipe(is_query=is_query)
    if is_query:
        return (given.value,), Recipe(info.prompt("query"), is_query=True)
    title, _, description = given.value.partition("\n")
    if given.kind == "caption" and description.strip():
        return (description,), Recipe(info.document_prompt(title))
    return (given.value,), Recipe(info.prompt("document"))


@post("/embed", status_code=200, opt={"body": GalleryRequest, "reply": GalleryReply})
async def embed_for_gallery(request: Call) -> GalleryReply:
    """Embed for ClawGallery. An error is {"error": "text"}."""
    shared = context(request)
    if "origin" in request.headers:
        raise Forbidden("No web page may call /embed.")
    if request.content_type[0] != "application/json":
        raise UnsupportedType("Send the body as application/json.")
    given = await bodies.read(request, GalleryRequest, most_bytes=_BODY_BYTES)
    if len(given.inputs) > _INPUTS:
        raise TooLarge(f"A request may have {_INPUTS} inputs, not {len(given.inputs)}.")
    if given.format not in (None, "dense"):
        raise InvalidInput(
            "crossfind makes dense vectors only. Give ClawGallery a --model name without vsplade."
        )
    scheduler = await shared.service.model.ready()
    info = scheduler.embedder.info
    info.check_dimensions(given.dimensions)

    async def embed_each() -> list[list[float]]:
        prompted, rows = {}, []
        for number, each in enumerate(given.inputs):
            with located(param := f"inputs[{number}]"):
                prompted[param] = await TRANSFERS.run(_prompted, each, info, shared.settings.local_files)
        for param, (content, recipe) in prompted.items():
            vectors, _ = await embed(scheduler, shared.settings.limits, {param: content}, recipe)
            rows.append(unit(vectors[0], given.dimensions).tolist())
        return rows

    rows = await bodies.unless_hung_up(request, embed_each())
    return GalleryReply(given.model or info.name, given.dimensions or info.width, rows)


ROUTES = (embed_for_gallery,)
