"""Keeps the tokenizer's tables between starts."""

from pathlib import Path

import msgspec

from app.models.embedder.gemma.vocabulary import Vocabulary, vocabulary_of
from index.storage import durable

TABLES_SUFFIX = ".tables1"  # The number changes with the layout of `Vocabulary`.


def compact_tokenizer(cache: Path, original: Path) -> Path:
    """Returns the path of the tokenizer's cached tables, or `original` if they cannot be made or stored.

    Faults in `original` are reported when it is opened.
    """
    try:
        copy = cache / "tokenizers" / f"{durable.sha256_of(original)[:16]}{TABLES_SUFFIX}"
        if not _is_whole(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not (vocabulary := vocabulary_of(original.read_bytes())):
                return original
            with durable.replacing(copy) as unfinished:
                unfinished.write_bytes(msgspec.msgpack.encode(vocabulary))
    except OSError:
        return original
    return copy


def read_tables(file: Path) -> Vocabulary:
    return msgspec.msgpack.decode(file.read_bytes(), type=Vocabulary)


def _is_whole(file: Path) -> bool:
    try:
        read_tables(file)
    except (OSError, ValueError, msgspec.DecodeError):
        return False
    return True
