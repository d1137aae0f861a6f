"""`crossfind add` against a test's server, and folders to give it."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

from click.testing import CliRunner

from app.cli.main import crossfind as command_line
from index.errors import CrossfindError
from tests.servers import ROOT, crossfind


def invoke(server, *arguments, env=None):
    """In this process, which saves a start-up for each of many runs."""
    done = CliRunner().invoke(command_line, [*map(str, arguments), "--url", server.url], env=env)
    if done.exception and not isinstance(done.exception, CrossfindError | SystemExit):
        raise done.exception
    return done


def add(server, *arguments, env=None):
    """The fields of the report that are set."""
    done = invoke(server, "add", "c", *arguments, "--json", env=env)
    report = {name: value for name, value in json.loads(done.stdout).items() if value}
    assert done.exit_code == bool(report.keys() & {"failed", "not_removed", "paused"})
    return report


@contextmanager
def adding(server, *arguments):
    """A process, to be watched or signalled."""
    command = crossfind("add", "c", *arguments, "--json", "--url", server.url)
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def write_notes(folder, *names):
    """Each has words of its own."""
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"A note on {folder.name} {name}")
    return folder


def numbered(count, prefix=""):
    return [f"{prefix}{number}.txt" for number in range(count)]


def move(old, new):
    new.parent.mkdir(parents=True, exist_ok=True)
    old.rename(new)


def tag(server, item_id, value):
    server.ok("PATCH", f"/collections/c/items/{quote(str(item_id), safe='')}", {"metadata": {"tag": value}})


def tags(server, folder):
    """Every item's, by its id within the folder."""
    items = server.items("c")
    return {
        item_id.removeprefix(f"{folder}/"): item["metadata"].get("tag") for item_id, item in items.items()
    }


def count(server):
    return server.get("/collections/c").json().get("count", 0)
