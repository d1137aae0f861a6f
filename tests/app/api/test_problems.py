"""What needs the owner: `problems` in /health, the gauges, and `crossfind status --check`."""

import json

from prometheus_client.parser import text_string_to_metric_families

from index.errors import SetupError
from tests.files import photo, saved
from tests.hurried_crossfind import hurry_watchers
from tests.servers import Client, encoded, eventually, run


def problems(client):
    return client.ok("GET", "/health")["problems"]


def gauge(server, name, **labels):
    families = text_string_to_metric_families(server.get("/metrics").text)
    (value,) = (
        s.value
        for each in families
        for s in each.samples
        if (s.name, s.labels) == (f"crossfind_{name}", labels)
    )
    return value


def check(server, *flags):
    return run("status", "--check", "--url", server.url, "--api-key", "main", *flags)


def test_a_folder_that_has_gone_is_a_problem_until_it_is_back(start_server, tmp_path, monkeypatch):
    hurry_watchers(monkeypatch.setattr)
    (folder := tmp_path / "diaries").mkdir()
    (folder / "a.txt").write_text("tea")
    (folder / "b.jpg").write_bytes(saved(photo(), "JPEG")[:100])
    server = start_server(api_key="main", watch=(("private", folder),))
    eventually(lambda: gauge(server, "failed_files") == 1)
    server.idle("private")
    assert (problems(server), gauge(server, "absent_folders"), check(server).returncode) == ([], 0, 0)

    folder.rename(tmp_path / "elsewhere")
    (problem,) = eventually(lambda: problems(server))
    assert (problem["kind"], problem["collection"], problem["path"]) == (
        "folder_unavailable",
        "private",
        str(folder),
    )
    assert (gauge(server, "absent_folders"), gauge(server, "problems", kind="folder_unavailable")) == (1, 1)
    assert ((done := check(server)).returncode, done.stdout) == (1, problem["message"] + "\n")
    assert json.loads(check(server, "--json").stdout) == {"problems": [problem]}
    # /health needs no key, so it names nothing to those who may not know of it.
    for key in (None, "wrong"):
        assert problems(Client(server.url, key)) == [
            {"kind": "folder_unavailable", "message": "A watched folder is unavailable."}
        ]
    for name, seen in (("private", [problem]), ("other", [])):
        assert (
            problems(
                Client(server.url, server.ok("POST", "/keys", {"name": "a", "collections": [name]})["key"])
            )
            == seen
        )

    (tmp_path / "elsewhere").rename(folder)
    eventually(lambda: not problems(server))


def test_files_that_wait_for_the_owner_s_confirmation_are_a_problem(start_server, tmp_path, monkeypatch):
    hurry_watchers(monkeypatch.setattr)
    (folder := tmp_path / "notes").mkdir()
    for number in range(6):
        (folder / f"{number}.txt").write_text(f"note {number}")
    server = start_server(watch=(("c", folder),))
    eventually(lambda: gauge(server, "items") == 6)
    server.idle("c")
    for number in range(5):
        (folder / f"{number}.txt").unlink()
    eventually(
        lambda: [(each["kind"], each["message"][:1]) for each in problems(server)] == [("files_missing", "5")]
    )


def test_paused_work_is_a_problem_and_shows_in_the_backlog(start_server):
    server = start_server()
    server.recogniser.failure = SetupError("The model cannot be downloaded.")
    server.embedder.gate.clear()
    server.queue("c", {"text": "a"}, {"image": encoded(saved(photo(), "PNG"))})
    eventually(lambda: gauge(server, "backlog", stage="embed") == 2)
    server.embedder.gate.set()
    (problem,) = eventually(lambda: problems(server))
    assert (problem["kind"], problem["collection"]) == ("queue_paused", "c")
    assert "cannot be downloaded" in problem["message"]
    assert gauge(server, "backlog", stage="annotate") == 1
    server.ok("PUT", "/collections/c", {"ocr": False})
    assert problems(server) == []


def test_a_failed_backup_is_a_problem(start_server, tmp_path):
    (tmp_path / "file").touch()
    server = start_server(api_key="main", backup_dir=tmp_path / "file" / "backups")
    (problem,) = eventually(lambda: problems(server))
    assert (problem["kind"], str(tmp_path / "file") in problem["message"]) == ("backup_failed", True)
    assert problems(Client(server.url)) == [
        {"kind": "backup_failed", "message": "The nightly backup failed."}
    ]
    assert f"Problem: {problem['message']}" in run("status", "--url", server.url, "--api-key", "main").stdout
    assert check(server).returncode == 1
