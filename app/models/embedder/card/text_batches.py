"""Shares a batch of texts out among passes of the card's text graphs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

# The seconds for one pass, by the graph's length, as published for the AX650. Padding takes as long as real tokens.
PASS_SECONDS = {128: 0.0154, 512: 0.0784, 1024: 0.2467}


class Pass(NamedTuple):
    length: int  # The length of the graph that runs this pass, in tokens.
    texts: list[int]  # Indexes into the batch.


@cache
def pass_seconds(length: int) -> float:
    return float(np.interp(length, list(PASS_SECONDS), list(PASS_SECONDS.values())))


def plan_passes(tokens: Sequence[int], slots: Mapping[int, int]) -> Iterator[Pass]:
    """Yields passes that cover all texts. `slots` is the most texts that a pass takes, by its graph's length.

    The longest remaining text starts a pass, in the graph that then costs the least time for each real token.
    """
    left = sorted(range(len(tokens)), key=lambda text: -tokens[text])

    def filled(length: int) -> Pass:
        texts: list[int] = []
        room = length
        for text in left:
            if tokens[text] <= room and len(texts) < slots[length]:
                texts.append(text)
                room -= tokens[text]
        return Pass(length, texts)

    def seconds_a_token(candidate: Pass) -> float:
        return pass_seconds(candidate.length) / sum(tokens[text] for text in candidate.texts)

    while left:
        fitting = (length for length in sorted(slots) if length >= tokens[left[0]])
        best = min(map(filled, fitting), key=seconds_a_token)
        yield best
        taken = set(best.texts)
        left = [text for text in left if text not in taken]
