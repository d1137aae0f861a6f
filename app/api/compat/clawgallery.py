"""The protocol of ClawGallery's embedding server, with the same request limits as that server."""

from pathlib import Path
from typing import Annotated, Any, Literal

from litestar import post
from litestar.params import JSONBody
from msgspec import Meta, Struct

from app.api import inputs
from app.api.access import NO_COLLECTIONS
from app.api.dependencies import Injected
from app.api.errors import Forbidden, UnsupportedType
from app.api.request import ApiRequest
from app.models.embedder.interface import ModelInfo
from app.models.inference.content import Attachment, Content
from app.models.inference.pipeline import Recipe, embed
from app.runtime.blobs import size_of
from app.service import Service
from app.settings import ServerSettings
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


def _prompted(
    gallery_input: GalleryInput, info: ModelInfo, local_files: Path | None
) -> tuple[Content, Recipe]:
    is_query = (gallery_input.role or ("query" if gallery_input.kind == "text" else "document")) == "query"
    if len(gallery_input.value) > _CHARACTERS:
        raise TooLarge(f"A value may have {_CHARACTERS:,} characters, not {len(gallery_input.value):,}.")
    if gallery_input.kind == "image":
        image = (
            inputs.blob(gallery_input.value, local_files)
            if gallery_input.value.startswith("data:")
            else inputs.local_file(gallery_input.value, local_files)
        )
        if image is None:
            raise InvalidInput("An image must be a readable file that --allow-local-files allows.")
        if size_of(image) > _IMAGE_BYTES:
            raise TooLarge(f"An image may have {_IMAGE_BYTES:,} bytes, not {size_of(image):,}.")
        return (Attachment("image", image, "value"),), Recipe(is_query=is_query)
    if is_query:
        return (gallery_input.value,), Recipe(info.prompt("query"), is_query=True)
    title, _, description = gallery_input.value.partition("\n")
    if gallery_input.kind == "caption" and description.strip():
        return (description,), Recipe(info.document_prompt(title))
    return (gallery_input.value,), Recipe(info.prompt("document"))


async def _only_json_from_programs(request: Any, _: object) -> None:
    if "origin" in request.headers:
        raise Forbidden("No web page may call /embed.")
    if request.content_type[0] != "application/json":
        raise UnsupportedType("Send the body as application/json.")


@post(
    "/embed",
    status_code=200,
    guards=[_only_json_from_programs],
    request_max_body_size=_BODY_BYTES,
    opt=NO_COLLECTIONS,
)
async def embed_for_gallery(
    request: ApiRequest,
    data: JSONBody[GalleryRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
) -> GalleryReply:
    """Embed texts and pictures for ClawGallery. Errors have the form {"error": "text"}."""
    if len(data.inputs) > _INPUTS:
        raise TooLarge(f"A request may have {_INPUTS} inputs, not {len(data.inputs)}.")
    if data.format not in (None, "dense"):
        raise InvalidInput(
            "crossfind makes dense vectors only. Give ClawGallery a --model name without vsplade."
        )
    scheduler = await service.model.ready()
    info = scheduler.embedder.info
    info.check_dimensions(data.dimensions)

    async def embed_each() -> list[list[float]]:
        prompted, rows = {}, []
        for number, each in enumerate(data.inputs):
            with located(param := f"inputs[{number}]"):
                prompted[param] = await service.pools.transfers.run(
                    _prompted, each, info, settings.local_files
                )
        for param, (content, recipe) in prompted.items():
            vectors, _ = await embed(scheduler, service.pools, settings.limits, {param: content}, recipe)
            rows.append(unit(vectors[0], data.dimensions).tolist())
        return rows

    rows = await request.unless_hung_up(embed_each())
    return GalleryReply(data.model or info.name, data.dimensions or info.width, rows)


ROUTES = (embed_for_gallery,)
