"""The OpenAI embeddings API."""

import time
from typing import Any

from litestar import Response, get, post
from litestar.params import JSONBody

from app.api import encodings, inputs
from app.api.dependencies import Injected
from app.api.request import ApiRequest
from app.api.schemas import EmbeddingsReply, EmbeddingsRequest
from app.embed.embedder import ModelInfo
from app.embed.inputs import Truncation
from app.inference.content import Content
from app.inference.embedding import Recipe, embed
from app.service import Service
from app.settings import ServerSettings
from app.threads import TRANSFERS
from index.errors import InvalidInput, located
from index.vectors import Floats, unit

_STARTED = int(time.time())
_INLINE_VECTORS = 16


def _recipe(data: EmbeddingsRequest, info: ModelInfo, max_tokens: int) -> Recipe:
    suffix = next((task for task in ("query", "document") if (data.model or "").endswith(f":{task}")), None)
    param = "input_type" if data.input_type else "prompt_name"
    task = data.input_type or data.prompt_name or suffix
    with located(param):
        prompt = info.prompt(task)
    with located("prompt_name"):
        if data.input_type and data.prompt_name and info.prompt(data.prompt_name) != prompt:
            raise InvalidInput("input_type and prompt_name ask for different prompts. Give one.")
    info.check_dimensions(data.dimensions)
    info.check_image_budget(data.image_tokens)
    truncation = None
    if (kept := data.truncate_prompt_tokens) is not None:
        if kept != -1 and not 2 <= kept <= max_tokens:
            raise InvalidInput(
                f"truncate_prompt_tokens is -1, or 2 to {max_tokens}, not {kept}.", "truncate_prompt_tokens"
            )
        truncation = Truncation(max_tokens if kept == -1 else kept, data.truncation_side or "right")
    return Recipe(
        prompt, data.image_tokens, truncation, is_query=task is not None and prompt == info.prompt("query")
    )


def _reply(
    data: EmbeddingsRequest, info: ModelInfo, vectors: Floats, tokens: int
) -> Response[EmbeddingsReply | bytes]:
    rows = vectors if data.dimensions in (None, info.width) else unit(vectors, data.dimensions)
    return encodings.reply(data, data.model or info.name, rows, tokens)


@post(["/v1/embeddings", "/embeddings"], status_code=200)
async def embeddings(
    request: ApiRequest,
    data: JSONBody[EmbeddingsRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
) -> Response[EmbeddingsReply | bytes]:
    """Embed text, images, audio, video or mixes of them, one vector for each input."""
    limits = settings.limits
    listed = inputs.listed_inputs(data.input, data.messages)
    if len(listed) > limits.inputs:
        raise InvalidInput(f"There are {len(listed)} inputs, {limits.over('inputs')}.", "input")

    def read_inputs() -> dict[str, Content]:
        contents = {}
        for param, value in listed.items():
            with located(param):
                contents[param] = inputs.input_content(value, settings.local_files)
        return contents

    plain = all(isinstance(value, str) for value in listed.values())
    contents = read_inputs() if plain else await TRANSFERS.run(read_inputs)
    scheduler = await service.model.ready()
    info = scheduler.embedder.info
    recipe = _recipe(data, info, min(info.max_tokens, limits.tokens))
    result = data, info, *await request.unless_hung_up(embed(scheduler, limits, contents, recipe))
    return _reply(*result) if len(contents) <= _INLINE_VECTORS else await TRANSFERS.run(_reply, *result)


@get(["/v1/models", "/models"])
async def models(service: Injected[Service], settings: Injected[ServerSettings]) -> dict[str, Any]:
    """List the model, and its names that set a task."""
    scheduler = service.model.scheduler
    name = scheduler.embedder.info.name if scheduler else settings.model.model
    names = (name, f"{name}:query", f"{name}:document")
    return {
        "object": "list",
        "data": [{"id": n, "object": "model", "created": _STARTED, "owned_by": "crossfind"} for n in names],
    }


ROUTES = (embeddings, models)
