"""The OpenAI embeddings API. Vectors are sent as OpenAI's floats and base64, or as vLLM's bytes and narrower types."""

import base64
import json
import secrets
import time
from functools import cache
from typing import Any

import msgspec
from litestar import Response, get, post
from litestar.params import JSONBody
from numpy.typing import NDArray

from app.api import inputs, schemas
from app.api.access import NO_COLLECTIONS
from app.api.compat import eg2
from app.api.dependencies import Injected
from app.api.request import ApiRequest
from app.api.schemas import EmbeddingsReply, EmbeddingsRequest
from app.models.embedder.gemma import spec
from app.models.embedder.inputs import Truncation
from app.models.embedder.interface import ModelInfo
from app.models.embedder.options import Vocabulary
from app.models.inference import token_ids
from app.models.inference.content import Content
from app.models.inference.pipeline import Recipe, embed
from app.service import Service
from app.settings import ServerSettings
from index.errors import InvalidInput, located
from index.vectors import Floats, unit

_BEYOND_NUMPY = {"bfloat16": "bfloat16", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}
_BYTE_ORDERS = {"native": "=", "big": ">", "little": "<"}

_STARTED = int(time.time())
_INLINE_VECTORS = 16


def _packed(vectors: Floats, dtype: str, endianness: str) -> NDArray[Any]:
    """Casts the vectors to `dtype` in the given byte order. Like vLLM, it does not scale the values."""
    if dtype in _BEYOND_NUMPY:
        import ml_dtypes  # Imported here because the import takes a second.

        cast = vectors.astype(getattr(ml_dtypes, _BEYOND_NUMPY[dtype]))
    else:
        cast = vectors.astype(dtype)
    return cast.view(f"u{cast.itemsize}").astype(f"{_BYTE_ORDERS[endianness]}u{cast.itemsize}")


def _encoded_reply(
    request: EmbeddingsRequest, model: str, vectors: Floats, tokens: int
) -> Response[schemas.EmbeddingsReply | bytes]:
    form, dtype, endianness = (
        request.encoding_format or "float",
        request.embed_dtype or "float32",
        request.endianness or "native",
    )
    reply_id, created, usage = (
        f"embd-{secrets.token_hex(16)}",
        int(time.time()),
        schemas.Usage(tokens, tokens),
    )
    rows = vectors if form == "float" else _packed(vectors, dtype, endianness)
    if form in ("float", "base64"):
        data = [
            schemas.Embedding(
                "embedding",
                index,
                row.tolist() if form == "float" else base64.b64encode(row.tobytes()).decode(),
            )
            for index, row in enumerate(rows)
        ]
        embeddings = schemas.EmbeddingsReply("list", model, data, usage, reply_id, created)
        return Response(msgspec.json.encode(embeddings), media_type="application/json")
    size, layout = rows[0].nbytes, {"embed_dtype": dtype, "endianness": endianness}
    ranges = [
        {"index": index, **layout, "start": index * size, "end": (index + 1) * size, "shape": [rows.shape[1]]}
        for index in range(len(rows))
    ]
    metadata = {
        "id": reply_id,
        "created": created,
        "model": model,
        "data": ranges,
        "usage": msgspec.to_builtins(usage),
    }
    # json.dumps escapes non-ASCII characters. The header needs that, because the client chooses the model's name.
    headers = {"metadata": json.dumps(metadata, separators=(",", ":"))} if form == "bytes" else {}
    return Response(rows.tobytes(), media_type="application/octet-stream", headers=headers)


def _recipe(data: EmbeddingsRequest, info: ModelInfo, max_tokens: int, *, has_text: bool) -> Recipe:
    suffix = next((task for task in ("query", "document") if (data.model or "").endswith(f":{task}")), None)
    task = data.input_type or data.prompt_name or suffix
    try:
        with located("input_type" if data.input_type else "prompt_name"):
            prompt = info.prompt(task)
    except InvalidInput:
        if has_text:
            raise
        task, prompt = None, ""  # The inputs have no text, so the unknown task does not matter.
    info.check_dimensions(data.dimensions)
    info.check_image_budget(data.image_tokens)
    truncation = None
    if (kept := data.truncate_prompt_tokens) is not None:
        if kept != -1 and not 2 <= kept <= max_tokens:
            raise InvalidInput(
                f"truncate_prompt_tokens is -1, or 2 to {max_tokens}, not {kept}.", "truncate_prompt_tokens"
            )
        truncation = Truncation(max_tokens if kept == -1 else kept, data.truncation_side or "right")
    is_query = task is not None and prompt == info.prompt("query")
    return Recipe(prompt, data.image_tokens, truncation, is_query, task)


def _expects_openai(request: ApiRequest, data: EmbeddingsRequest) -> bool:
    """Whether the request names one of OpenAI's models, or comes from LangChain under any model's name.

    LangChain does not identify itself. It is recognised by calling OpenAI's SDK with no timeout, so the timeout header is absent.
    """
    headers = request.headers
    is_langchain = (
        "OpenAI/Python" in headers.get("user-agent", "") and "x-stainless-read-timeout" not in headers
    )
    return is_langchain or (data.model or "").removeprefix("openai/").startswith("text-embedding-")


def _reply(
    data: EmbeddingsRequest, info: ModelInfo, vectors: Floats, tokens: int
) -> Response[EmbeddingsReply | bytes]:
    rows = vectors if data.dimensions in (None, info.width) else unit(vectors, data.dimensions)
    return _encoded_reply(data, data.model or info.name, rows, tokens)


@post(["/v1/embeddings", "/embeddings"], status_code=200, opt=NO_COLLECTIONS)
async def embeddings(
    request: ApiRequest,
    data: JSONBody[EmbeddingsRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
) -> Response[EmbeddingsReply | bytes]:
    """Embed text, images, audio, video or a mix of them. Each input gives one vector."""
    limits = settings.limits
    listed = inputs.listed_inputs(data.input, data.messages)
    if len(listed) > limits.inputs:
        raise InvalidInput(f"There are {len(listed)} inputs, {limits.over('inputs')}.", "input")
    scheduler = await service.model.ready()
    embedder, info = scheduler.embedder, scheduler.embedder.info

    @cache
    def vocabulary() -> Vocabulary:
        if named := data.token_vocabulary or settings.token_vocabulary:
            return named
        every = list(filter(inputs.is_ids, listed.values()))
        return token_ids.vocabulary_of(embedder, every, is_openai_client=_expects_openai(request, data))

    def read_ids(ids: list[int]) -> str:
        return token_ids.text_of(embedder, vocabulary(), ids)

    def read_inputs() -> dict[str, Content]:
        if any(map(inputs.is_ids, listed.values())):
            vocabulary()  # Called before the loop, so that its error is not attributed to one input.
        contents = {}
        for param, value in listed.items():
            with located(param):
                contents[param] = inputs.input_content(value, settings.local_files, read_ids)
        return contents

    plain = all(isinstance(value, str) for value in listed.values())
    contents = read_inputs() if plain else await service.pools.transfers.run(read_inputs)
    has_text = any(isinstance(segment, str) for content in contents.values() for segment in content)
    recipe = _recipe(data, info, min(info.max_tokens, limits.tokens), has_text=has_text)
    result = (
        data,
        info,
        *await request.unless_hung_up(embed(scheduler, service.pools, limits, contents, recipe)),
    )
    return (
        _reply(*result)
        if len(contents) <= _INLINE_VECTORS
        else await service.pools.transfers.run(_reply, *result)
    )


@get(["/v1/models", "/models"], opt=NO_COLLECTIONS)
async def models(service: Injected[Service], settings: Injected[ServerSettings]) -> dict[str, Any]:
    """List the names that `model` accepts: the model's own, those with a task suffix such as `:query`, and the name that the card's bundle uses."""
    scheduler = service.model.scheduler
    name = scheduler.embedder.info.name if scheduler else settings.model.model
    names = (name, f"{name}:query", f"{name}:document", *([eg2.MODEL] if name == spec.MODEL else []))
    return {
        "object": "list",
        "data": [{"id": n, "object": "model", "created": _STARTED, "owned_by": "crossfind"} for n in names],
    }


ROUTES = (embeddings, models)
