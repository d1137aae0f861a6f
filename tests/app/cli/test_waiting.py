import json
import shutil
import signal

import pytest

from app.cli.remote import Remote
from app.runtime.limits import Limits
from tests.app.cli.commands import add, adding, count, invoke, numbered, write_notes
from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, eventually


def jobs(server):
    return server.ok("GET", "/jobs?ids=false")["jobs"]


def write_cut_picture(path):
    """Its header is sound, so it is stored, and fails when it is read."""
    path.write_bytes((SAMPLES / "cat.jpg").read_bytes()[:3000])


@pytest.fixture
def requests(monkeypatch):
    """The paths that a command in this process asks for."""
    paths, call = [], Remote.call

    def recorded(remote, method, path, *arguments, **options):
        paths.append(path)
        return call(remote, method, path, *arguments, **options)

    monkeypatch.setattr(Remote, "call", recorded)
    return paths


def test_all_is_uploaded_before_any_is_embedded_and_goes_on_after_ctrl_c(server, tmp_path):
    home = write_notes(tmp_path / "home", *numbered(400))
    server.embedder.gate.clear()
    with adding(server, home) as process:
        eventually(lambda: count(server) == 400)
        assert server.search("c", "399", mode="keyword")[0]["id"] == f"{home}/399.txt"
        process.send_signal(signal.SIGINT)
        assert "The server goes on" in process.communicate()[1]
    assert process.returncode == 130
    uploaded = {job["id"] for job in jobs(server)}
    assert add(server, home, "--no-wait") == {"unchanged": 400, "pending": 400}
    server.embedder.gate.set()
    assert add(server, home) == {"unchanged": 400}
    assert {item["status"] for item in server.items("c").values()} == {"ready"}
    assert {job["id"] for job in jobs(server)} == uploaded


def test_one_job_is_polled_at_a_time_and_forgotten_jobs_still_give_their_failures(
    server, tmp_path, monkeypatch, requests
):
    monkeypatch.setattr("app.cli.uploader._BATCH_FILES", 1)
    home = write_notes(tmp_path / "home", *numbered(3), "was good.jpg")
    add(server, home / "was good.jpg")
    write_cut_picture(home / "cut.jpg")
    write_cut_picture(home / "was good.jpg")
    server.embedder.gate.clear()
    polls = []

    def between_polls(seconds):
        polls.append(requests.copy())
        requests.clear()
        if len(polls) == 2:
            server.embedder.gate.set()
            eventually(lambda: all(job["status"] == "done" for job in jobs(server)))
            monkeypatch.setattr("index.queue.jobs._FINISHED_KEPT", 0)
            server.ok("POST", "/collections/d/add?wait=false", {"items": [{"text": "other"}]})

    monkeypatch.setattr("app.cli.job_watch.sleep", between_polls)
    report = add(server, home)
    assert [path.rpartition("/")[2][-10:] for path in polls[1]] == ["?ids=false", "c"]
    assert "c" not in {job["collection"] for job in jobs(server)}
    assert [failure["path"] for failure in report.pop("failed")] == [
        f"{home}/cut.jpg",
        f"{home}/was good.jpg",
    ]
    assert report == {"added": 3}


def test_a_failed_file_is_tried_and_listed_by_every_run(server, tmp_path):
    home = write_notes(tmp_path / "home", "a.txt")
    write_cut_picture(home / "cut.jpg")
    first = add(server, home)
    error = server.items("c", status="failed")[f"{home}/cut.jpg"]["error"]
    failed = [{"path": f"{home}/cut.jpg", "message": error.removeprefix("cut.jpg: ")}]
    assert first == {"added": 1, "failed": failed}
    assert add(server, home) == {"unchanged": 1, "failed": failed}
    assert len(jobs(server)) == 2
    shutil.copy(SAMPLES / "cat.jpg", home / "cut.jpg")
    assert add(server, home) == {"added": 1, "unchanged": 1}


def test_a_folder_of_only_refused_files_is_listed(server, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "empty.txt").touch()
    failed = [{"path": f"{tmp_path}/home/empty.txt", "message": "The file is empty."}]
    assert add(server, tmp_path / "home", "--sync") == {"failed": failed}


@pytest.mark.parametrize("page_size", [1, 1000])
def test_rows_that_a_table_lost_go_even_if_the_run_is_interrupted(
    start_server, tmp_path, monkeypatch, page_size
):
    server, table = start_server(limits=Limits(results=page_size)), tmp_path / "t.csv"
    own_ids = "--id-field", "sku"
    table.write_text("sku,text\nA,bolt\nB,nut\nC,washer\n")
    add(server, table, *own_ids)
    table.write_text("sku,text\nA,screw\n")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("app.cli.job_watch.wait", interrupt)
        assert "The server goes on" in invoke(server, "add", "c", table, *own_ids).stderr
    assert count(server) == 1
    assert add(server, table, *own_ids) == {"unchanged": 1}
    assert (count(server), server.items("c", limit=1)["A"]["text"]) == (1, "screw")
    assert len(jobs(server)) == 2


def test_a_long_table_is_compared_without_listing_its_rows(start_server, tmp_path, requests):
    server, home = start_server(limits=Limits(results=5)), write_notes(tmp_path / "home", "a.txt", "z.txt")
    (home / "t.csv").write_text("text\n" + "\n".join(numbered(200)))
    server.embedder.gate.clear()
    assert add(server, home, "--no-wait") == {"added": 3, "pending": 3}
    server.embedder.gate.set()
    add(server, home)
    requests.clear()
    assert add(server, home) == {"unchanged": 3}
    assert len(requests) < 10
    server.ok("POST", "/collections/c/delete", {"ids": [f"{home}/t.csv#100"]})
    assert add(server, home) == {"updated": 1, "unchanged": 2}
    assert count(server) == 202


def test_an_original_that_was_not_kept_is_uploaded_once_originals_are(server):
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    picture = SAMPLES / "cat.jpg"
    assert [add(server, picture), add(server, picture)] == [{"added": 1}, {"unchanged": 1}]
    server.ok("PUT", "/collections/c", {"keep_originals": True})
    assert [add(server, picture), add(server, picture)] == [{"updated": 1}, {"unchanged": 1}]
    assert server.get(server.items("c")[str(picture)]["media_url"]).content == picture.read_bytes()


def test_paused_work_is_explained_and_not_waited_for(start_server, monkeypatch):
    monkeypatch.setattr("app.cli.job_watch._PASSING_PAUSE_SECONDS", 0.2)
    server, picture = start_server(), SAMPLES / "cat.jpg"
    server.embedder.gate.clear()
    assert add(server, picture, "--no-wait") == {"added": 1, "pending": 1}
    assert invoke(server, "status").stdout.startswith("c: 1 item, 1 ")
    server.stop()
    server = start_server(embedder=FakeEmbedder(modalities=("text",)))
    cause = eventually(lambda: server.ok("GET", "/collections/c")["pending"]["paused"])
    assert add(server, picture) == {"unchanged": 1, "pending": 1, "paused": cause}
    assert cause in invoke(server, "add", "c", picture).exception.message
    assert f"  Paused: {cause}\n" in invoke(server, "status").stdout


def test_status_lists_some_failed_items_and_retry_queues_them(server, tmp_path):
    assert "no collections" in invoke(server, "status").stdout
    home = write_notes(tmp_path / "home", "a.txt")
    for number in range(22):
        write_cut_picture(home / f"{number}.jpg")
    add(server, home)
    server.add("d", {"text": "fine"})
    server.idle("c")
    errors = {item_id: item["error"] for item_id, item in server.items("c", status="failed").items()}
    listed = list(errors.items())[:20]
    lines = invoke(server, "status").stdout.splitlines()
    assert lines[:2] == [
        "c: 23 items, nothing pending.",
        "  22 items failed. To try again, run `crossfind retry c`.",
    ]
    # Each error begins with the file's name, which status does not print a second time.
    assert lines[2:22] == [f"    {home}/{error}" for _, error in listed]
    assert lines[22] == "    And 2 more, which `crossfind status --all` lists."
    assert lines[23:] == ["d: 1 item, nothing pending."]
    collection = json.loads(invoke(server, "status", "--json").stdout)["collections"][0]
    assert (collection["failed"], collection["pending"]["eta_s"]) == (22, 0)
    assert collection["failures"] == [{"id": item_id, "error": error} for item_id, error in listed]
    assert invoke(server, "retry", "c").stdout.startswith("Queued 22 items again.")
    assert json.loads(invoke(server, "retry", "d", "--json").stdout) == {"retried": 0}
