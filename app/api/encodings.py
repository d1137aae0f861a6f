"""Vectors on the wire: OpenAI's floats and base64, and vLLM's bytes and narrower types."""

import base64
import json
import secrets
import time
from typing import Any

import msgspec
from litestar import Response
from numpy.typing import NDArray

from app.api import schemas
from app.api.schemas import EmbeddingsRequest
from index.vectors import Floats

_BEYOND_NUMPY = {"bfloat16": "bfloat16", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}
_BYTE_ORDERS = {"native": "=", "big": ">", "little": "<"}


def _packed(vectors: Floats, dtype: str, endianness: str) -> NDArray[Any]:
    """Casts the vectors to `dtype` in the given byte order. Like vLLM, it does not scale the values."""
    if dtype in _BEYOND_NUMPY:
        import ml_dtypes  # Imported here because the import takes a second.

        cast = vectors.astype(getattr(ml_dtypes, _BEYOND_NUMPY[dtype]))
    else:
        cast = vectors.astype(dtype)
    return cast.view(f"u{cast.itemsize}").astype(f"{_BYTE_ORDERS[endianness]}u{cast.itemsize}")


def reply(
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
