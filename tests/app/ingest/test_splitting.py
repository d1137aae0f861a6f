import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.ingest.splitter import passages
from tests.fakes import FakeEmbedder

token_starts = FakeEmbedder().token_starts
PIECES = [
    "word ",
    "End. ",
    "\n",
    "\n\n",
    "\n# Head\n",
    "語",
    "。",
    "x" * 70,
    "😀",
    "   ",
    "\n|a|\n|-|\n",
    "| b. |\n",
]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=30, max_size=300).map("".join), st.integers(16, 64))
def test_passages_fit_and_leave_nothing_out(text, budget):
    covered = set()
    for start, end, header in passages(text, budget, token_starts):
        assert start < end and 0 < len(token_starts(header + text[start:end])) <= budget
        covered.update(range(start, end))
    assert all(place in covered for place, character in enumerate(text) if not character.isspace())


def test_a_heading_starts_a_passage_and_sentences_overlap():
    text = "Short one here. " * 3 + "\n## Next\n" + "".join(f"Line {n} ends. " for n in range(40))
    first, second, third, *_ = (text[start:end] for start, end, _ in passages(text, 64, token_starts))
    assert first == ("Short one here. " * 3).strip()
    assert second.startswith("## Next") and second.endswith("ends.")
    assert third.startswith("Line") and third.partition(".")[0] in second


def test_a_hit_has_exact_offsets_and_neighbours(server):
    text = "\n\n".join(f"Section {n} 😀 covers topic{n}. " + "Filler words go on. " * 60 for n in range(12))
    server.add("c", {"id": "manual", "text": text})
    hit = server.search("c", "topic7", mode="hybrid")[0]
    assert "topic7" in hit["text"]
    assert text[hit["span"]["start"] : hit["span"]["end"]] == hit["text"]
    around = server.items("c", ids=["manual"], parts=[hit["part"] - 1, hit["part"] + 1])["manual"]["parts"]
    assert [part["part"] - hit["part"] for part in around] == [-1, 0, 1]
    assert len(server.search("c", "filler", mode="vector", per_item=2)) == 2


def prose(chance, sentences):
    words = (
        " ".join(f"w{chance.randrange(9999)}" for _ in range(chance.randint(5, 25))) for _ in range(sentences)
    )
    return ". ".join(words) + "."


@pytest.mark.parametrize("between", ["\n\n", " ", "no punctuation"])
def test_an_edit_moves_only_the_passages_near_it(between):
    chance = random.Random(1)
    paragraphs = [prose(chance, chance.randint(1, 6)) for _ in range(600)]

    def split(paragraphs):
        text = between.join(paragraphs) if between.isspace() else " ".join(paragraphs).replace(".", "")
        return [text[start:end] for start, end, _ in passages(text, 256, token_starts)]

    before = split(paragraphs)
    assert len(before) > 150
    assert sum(len(token_starts(passage)) for passage in before) > 0.6 * 256 * len(before)
    for at in range(0, 600, 50):
        inserted = [*paragraphs[:at], prose(chance, 4), *paragraphs[at:]]
        assert 1 <= len(set(split(inserted)) - set(before)) <= 6
        assert len(set(split(paragraphs[:at] + paragraphs[at + 1 :])) - set(before)) <= 6
