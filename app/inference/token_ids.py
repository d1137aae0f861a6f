"""Token ids that a client sends in place of text."""

from app.embed.embedder import Embedder, IdReader
from index.errors import InvalidInput


def model_text(embedder: Embedder, ids: list[int]) -> str:
    """The text that has these ids in the model's own vocabulary."""
    if not isinstance(embedder.preparer, IdReader):
        raise InvalidInput(f"The token ids of {embedder.info.name} cannot be read here. Send text.")
    return embedder.preparer.text_from_ids(ids)
