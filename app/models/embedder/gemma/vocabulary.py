"""A tokenizer.json as flat tables, which load in milliseconds where the file takes seconds."""

from typing import Any, Literal

import msgspec
import numpy as np

SPACE = "▁"

# The steps before and after the merges that `Bpe` implements. The split has no effect, as the spaces have been replaced.
_STEPS = {
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": SPACE},
    "pre_tokenizer": {
        "type": "Split",
        "pattern": {"String": " "},
        "behavior": "MergedWithPrevious",
        "invert": False,
    },
    "decoder": {
        "type": "Sequence",
        "decoders": [
            {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
        ],
    },
}


class Vocabulary(msgspec.Struct):
    """The arrays are of uint32. Merges are sorted by their left token, and then by their right."""

    characters: dict[str, int]
    byte_ids: list[int]
    controls: dict[int, str]
    before_space: str  # The characters that a space follows inside some token.
    spellings: bytes  # All tokens' UTF-8, concatenated.
    spelling_bounds: bytes
    merge_bounds: bytes  # Where the merges of each left token begin.
    rights: bytes
    ranks: bytes
    results: bytes


class _Model(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["BPE"]
    vocab: dict[str, int]
    merges: list[tuple[str, str]]
    byte_fallback: bool
    ignore_merges: bool = False
    dropout: None = None
    continuing_subword_prefix: None = None
    end_of_word_suffix: None = None
    # These two are ignored: no character is unknown when every byte has a token.
    unk_token: str | None = None
    fuse_unk: bool = False


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool


class _File(msgspec.Struct):
    model: _Model
    added_tokens: list[_Added]
    normalizer: Any
    pre_tokenizer: Any
    decoder: Any


def vocabulary_of(content: bytes) -> Vocabulary | None:
    """Returns the tables for a tokenizer.json, or None if the file is damaged or needs features that `Bpe` lacks."""
    try:
        file = msgspec.json.decode(content, type=_File)
        return _tables(file) if _is_plain(file) else None
    except (ValueError, KeyError, msgspec.DecodeError):
        return None


def _is_plain(file: _File) -> bool:
    ids = file.model.vocab
    return (
        all(getattr(file, name) == step for name, step in _STEPS.items())
        and file.model.byte_fallback
        and not file.model.ignore_merges
        and sorted(ids.values()) == list(range(len(ids)))
        and all(token.special and ids[token.content] == token.id for token in file.added_tokens)
    )


def _tables(file: _File) -> Vocabulary | None:
    ids, merges = file.model.vocab, file.model.merges
    byte_ids = [ids[f"<0x{byte:02X}>"] for byte in range(256)]
    lefts, rights, results = np.fromiter(
        ((ids[left], ids[right], ids[left + right]) for left, right in merges), (np.uint32, 3), len(merges)
    ).T
    pairs, ranks = np.unique(lefts.astype(np.int64) * len(ids) + rights, return_index=True)
    if len(pairs) < len(merges) or np.isin([lefts, rights], byte_ids).any():
        return None
    spellings = [token.encode() for token in sorted(ids, key=ids.__getitem__)]
    before_space = {part[-1:] for token in ids for part in token.split(SPACE)[:-1]}
    return Vocabulary(
        characters={token: number for token, number in ids.items() if len(token) == 1},
        byte_ids=byte_ids,
        controls={token.id: token.content for token in file.added_tokens},
        before_space="".join(sorted({SPACE, *before_space})),
        spellings=b"".join(spellings),
        spelling_bounds=_packed(np.cumsum([0, *map(len, spellings)])),
        merge_bounds=_packed(np.searchsorted(lefts[ranks], np.arange(len(ids) + 1))),
        rights=_packed(rights[ranks]),
        ranks=_packed(ranks),
        results=_packed(results[ranks]),
    )


def _packed(numbers: Any) -> bytes:
    return np.asarray(numbers, np.uint32).tobytes()
