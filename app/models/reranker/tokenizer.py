"""The cross-encoder's tokenizer, in little memory."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tokenizers import Tokenizer, models


class _Model(msgspec.Struct):
    vocab: msgspec.Raw
    type: str = ""
    unk_id: int | None = None
    byte_fallback: bool = False


class RerankTokenizer:
    """Gives the ids that the model's `tokenizer.json` gives. Special tokens in users' text are read as plain text.

    The library needs 280 MB for a multilingual Unigram vocabulary. So for each text, the library is given only the pieces
    that occur in that text, which are the only ones that it could choose.
    """

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        fields = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
        model = msgspec.json.decode(fields["model"], type=_Model)
        added: list[dict[str, Any]] = msgspec.json.decode(fields["added_tokens"])
        self._ids: dict[str, int] = {}
        is_plain = model.unk_id is not None and not model.byte_fallback and all(t["special"] for t in added)
        if model.type == "Unigram" and is_plain:
            pieces = msgspec.json.decode(model.vocab, type=list[tuple[str, float]])
            special = {token["content"] for token in added}
            self._ids = {piece: number for number, (piece, _) in enumerate(pieces) if piece not in special}
            self._scores = np.array([score for _, score in pieces])
            self._longest, self._unknown = max(map(len, self._ids)), model.unk_id or 0
            empty: dict[str, object] = {"type": "Unigram", "unk_id": None, "vocab": []}
            content = msgspec.json.encode(fields | {"model": empty, "added_tokens": []})
        self._tokenizer = Tokenizer.from_buffer(content)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True

    def empty_pair(self) -> list[int]:
        """Returns the special tokens that stand before, between and after two texts."""
        return list(self._tokenizer.encode("", "").ids)

    def ids(self, text: str) -> list[int]:
        if not self._ids:
            return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
        normalizer, splitter = self._tokenizer.normalizer, self._tokenizer.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        words = [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]
        found = {
            piece: self._ids[piece]
            for word in set(words)
            for start in range(len(word))
            for end in range(start + 1, min(len(word), start + self._longest) + 1)
            if (piece := word[start:end]) in self._ids
        }
        # The first piece, which no word contains, stands for unknown characters. Their penalty depends on the lowest score.
        pieces = [
            (" unknown ", self._scores.min()),
            *((piece, self._scores[n]) for piece, n in found.items()),
        ]
        model, ids = models.Unigram(pieces, 0, False), [self._unknown, *found.values()]
        return [ids[token.id] for word in words for token in model.tokenize(word)]
