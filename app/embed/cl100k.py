"""Turns OpenAI's cl100k_base token ids, which LangChain sends by default, back into text."""

import base64
import gzip
from collections.abc import Sequence
from functools import cache

from index.errors import InvalidInput
from index.resources import bundled

_CONTROL_TOKENS = {
    100257: b"<|endoftext|>",
    100258: b"<|fim_prefix|>",
    100259: b"<|fim_middle|>",
    100260: b"<|fim_suffix|>",
    100276: b"<|endofprompt|>",
}


@cache
def _vocabulary() -> dict[int, bytes]:
    packed = (bundled("app", "assets") / "vocab" / "cl100k_base.tiktoken.gz").read_bytes()
    rows = (line.split() for line in gzip.decompress(packed).splitlines())
    return {int(rank): base64.b64decode(token) for token, rank in rows} | _CONTROL_TOKENS


def decode(ids: Sequence[int]) -> str:
    vocabulary = _vocabulary()
    try:
        # LangChain splits long texts by ids, which can cut a character in half.
        return b"".join(vocabulary[token] for token in ids).decode(errors="replace")
    except KeyError as error:
        raise InvalidInput(
            f"{error.args[0]} is not a cl100k_base token id. Send text instead; "
            "in LangChain, set check_embedding_ctx_length=False. "
            'For the model\'s own ids, set token_vocabulary to "model".'
        ) from None
