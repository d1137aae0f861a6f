"""Decodes token ids that a client sends in place of text.

A request need not say which vocabulary its ids are from. But a tokenizer gives just one sequence for each text. Ids that are
decoded and encoded again in the wrong vocabulary seldom come back the same, unless they are very few.
"""

import base64
import gzip
import heapq
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from app.models.embedder.gemma import spec
from app.models.embedder.interface import Embedder, IdReader
from app.models.embedder.options import Vocabulary
from index.errors import InvalidInput
from index.resources import bundled

if TYPE_CHECKING:
    from tiktoken import Encoding

_INPUTS_JUDGED = 8
_MOST_IDS_JUDGED = 1 << 14  # Twice what the model takes, so a longer input is refused or cut anyway.
_TOO_MANY_FOR_CHANCE = 48

# OpenAI's cl100k_base vocabulary, whose ids LangChain sends by default.
_CL100K_CONTROL_TOKENS = {
    "<|endoftext|>": 100257,
    "<|fim_prefix|>": 100258,
    "<|fim_middle|>": 100259,
    "<|fim_suffix|>": 100260,
    "<|endofprompt|>": 100276,
}
# The pattern that splits words, which is part of the vocabulary's definition. tiktoken has it only inside a function that
# downloads the vocabulary.
_CL100K_WORDS = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_CL100K_ORDINARY_TOKENS = 100_256


def text_of(embedder: Embedder, vocabulary: Vocabulary, ids: list[int]) -> str:
    if vocabulary == "cl100k_base":
        return _cl100k_text(ids)
    if not isinstance(embedder.preparer, IdReader):
        raise InvalidInput(f"The token ids of {embedder.info.name} cannot be read here. Send text.")
    return embedder.preparer.text_from_ids(ids)


def vocabulary_of(embedder: Embedder, inputs: Sequence[list[int]], *, is_openai_client: bool) -> Vocabulary:
    """Works out the vocabulary of a request that names none. Raises if it would have to guess.

    `is_openai_client` says that the request shows signs of having been tokenised for OpenAI's own models.
    """
    judged = heapq.nlargest(_INPUTS_JUDGED, (ids for ids in inputs if len(ids) <= _MOST_IDS_JUDGED), key=len)
    fits_cl100k = all(map(_cl100k_gives, judged))
    if isinstance(embedder.preparer, IdReader):
        fits_model = all(_model_gives(embedder.preparer, ids) for ids in judged)
        is_framed = all((ids[0], ids[-1]) == (spec.BOS, spec.EOS) for ids in inputs)
        if fits_model and (is_framed or not fits_cl100k):
            return "model"
        may_be_models = fits_model or any(
            ids[0] == spec.BOS and len(ids) < _TOO_MANY_FOR_CHANCE for ids in inputs
        )
    else:
        may_be_models = sum(map(len, judged)) < _TOO_MANY_FOR_CHANCE
    if is_openai_client or (fits_cl100k and not may_be_models):
        return "cl100k_base"
    raise InvalidInput(
        'It is not clear whose token ids these are. Set token_vocabulary to "model" for the model\'s own ids, or to '
        "\"cl100k_base\" for OpenAI's. The server's --token-vocabulary sets that for every request. "
        "Or send text; in LangChain, set check_embedding_ctx_length=False.",
        "token_vocabulary",
    )


def _model_gives(reader: IdReader, ids: list[int]) -> bool:
    try:
        reader.text_from_ids(ids)
    except InvalidInput:
        return False
    return True


@cache
def _cl100k() -> "Encoding":
    from tiktoken import Encoding

    packed = (bundled("app", "assets") / "vocab" / "cl100k_base.tiktoken.gz").read_bytes()
    rows = (line.split() for line in gzip.decompress(packed).splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    return Encoding(
        "cl100k_base", pat_str=_CL100K_WORDS, mergeable_ranks=ranks, special_tokens=_CL100K_CONTROL_TOKENS
    )


def _cl100k_text(ids: list[int]) -> str:
    for token in ids:
        if not 0 <= token < _CL100K_ORDINARY_TOKENS and token not in _CL100K_CONTROL_TOKENS.values():
            raise InvalidInput(
                f"{token} is not a cl100k_base token id. Send text instead; "
                "in LangChain, set check_embedding_ctx_length=False. "
                'For the model\'s own ids, set token_vocabulary to "model".'
            )
    # LangChain splits long texts by ids, which can cut a character in half.
    return _cl100k().decode(ids, errors="replace")


def _cl100k_gives(ids: list[int]) -> bool:
    """Whether the tokenizer gives exactly these ids for some text."""
    try:
        return _cl100k().encode(_cl100k_text(ids), allowed_special="all") == ids
    except (InvalidInput, ValueError):  # tiktoken's pattern gives up on a very long run of spaces.
        return False
