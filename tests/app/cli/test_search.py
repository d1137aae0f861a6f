"""`crossfind search`."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.app.api.test_auto import notes
from tests.app.api.test_duplicates import jpeg, upload
from tests.app.api.test_search_defaults import JAGUARS, add_bills
from tests.app.cli.commands import invoke
from tests.servers import run


def printed(server, *arguments):
    done = invoke(server, "search", "c", *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_weak_hits_are_folded_away_until_asked_for(server):
    server.add("c", *JAGUARS, *notes())
    folded = printed(server, "jaguar")
    assert (folded.count("(text)"), "weak match" in folded) == (2, False)
    assert folded.endswith("Weaker hits were left out. Add --min-relevance 0 to see them.\n")
    whole = printed(server, "jaguar", "--min-relevance", 0)
    assert (whole.count("(text)"), whole.count("weak match")) == (10, 8)
    assert printed(server, "QX-99999") == "No hits. Add --min-relevance 0 to see weak ones.\n"
    assert printed(server, "jaguar", "--mode", "vector").count("(text)") == 10


def test_a_hit_has_its_date_and_the_number_of_similar_files(server):
    upload(server, {f"IMG_{n}.jpg": jpeg(taken=f"15:01:0{n}", quality=90 - n) for n in range(3)})
    assert "\n    2023-07-22, and 2 similar files\n" in printed(server, "IMG_0.jpg")


def test_dates_are_spelt_out(server):
    add_bills(server)
    for words, shown in {"in March": "1 March to 31 March", "since 2023": "from 2023-01-01"}.items():
        assert f"“{words}” as date {shown}." in printed(server, "water bill", words)


def test_today_is_the_day_where_the_command_runs(server):
    add_bills(server)
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
        before = datetime.now(ZoneInfo(zone)).date()
        found = run("search", "c", "water today", "--url", server.url, env={"TZ": zone}).stdout
        assert any(f"as date {day}." in found for day in (before, datetime.now(ZoneInfo(zone)).date()))
    # This zone has no IANA name, so the server's zone is used.
    assert "as date" in run("search", "c", "water today", "--url", server.url, env={"TZ": "XYZ-3"}).stdout


def test_operators_apply_and_can_be_switched_off(server):
    server.add("c", *JAGUARS, *notes())
    found = printed(server, "jaguar -cars")
    assert found.startswith("Understood “-cars” as exclude cars. To switch that off, add --ignore exclude.\n")
    assert "for sale" not in found
    for kind in ("exclude", "all"):
        reply = json.loads(printed(server, "jaguar -cars", "--ignore", kind, "--json"))
        assert (reply["results"][0]["id"], reply["understood"]) == ("car", [])


@pytest.mark.parametrize(
    "arguments", [("search", "c", "words"), ("status",), ("collections",), ("keys",), ("duplicates", "c")]
)
def test_a_command_that_only_calls_the_server_imports_nothing_heavy(server, arguments):
    server.add("c", {"text": "Some words"})
    environment = {"PYTHONPROFILEIMPORTTIME": "1"}
    done = run(*arguments, "--url", server.url, fake=False, env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "httpx" in imported
    assert not imported & {"numpy", "asyncio", "sqlite3", "msgspec", "rich.console", "litestar"}


def test_add_imports_neither_numpy_nor_the_database(server, tmp_path):
    (note := tmp_path / "note.txt").write_text("Some words")
    done = run("add", "c", str(note), "--url", server.url, fake=False, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "httpx" in imported
    assert not imported & {"numpy", "sqlite3", "litestar"}
