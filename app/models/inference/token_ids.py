"""Decodes token ids that a client sends in place of text.

A request need not say which vocabulary its ids are from. But a tokenizer gives just one sequence for each text. Ids that are
decoded and encoded again in the wrong vocabulary seldom come back the same, unless they are very few.
"""

import heapq
from collections.abc import Sequence

from app.models.embedder import cl100k
from app.models.embedder.gemma import spec
from app.models.embedder.interface import Embedder, IdReader
from app.models.embedder.options import Vocabulary
from index.errors import InvalidInput

_INPUTS_JUDGED = 8
_MOST_IDS_JUDGED = 1 << 14  # Twice what the model takes, so a longer input is refused or cut anyway.
_TOO_MANY_FOR_CHANCE = 48


def text_of(embedder: Embedder, vocabulary: Vocabulary, ids: list[int]) -> str:
    if vocabulary == "cl100k_base":
        return cl100k.decode(ids)
    if not isinstance(embedder.preparer, IdReader):
        raise InvalidInput(f"The token ids of {embedder.info.name} cannot be read here. Send text.")
    return embedder.preparer.text_from_ids(ids)


def vocabulary_of(embedder: Embedder, inputs: Sequence[list[int]], *, is_openai_client: bool) -> Vocabulary:
    """Works out the vocabulary of a request that names none. Raises if it would have to guess.

    `is_openai_client` says that the request shows signs of having been tokenised for OpenAI's own models.
    """
    judged = heapq.nlargest(_INPUTS_JUDGED, (ids for ids in inputs if len(ids) <= _MOST_IDS_JUDGED), key=len)
    fits_cl100k = all(map(cl100k.gives, judged))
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
