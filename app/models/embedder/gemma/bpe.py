"""Byte-pair encoding from flat tables, with the ids and offsets that the tokenizers library gives."""

import re
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from heapq import heappop, heappush
from itertools import groupby
from typing import Any

from app.models.embedder.gemma.vocabulary import SPACE, Vocabulary

_Tokens = tuple[tuple[int, ...], tuple[int, ...]]  # Their ids, and the characters at which they start.

_REMEMBERED_WORDS, _LONGEST_REMEMBERED = 16_384, 24
_STEPS_A_TURN = 128
_GONE = -1


def _share_the_interpreter(step: int) -> None:
    """Releases the GIL every few steps.

    Otherwise, during a long text, a query's thread would wait 5 ms each time it needs it.
    """
    if step % _STEPS_A_TURN == _STEPS_A_TURN - 1:
        time.sleep(0)


class Bpe:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.controls = list(vocabulary.controls.values())
        self._vocabulary = vocabulary
        self._spelling_bounds = memoryview(vocabulary.spelling_bounds).cast("I")
        self._merge_bounds = memoryview(vocabulary.merge_bounds).cast("I")
        self._rights = memoryview(vocabulary.rights).cast("I")
        self._ranks = memoryview(vocabulary.ranks).cast("I")
        self._results = memoryview(vocabulary.results).cast("I")
        self._bytes = {token: byte for byte, token in enumerate(vocabulary.byte_ids)}
        # The text is split before each space that no token joins to the previous character, so each word can be merged
        # separately.
        joined_space = f"(?<=[{re.escape(vocabulary.before_space)}]){SPACE}"
        self._word = re.compile(f".[^{SPACE}]*(?:{joined_space}[^{SPACE}]*)*", re.DOTALL)
        self._remembered = lru_cache(_REMEMBERED_WORDS)(self._merged)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bpe, (self._vocabulary,)

    def ids(self, text: str) -> list[int]:
        return [token for _, (ids, _) in self._words(text) for token in ids]

    def starts(self, text: str) -> list[int]:
        return [first + start for first, (_, starts) in self._words(text) for start in starts]

    def text(self, ids: list[int]) -> str:
        """Decodes ids to text.

        Control tokens are left out, and bytes that are not UTF-8 each become a replacement character.
        """
        spellings, bounds, runs = self._vocabulary.spellings, self._spelling_bounds, []
        known = (each for each in ids if each < len(bounds) - 1 and each not in self._vocabulary.controls)
        for is_bytes, run in groupby(known, self._bytes.__contains__):
            if is_bytes:
                content = bytes(self._bytes[token] for token in run)
                try:
                    runs.append(content.decode())
                except UnicodeDecodeError:
                    runs.append("\N{REPLACEMENT CHARACTER}" * len(content))
            else:
                content = b"".join(spellings[bounds[token] : bounds[token + 1]] for token in run)
                runs.append(content.decode().replace(SPACE, " "))
        return "".join(runs)

    def _words(self, text: str) -> Iterator[tuple[int, _Tokens]]:
        first = 0
        for step, word in enumerate(self._word.findall(text.replace(" ", SPACE))):
            _share_the_interpreter(step)
            yield first, self._remembered(word) if len(word) <= _LONGEST_REMEMBERED else self._merged(word)
            first += len(word)

    def _merged(self, word: str) -> _Tokens:
        """Tokenises a word by merging the neighbouring pair of lowest rank, leftmost first, until no pair can merge."""
        ids, starts = self._symbols(word)
        count = len(ids)
        before, after = list(range(-1, count)), list(range(1, count + 1))
        bounds, rights, ranks, results = self._merge_bounds, self._rights, self._ranks, self._results
        offers: list[tuple[int, int, int, int, int]] = []

        def offer(left: int, right: int) -> None:
            end = bounds[ids[left] + 1]
            row = bisect_left(rights, ids[right], bounds[ids[left]], end)
            if row < end and rights[row] == ids[right]:
                heappush(offers, (ranks[row], left, ids[left], ids[right], results[row]))

        for left in range(count - 1):
            _share_the_interpreter(left)
            offer(left, left + 1)
        step = 0
        while offers:
            _share_the_interpreter(step := step + 1)
            _, left, left_id, right_id, result = heappop(offers)
            if ids[left] != left_id or ids[right := after[left]] != right_id:
                continue  # One token of this pair has already been merged with another.
            ids[left], ids[right] = result, _GONE
            after[left] = after[right]
            before[after[left]] = left
            if before[left] >= 0:
                offer(before[left], left)
            if after[left] < count:
                offer(left, after[left])
        kept = [index for index in range(count) if ids[index] != _GONE]
        return tuple([ids[index] for index in kept]), tuple([starts[index] for index in kept])

    def _symbols(self, word: str) -> tuple[list[int], list[int]]:
        """Returns the ids and offsets before merging: a token for each character, or for each byte of a character with no
        token.
        """
        characters, ids, starts = self._vocabulary.characters, [], []
        for start, character in enumerate(word):
            if (token := characters.get(character)) is not None:
                ids.append(token)
                starts.append(start)
            else:
                for byte in character.encode():
                    ids.append(self._vocabulary.byte_ids[byte])
                    starts.append(start)
        return ids, starts
