"""`per_file`, and the place of a table's rows in `auto`."""

import io
import zipfile
from collections import Counter

import pytest

from index.ranking.auto import Auto

ROWS = 1000


def table(count=ROWS):
    return ("text\n" + "".join(f"lentil soup {n}\n" for n in range(count))).encode()


@pytest.fixture
def crowded(server):
    server.upload("c", "t.csv", table(), id="t", text_field="text")
    server.add(
        "c",
        *({"id": f"note{n}", "text": f"a lentil soup with cumin, leek and {n} carrots"} for n in range(2)),
    )
    server.add("c", {"id": "weak", "text": "bicycle pump"})
    return server


def files(hits):
    return [hit["id"].partition("#")[0] for hit in hits]


@pytest.mark.parametrize("mode", ["auto", "vector", "keyword", "hybrid"])
def test_per_file_counts_a_tables_rows_and_a_documents_passages(crowded, mode):
    crowded.add("c", {"id": "long", "text": "Lentil soup is good. " * 2000})
    counts = Counter(files(crowded.search("c", "lentil soup", mode=mode, per_file=2)))
    assert counts == {"t": 2, "long": 2, "note0": 1, "note1": 1} | ({} if mode == "keyword" else {"weak": 1})
    crowded.refused(400, "POST", "/collections/c/search", {"query": "soup", "per_file": 0})


def test_rows_wait_for_other_files_strong_hits_without_the_table_being_ranked(crowded, monkeypatch):
    depths, rank = [], Auto.rank
    monkeypatch.setattr(
        Auto, "rank", lambda self, scopes, depth: depths.append(depth) or rank(self, scopes, depth)
    )
    hits = crowded.search("c", "lentil soup")
    assert files(hits[:3] + hits[5:]) == ["t"] * 8 and sorted(files(hits[3:5])) == ["note0", "note1"]
    assert depths == [100, 100]
    assert files(crowded.search("c", "lentil soup", per_file=10)) == ["t"] * 10


def test_waiting_rows_keep_pages_consistent_and_scores_falling(crowded):
    pages = [crowded.search("c", "lentil soup", limit=400, offset=start) for start in (0, 400, 800)]
    whole = [hit for page in pages for hit in page]
    assert len({hit["id"] for hit in whole}) == len(whole) == ROWS + 3
    assert whole[-1]["id"] == "weak"
    assert [hit["score"] for hit in whole] == sorted((hit["score"] for hit in whole), reverse=True)
    assert [
        hit for start in range(0, 8, 2) for hit in crowded.search("c", "lentil soup", limit=2, offset=start)
    ] == whole[:8]


def test_a_table_in_an_archive_waits_for_the_archives_other_members(server):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("t.csv", table(300))
        file.writestr("a.txt", "a lentil soup with cumin, leek and two large carrots from the garden")
    server.upload("c", "all.zip", archive.getvalue(), id="zip")
    assert [hit["id"] for hit in server.search("c", "lentil soup")].index("zip#a.txt") == 3
    assert len(server.search("c", "lentil soup", per_file=1)) == 1
