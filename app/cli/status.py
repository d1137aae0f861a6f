"""`crossfind status` and `crossfind retry`."""

import re
import shlex
import sys
from typing import Any

import click

from app.cli.remote import (
    Refused,
    Remote,
    counted,
    print_json,
    printable,
    remote_flags,
    route,
    shown_duration,
)

_FAILURES_SHOWN = 20


def work_left(pending: dict[str, Any]) -> str:
    """Describes a collection's `pending`."""
    nouns = {"read": "item", "embed": "part", "annotate": "part"}
    work = [f"{counted(pending[verb], noun)} to {verb}" for verb, noun in nouns.items() if pending[verb]]
    if pending["paused"]:
        work.append("paused")
    elif work:
        seconds = pending["eta_s"]
        work.append("time left not known yet" if seconds is None else f"about {shown_duration(seconds)} left")
    return ", ".join(work) or "nothing pending"


def _health(remote: Remote) -> dict[str, Any]:
    try:
        health: dict[str, Any] = remote.call("GET", "/health")
    except Refused as refusal:
        if refusal.status != 503:
            raise
        return {"problems": [{"kind": "model_unavailable", "message": refusal.message}], "indexing": None}
    return health


def _failures(remote: Remote, name: str, most: int | None) -> list[dict[str, str]]:
    failures: list[dict[str, str]] = []
    request = {"status": "failed", "include_text": False}
    while page := remote.find("POST", route(name, "get"), request):
        failures += [{"id": item["id"], "error": item["error"]} for item in page["items"]]
        if not page["next_cursor"] or (most and len(failures) >= most):
            break
        request["cursor"] = page["next_cursor"]
    return failures[:most]


def _withheld(remote: Remote, name: str, most: int | None) -> dict[str, Any]:
    """Returns the number of secrets that are stored by name only, and lists up to `most` of them."""
    secrets: list[dict[str, str]] = []
    request = {"filter": {"_file.withheld": {"$exists": True}}, "include_text": False}
    while page := remote.find("POST", route(name, "get"), request):
        secrets += [
            {"id": item["id"], "reason": str(item["metadata"]["_file"].get("skipped"))}
            for item in page["items"]
        ]
        if not page["next_cursor"] or (most and len(secrets) >= most):
            break
        request["cursor"] = page["next_cursor"]
    return {"withheld": page["total"] if page else 0, "secrets": secrets[:most]}


def _failure_line(path: str, error: str) -> str:
    """An error often begins with the file's name, which is left out here because the path ends with it."""
    for colon in re.finditer(": ", error):
        name = error[: colon.start()]
        if f"/{path}".endswith((f"/{name}", f"#{name}")):
            error = error[colon.end() :]
            break
    return f"    {printable(path)}: {printable(error)}"


def _show_folder(name: str, folder: dict[str, Any], failed_ids: set[str]) -> None:
    counts = [counted(folder["files"], "file")]
    words = {"unopened": "still to open", "skipped": "skipped", "failed": "failed"}
    counts += [f"{folder[field]:,} {word}" for field, word in words.items() if folder[field]]
    click.echo(f"  {printable(folder['path'])} is {folder['status']}: {', '.join(counts)}.")
    if folder["cause"]:
        click.echo(f"    {printable(folder['cause'])}")
    for problem in folder["problems"]:
        if problem["message"] != folder["cause"] and problem["path"] not in failed_ids:
            click.echo(_failure_line(problem["path"], problem["message"]))
    if folder["held"]:
        command = printable(shlex.join(["crossfind", "scan", name, folder["path"], "--confirm-removals"]))
        click.echo(
            f"    Still searchable: {counted(folder['held'], 'missing file')}. To remove them: {command}"
        )


def _show(collection: dict[str, Any], chosen_pause: str | None) -> None:
    name, pending, failed = collection["name"], collection["pending"], collection["failed"]
    click.echo(f"{name}: {counted(collection['count'], 'item')}, {work_left(pending)}.")
    if pending["paused"] not in (None, chosen_pause):
        click.echo(f"  Paused: {printable(pending['paused'])}")
    for folder in collection["folders"]:
        _show_folder(name, folder, {failure["id"] for failure in collection["failures"]})
    if collection["withheld"]:
        click.echo(f"  {counted(collection['withheld'], 'file')} withheld as secret.")
    for secret in collection["secrets"]:
        click.echo(f"    {printable(secret['id'])}: {printable(secret['reason'])}")
    if (more := collection["withheld"] - len(collection["secrets"])) > 0:
        click.echo(f"    And {more:,} more, which `crossfind status --all` lists.")
    if failed:
        click.echo(f"  {counted(failed, 'item')} failed. To try again, run `crossfind retry {name}`.")
    for failure in collection["failures"]:
        click.echo(_failure_line(failure["id"], failure["error"]))
    if (more := failed - len(collection["failures"])) > 0:
        click.echo(f"    And {more:,} more, which `crossfind status --all` lists.")


@click.command()
@click.option(
    "--all", "every", is_flag=True, help=f"List all failed items, and not just the first {_FAILURES_SHOWN}."
)
@click.option(
    "--check",
    is_flag=True,
    help="Print only the server's problems, such as a full disk, and exit with 1 if it has any. Failed files do not count.",
)
@remote_flags
def status(every: bool, check: bool, url: str, api_key: str | None, as_json: bool) -> None:
    """Show the progress of indexing, and any problems.

    For each collection, this shows the work that is left, the watched folders, and the items that failed.
    """
    remote, most = Remote(url, api_key), None if every else _FAILURES_SHOWN
    health = _health(remote)
    problems, indexing = health["problems"], health["indexing"]
    if check:
        if as_json:
            print_json({"problems": problems})
        else:
            click.echo("\n".join(printable(each["message"]) for each in problems) or "There are no problems.")
        sys.exit(1 if problems else 0)
    collections = [
        {field: collection[field] for field in ("name", "count", "pending", "failed")}
        | {"failures": _failures(remote, collection["name"], most) if collection["failed"] else []}
        | _withheld(remote, collection["name"], most)
        | (remote.find("GET", route(collection["name"], "folders")) or {"folders": []})
        for collection in remote.call("GET", "/collections")["collections"]
    ]
    if as_json:
        print_json({"collections": collections, "problems": problems, "indexing": indexing})
        return
    chosen_pause = indexing["paused"]["message"] if indexing and indexing["paused"] else None
    if chosen_pause:
        click.echo(printable(chosen_pause))
    for collection in collections:
        _show(collection, chosen_pause)
    if not collections:
        click.echo("There are no collections. `crossfind add NAME PATH` makes one.")
    for problem in problems:
        if "collection" not in problem:  # A collection's problems were printed with the collection.
            click.echo(f"Problem: {printable(problem['message'])}")


@click.command()
@click.argument("name")
@remote_flags
def retry(name: str, url: str, api_key: str | None, as_json: bool) -> None:
    """Try again to index the items that failed.

    NAME is the collection.
    """
    reply = Remote(url, api_key).call("POST", route(name, "retry"))
    if as_json:
        print_json(reply)
    elif reply["retried"]:
        click.echo(f"Queued {counted(reply['retried'], 'item')} again. `crossfind status` follows the work.")
    else:
        click.echo(f"No item of {name} has failed.")
