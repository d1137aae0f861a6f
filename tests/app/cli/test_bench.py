"""`crossfind bench`, with the fake models: its rates mean nothing here, but its counting does."""

import json
import os
import zipfile

import pytest
from click.testing import CliRunner

from app.benchmark import estimate as module
from app.benchmark.estimate import estimate
from app.benchmark.rates import Rates
from app.cli.main import crossfind
from app.models import recogniser
from app.models.embedder import loader
from index.errors import SetupError
from tests import files
from tests.fakes import FakeEmbedder, FakeRecogniser
from tests.servers import eventually

# Each unit takes one second, so that a stage's seconds count its work.
UNIT_RATES = Rates(**dict.fromkeys(vars(Rates()), 1.0))


def bench(*arguments):
    return CliRunner().invoke(crossfind, ["bench", *map(str, arguments)])


def estimated(folder, scratch, rates=UNIT_RATES):
    return estimate([str(path) for path in sorted(folder.iterdir())], FakeEmbedder(), rates, scratch)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "files").mkdir()
    return folder


@pytest.fixture
def fakes(monkeypatch):
    monkeypatch.setattr("app.benchmark.rates._SECONDS_EACH", 0)
    monkeypatch.setattr(loader, "load_embedder", lambda options: FakeEmbedder())
    monkeypatch.setattr(recogniser, "open_recogniser", lambda *_: fake)
    return (fake := FakeRecogniser())


def test_the_rates_and_the_estimate_are_printed_and_nothing_is_stored(fakes, folder):
    (folder / "note.txt").write_text("The boiler was serviced in May.")
    (folder / "photo.jpg").write_bytes(files.saved(files.photo(), "JPEG"))
    (folder / ".hidden.txt").write_text("Never indexed")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    output = bench(folder).output
    for line in ("Embed a query", "Read a scanned page", "Transcribe speech", "To index 2 files", "Disk for"):
        assert line in output
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_model_that_is_left_out_is_not_run_and_not_counted(fakes, folder):
    report = json.loads(bench(folder, "--without", "ocr", "--without", "speech", "--json").stdout)
    assert not fakes.calls
    assert [name for name, seconds in report["seconds"].items() if seconds is None] == [
        "ocr_photo",
        "ocr_page",
        "speech_second",
    ]
    assert set(report["estimate"]["seconds"]) == {"reading", "text", "pictures", "sound"}


def test_a_model_that_cannot_be_had_does_not_cost_the_other_rates(fakes):
    fakes.failure = SetupError("It cannot be downloaded.")
    result = bench()
    assert "Embed sound" in result.output and "cannot be downloaded" in result.exception.message


def test_a_sample_gives_the_work_of_many_files_of_uneven_sizes(folder, tmp_path):
    sizes = [20] * 300 + [20_000] * 2
    for number, words in enumerate(sizes):
        (folder / f"{number}.txt").write_text(" ".join(f"w{n % 97}" for n in range(words)))
    found = estimated(folder, tmp_path)
    embedder = FakeEmbedder()
    true = sum(len(embedder.preparer.token_starts(path.read_text())) for path in folder.iterdir())
    assert found.files == len(sizes) and found.sampled <= 40
    assert 0.7 < found.seconds["text"] / true < 1.5


def test_pictures_recordings_and_members_are_counted_and_a_broken_file_costs_its_name(folder, tmp_path):
    photo = files.saved(files.photo(), "JPEG")
    (folder / "a.jpg").write_bytes(photo)
    (folder / os.fsdecode(b"caf\xe9.jpg")).write_bytes(photo)
    (folder / "broken.jpg").write_bytes(photo[:20])
    (folder / "memo.wav").write_bytes(files.recording(files.tones(440, seconds=60)))
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.writestr("b.jpg", photo)
    found = estimated(folder, tmp_path)
    assert found.seconds["pictures"] == pytest.approx(3)
    assert found.seconds["speech"] == pytest.approx(60)
    assert 60 < found.seconds["sound"] < 80  # The embedded windows overlap.


def test_a_long_table_or_archive_is_judged_by_its_start(folder, tmp_path, monkeypatch):
    rows = "".join(f"{n},Crate {n} holds apples from the orchard\n" for n in range(100, 300))
    (folder / "crates.csv").write_text(f"number,text\n{rows}")
    with zipfile.ZipFile(folder / "notes.zip", "w") as archive:
        for number in range(10, 60):
            archive.writestr(f"{number}.txt", f"Note {number} is about the orchard. " * 20)
    whole = estimated(folder, tmp_path)
    monkeypatch.setattr(module, "_SECONDS_FOR_ONE_FILE", 0)
    assert estimated(folder, tmp_path).seconds["text"] == pytest.approx(whole.seconds["text"], rel=0.02)


@pytest.mark.slow
def test_the_disk_is_near_what_the_server_then_uses(start_server, folder, tmp_path):
    for number in range(40):
        words = (f"word{(number * 31 + n * n) % 5000}" for n in range(6000))
        (folder / f"{number}.txt").write_text(" ".join(words))
    found = estimated(folder, tmp_path)

    def used(server):
        with server.store.database.read() as db:
            return db.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]

    before = used(start_server(data=tmp_path / "empty"))
    server = start_server(watch=(("c", folder),))
    eventually(lambda: server.get("/collections/c").json().get("count") == 40)
    server.idle("c")
    assert 0.6 < found.disk_bytes / (used(server) - before) < 1.6
