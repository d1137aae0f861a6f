import json
import os
import shutil

import pytest

from app.runtime.limits import Limits
from tests import files
from tests.servers import SAMPLES, free_port, run


@pytest.fixture
def library(tmp_path):
    folder = tmp_path / "library"
    (folder / "photos").mkdir(parents=True)
    shutil.copy(SAMPLES / "cat.jpg", folder / "photos" / 'My "cat" 100%22.JPG')
    (folder / "photos" / ".DS_Store").write_bytes(b"\0")
    (folder / "photos" / "up").symlink_to(folder)
    (folder / "manual.pdf").write_bytes(files.text_pdf("Unpacking", "Replacing the gasket"))
    (folder / os.fsdecode(b"caf\xe9.txt")).write_text("Tides \x1b]0; rise.")
    (folder / "stock.csv").write_text("sku,text\nA,bolt\nB,nut\n")
    return folder


def add(server, *arguments):
    done = run("add", "c", *arguments, "--url", server.url, "--json")
    report = json.loads(done.stdout)
    assert bool(done.returncode) == bool(report["failed"]), done.stderr
    return {name: value for name, value in report.items() if value}


def test_add_walks_folders_and_uploads_only_what_changed(server, library):
    assert add(server, library) == {"added": 4, "hidden": 1}
    names = ['photos/My "cat" 100%22.JPG', "manual.pdf", "caf\\xe9.txt", "stock.csv#1", "stock.csv#2"]
    assert set(server.items("c")) == {f"{library}/{name}" for name in names}
    jobs = server.ok("GET", "/jobs")
    assert add(server, library) == {"unchanged": 4, "hidden": 1}
    assert server.ok("GET", "/jobs") == jobs

    (library / "stock.csv").write_text("sku,text\nA,bolt\n")
    assert add(server, library) == {"updated": 1, "unchanged": 3, "hidden": 1}
    assert f"{library}/stock.csv#2" not in server.items("c")
    assert add(server, library / "stock.csv", "--id-field", "sku") == {"updated": 1}
    assert list(server.items("c", filter={"_file.type": "text/csv"})) == ["A"]


def test_sync_removes_only_what_has_gone_from_those_folders(server, library):
    neighbour = library.with_name("library2")
    neighbour.mkdir()
    (neighbour / "note.txt").write_text("kept")
    add(server, library, neighbour)
    server.add("c", {"id": "typed", "text": "kept"})
    for path in (library / "manual.pdf", library / "stock.csv", neighbour / "note.txt"):
        path.unlink()
    assert "removed" not in add(server, library)
    assert add(server, library, "--sync")["removed"] == 2
    assert len(server.items("c")) == 4


def test_add_carries_on_past_bad_files_and_lists_them(start_server, library):
    server = start_server(limits=Limits(file_bytes=500_000))
    (library / "empty.txt").touch()
    (library / "huge.txt").write_text("x" * 600_000)
    (library / "link.txt").symlink_to("nowhere")
    (library / "twin.csv").write_text("sku,text\nA,washer\n")
    report = add(server, library, "--id-field", "sku")
    causes = {failure["path"].rpartition("/")[2]: failure["message"] for failure in report["failed"]}
    expected = {
        "empty.txt": "empty",
        "huge.txt": "--max-file-bytes",
        "link.txt": "link",
        "twin.csv": "belongs to another table",
    }
    assert set(causes) == set(expected)
    assert all(word in causes[name] for name, word in expected.items())
    assert (report["added"], server.items("c")["A"]["text"]) == (4, "bolt")


def test_search_prints_where_each_hit_leads(server, library):
    add(server, library)
    found = run("search", "c", "the", "gasket", "--limit", 1, "--url", server.url).stdout
    assert f"{library}/manual.pdf  (text, page 2)\n    Replacing the gasket\n" in found
    assert "Tides \ufffd]0; rise." in run("search", "c", "tides", "--url", server.url).stdout
    by_picture = json.loads(run("search", "c", SAMPLES / "cat.jpg", "--json", "--url", server.url).stdout)
    assert by_picture["results"][0]["modality"] == "image"
    assert by_picture["results"][0]["similarity"] > 0.999


def test_an_export_can_be_added_again(server, library, tmp_path):
    add(server, library)
    assert run("export", "c", "-o", tmp_path / "c.ndjson", "--url", server.url).returncode == 0
    assert run("export", "c", "--url", server.url).stdout == (tmp_path / "c.ndjson").read_text()
    server.ok("DELETE", "/collections/c")
    assert add(server, tmp_path / "c.ndjson") == {"added": 5}
    assert run("collections", "--url", server.url).stdout.split()[:3] == ["c", "5", "items"]


def test_a_failure_is_one_line_with_the_remedy(start_server):
    server = start_server(api_key="secret")
    for url, remedy in ((server.url, "--api-key"), (f"http://127.0.0.1:{free_port()}", "crossfind serve")):
        done = run("collections", "--url", url)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert remedy in done.stderr
    assert (
        run("collections", env={"CROSSFIND_URL": server.url, "CROSSFIND_API_KEY": "secret"}).returncode == 0
    )


def test_an_export_names_the_items_whose_media_are_missing(server, library, tmp_path):
    add(server, library)
    manual = f"{library}/manual.pdf"
    next(server.data.rglob(server.items("c")[manual]["media"][0]["sha256"])).unlink()
    piped = run("export", "c", "--url", server.url)
    written = run("export", "c", "-o", tmp_path / "c.ndjson", "--json", "--url", server.url)
    for done in (piped, written):
        assert (done.returncode, done.stderr.splitlines()[0]) == (0, f"Missing media file: {manual}")
    assert json.loads(written.stdout)["missing"] == [manual]
    assert piped.stdout.count("\n") == 6
    assert piped.stdout == (tmp_path / "c.ndjson").read_text()
    add(server, manual, "--force")
    assert run("export", "c", "--url", server.url).stderr == ""
