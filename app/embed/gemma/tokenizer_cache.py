"""Keeps the tokenizer in a form that loads in two thirds of the time, and half the memory."""

from pathlib import Path

import msgspec

from index.storage import durable

_Fields = dict[str, msgspec.Raw]


def compact_tokenizer(cache: Path, original: Path) -> Path:
    """The same tokenizer, or `original` where no copy can be made. Whoever reads that reports its faults."""
    try:
        copy = cache / "tokenizers" / f"{durable.sha256_of(original)[:16]}.json"
        if not copy.is_file():
            content = _compacted(original.read_bytes())
            copy.parent.mkdir(parents=True, exist_ok=True)
            with durable.replacing(copy) as unfinished:
                unfinished.write_bytes(content)
    except (OSError, ValueError, KeyError, msgspec.DecodeError):
        return original
    return copy


def _compacted(content: bytes) -> bytes:
    """Spells each of the half a million merges as "a b", which the library also reads, not as ["a", "b"]."""
    whole = msgspec.json.decode(content, type=_Fields)
    model = msgspec.json.decode(whole["model"], type=_Fields)
    merges = [" ".join(pair) for pair in msgspec.json.decode(model["merges"], type=list[tuple[str, str]])]
    if any(merge.count(" ") != 1 or merge.startswith("#version") for merge in merges):
        raise ValueError("A merge cannot be spelled so")
    return msgspec.json.format(
        msgspec.json.encode({**whole, "model": {**model, "merges": merges}}), indent=-1
    )
