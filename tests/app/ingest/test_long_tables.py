"""A long table in a document is split between its rows, and each passage has its header."""

import random

import pytest

from app.media import pipe_tables
from tests.app.media.stored import first_hit, stored

HEADER = "| Part | Supplier | Remarks |\n| --- | --- | --- |\n"


def rows(count, most_sentences, seed=1):
    rng = random.Random(seed)
    return [
        f"| P{n} | J. Smith & Co. | {'Oil it. Then wait! ' * rng.randint(0, most_sentences)}|"
        for n in range(count)
    ]


def document(lines):
    return (
        "# Stock\n\nCounted in May.\n\n" + HEADER + "\n".join(lines) + "\n\n" + "Order more in June. " * 150
    )


@pytest.mark.parametrize("most_sentences", [1, 20])
def test_each_passage_has_the_header_and_whole_rows(server, most_sentences):
    lines = rows(300, most_sentences)
    (item,) = stored(server, "stock.md", document(lines).encode())
    found = []
    for part in item["parts"]:
        own = item["text"][part["span"]["start"] : part["span"]["end"]]
        assert part["text"] in (own, HEADER + own)
        if some := [line for line in part["text"].split("\n") if "|" in line]:
            assert "\n".join(some[:2]) + "\n" == HEADER
            found += some[2:]
    assert found == lines
    assert len(item["parts"]) > 3
    assert first_hit(server, "P250")["text"].startswith(HEADER)


def test_an_aligned_table_repeats_its_header_without_the_padding(server):
    padded = "Part      | Bin     \n:---------|--------:\n" + "".join(
        f"P{n:<8} | {n:>7}\n" for n in range(900)
    )
    (item,) = stored(server, "bins.md", padded.encode())
    assert all(part["text"].startswith("Part | Bin \n:---|---:\nP") for part in item["parts"][1:])
    assert len(item["parts"]) > 2


def test_a_new_title_keeps_the_headers_and_the_spans(server):
    (before,) = stored(server, "stock.md", document(rows(300, 1)).encode(), id="stock")
    server.ok("PATCH", "/collections/c/items/stock", {"title": "Spare parts"})
    after = server.items("c", ids=["stock"])["stock"]
    assert [(p["text"], p["span"]) for p in after["parts"]] == [
        (p["text"], p["span"]) for p in before["parts"]
    ]


def test_a_changed_row_changes_only_the_passages_near_it(server):
    lines = rows(1500, 2)
    (before,) = stored(server, "stock.md", document(lines).encode())
    lines.insert(700, "| New | Nobody | " + "Ask first. " * 9 + "|")
    (after,) = stored(server, "stock.md", document(lines).encode())
    changed = {part["text"] for part in after["parts"]} - {part["text"] for part in before["parts"]}
    assert 1 <= len(changed) <= len(before["parts"]) / 5


def test_empty_cells_and_bars_keep_their_places():
    text = pipe_tables.written(["Paid out", "Paid in"], [["", "12.00"], ["", ""], ["a|b\nc", ""]])
    assert text == "| Paid out | Paid in |\n| --- | --- |\n| | 12.00 |\n| a\\|b c | |"
    assert list(pipe_tables.find(f"Before\n{text}\n\nAfter")) == [(7, 44, 8 + len(text))]
    assert not list(pipe_tables.find("A heading | of sorts\n---\nand | more"))
