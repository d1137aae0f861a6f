"""The OpenAI embeddings API."""

import time
from typing import Any

from litestar import Response, get, post

from app.api import bodies, encodings, inputs, schemas
from app.api.context import Call, context
from app.api.schemas import EmbeddingsRequest
from app.embed.embedder import ModelInfo
from app.embed.inputs import Truncation
from app.inference.content import Content
from app.inference.embedding import Recipe, embed
from app.threads import TRANSFERS
from index.errors import InvalidInput, located
from index.vectors import Floats, unit

_STARTED = int(time.time())
_INLINE_VECTORS = 16


def _recipe(given: EmbeddingsRequest, info: ModelInfo, max_tokens: int) -> Recipe:
    suffix = next((task for task in ("query", "document") if (given.model or "").endswith(f":{task}")), None)
    param = "input_type" if given.input_type else "prompt_name"
    task = given.input_type or given.prompt_name or suffix
    with located(param):
        prompt = info.prompt(task)
    with located("prompt_name"):
        if given.input_type and given.prompt_name and info.prompt(given.prompt_name) != prompt:
            raise InvalidInput("input_type and prompt_name ask for different prompts. Give one.")
    info.check_dimensions(given.dimensions)
    info.check_image_budget(given.image_tokens)
    truncation = None
    if (kept := given.truncate_prompt_tokens) is not None:
        if kept != -1 and not 2 <= kept <= max_tokens:
            raise InvalidInput(
                f"truncate_prompt_tokens is -1, or 2 to {max_tokens}, not {kept}.", "truncate_prompt_tokens"
            )
        truncation = Truncation(max_tokens if kept == -1 else kept, given.truncation_side or "right")
    return Recipe(
        prompt, given.image_tokens, truncation, is_query=task is not None and prompt == info.prompt("query")
    )


def _reply(given: EmbeddingsRequest, info: ModelInfo, vectors: Floats, tokens: int) -> Response[bytes]:
    rows = vectors if given.dimensions in (None, info.width) else unit(vectors, given.dimensions)
    return encodings.reply(given, given.model or info.name, rows, tokens)


@post(
    ["/v1/embeddings", "/embeddings"],
    status_code=200,
    opt={"body": EmbeddingsRequest, "reply": schemas.EmbeddingsReply},
)
async def embeddings(request: Call) -> Response[bytes]:
    """Embed text, images, audio, video or mixes of them, one vector for each input."""
    shared = context(request)
    limits = shared.settings.limits
    given = await bodies.read(request, EmbeddingsRequest)
    listed = inputs.listed_inputs(given.input, given.messages)
    if len(listed) > limits.inputs:
        raise InvalidInput(f"There are {len(listed)} inputs, {limits.over('inputs')}.", "input")

    def read_inputs() -> dict[str, Content]:
        contents = {}
        for param, value in listed.items():
            with located(param):
                contents[param] = inputs.input_content(value, shared.settings.local_files)
        return contents

    plain = all(isinstance(value, str) for value in listed.values())
    contents = read_inputs() if plain else await TRANSFERS.run(read_inputs)
    scheduler = await shared.service.model.ready()
    info = scheduler.embedder.info
    recipe = _recipe(given, info, min(info.max_tokens, limits.tokens))
    result = given, info, *await bodies.unless_hung_up(request, embed(scheduler, limits, contents, recipe))
    return _reply(*result) if len(contents) <= _INLINE_VECTORS else await TRANSFERS.run(_reply, *result)


@get(["/v1/models", "/models"])
async def models(request: Call) -> dict[str, Any]:
    """List the model, and its names that set a task."""
    scheduler = context(request).service.model.scheduler
    name = scheduler.embedder.info.name if scheduler else context(request).settings.model.model
    names = (name, f"{name}:query", f"{name}:document")
    return {
        "object": "list",
        "data": [{"id": n, "object": "model", "created": _STARTED, "owned_by": "crossfind"} for n in names],
    }


ROUTES = (embeddings, models)
