"""The trials of the commands, each in a process of its own, and of the work on a whole collection."""

import subprocess
import time

from bench.interfaces.library import HOME, KEY, NAME, wait_until_idle
from bench.interfaces.session import Session
from bench.interfaces.variations import ARCHIVE
from tests.servers import crossfind


def _run(s: Session, name: str, *arguments: object, is_local: bool = False) -> str:
    server = () if is_local else ("--url", s.client.url, "--api-key", KEY)
    command = crossfind(*name.split(), *arguments, *server, fake=False)
    with s.timing(f"crossfind {name}", f"command {name.split()[0]}"):
        ended = subprocess.run(
            command, cwd=s.libraries.checkout, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    if ended.returncode:
        raise SystemExit(f"crossfind {name} failed: {ended.stdout}{ended.stderr}")
    return ended.stdout


def commands(s: Session) -> None:
    _run(s, "search", NAME, s.topic())
    _run(s, "ask", s.topic())
    for name in ("collections", "status", "keys list", "mcp"):
        _run(s, name)
    for name in ("pause", "resume") if "indexing" in s.client.ok("GET", "/health") else ():
        _run(s, name)
    _run(s, "add", NAME, s.new_folder())
    _run(s, "watch", NAME, folder := s.new_folder())
    _run(s, "scan", NAME, folder)
    wait_until_idle(s.client)
    _run(s, "move", NAME, folder, moved := folder.rename(f"{folder} moved"))
    _run(s, "unwatch", NAME, moved)
    for name in ("retry", "forget"):
        _run(s, name, NAME)


def whole_collection(s: Session) -> None:
    """These must read or write every file. A command stands for its route too, and the collection is deleted at the end."""
    s.home("Compare, when every file has gone", "compare", {"folders": [ARCHIVE]})
    _run(s, "duplicates", NAME)
    _run(s, "export", NAME, "--output", export := s.scratch / "export.ndjson")
    export.unlink()
    _run(s, "backup", backup := s.scratch / "backup.tar")
    s.used |= {f"POST {HOME}/duplicates", f"GET {HOME}/export", "GET /backup"}
    _run(s, "restore", backup, "--data", restored := s.scratch / "restored", is_local=True)
    backup.unlink()
    _run(s, "check", "--data", restored, is_local=True)
    job = s.home("Start a reindex", "reindex")["job"]
    time.sleep(1)
    s.call("Cancel a reindex", f"DELETE /jobs/{job}?ids=false")
    s.call("Delete the collection", f"DELETE {HOME}")
