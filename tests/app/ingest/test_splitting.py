from hypothesis import given, settings
from hypothesis import strategies as st

from app.ingest.splitting import passages
from tests.fakes import FakeEmbedder

token_starts = FakeEmbedder().token_starts
PIECES = ["word ", "End. ", "\n", "\n\n", "\n# Head\n", "語", "。", "x" * 70, "😀", "   "]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=30, max_size=300).map("".join), st.integers(16, 64))
def test_passages_fit_and_leave_nothing_out(text, budget):
    covered = set()
    for start, end in passages(text, budget, token_starts):
        assert 0 < len(token_starts(text[start:end])) <= budget
        covered.update(range(start, end))
    assert all(place in covered for place, character in enumerate(text) if not character.isspace())


def test_a_heading_starts_a_passage_and_sentences_overlap():
    text = "Short one here. " * 3 + "\n## Next\n" + "".join(f"Line {n} ends. " for n in range(40))
    first, second, third, *_ = (text[start:end] for start, end in passages(text, 64, token_starts))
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
    assert len(server.search("c", "filler", per_item=2)) == 2
