"""OpenAI's cl100k_base token ids, which LangChain sends by default."""

import base64
import gzip
from functools import cache
from typing import TYPE_CHECKING

from index.errors import InvalidInput
from index.resources import bundled

if TYPE_CHECKING:
    from tiktoken import Encoding

_CONTROL_TOKENS = {
    "<|endoftext|>": 100257,
    "<|fim_prefix|>": 100258,
    "<|fim_middle|>": 100259,
    "<|fim_suffix|>": 100260,
    "<|endofprompt|>": 100276,
}
# The pattern that splits words, which is part of the vocabulary's definition. tiktoken has it only inside a function that
# downloads the vocabulary.
_WORDS = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_ORDINARY_TOKENS = 100_256


@cache
def _encoding() -> "Encoding":
    from tiktoken import Encoding

    packed = (bundled("app", "assets") / "vocab" / "cl100k_base.tiktoken.gz").read_bytes()
    rows = (line.split() for line in gzip.decompress(packed).splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    return Encoding("cl100k_base", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens=_CONTROL_TOKENS)


def decode(ids: list[int]) -> str:
    for token in ids:
        if not 0 <= token < _ORDINARY_TOKENS and token not in _CONTROL_TOKENS.values():
            raise InvalidInput(
                f"{token} is not a cl100k_base token id. Send text instead; "
                "in LangChain, set check_embedding_ctx_length=False. "
                'For the model\'s own ids, set token_vocabulary to "model".'
            )
    # LangChain splits long texts by ids, which can cut a character in half.
    return _encoding().decode(ids, errors="replace")


def gives(ids: list[int]) -> bool:
    """Whether the tokenizer gives exactly these ids for some text."""
    try:
        return _encoding().encode(decode(ids), allowed_special="all") == ids
    except (InvalidInput, ValueError):  # tiktoken's pattern gives up on a very long run of spaces.
        return False
