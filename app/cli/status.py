"""`crossfind status` and `crossfind retry`."""

from typing import Any

import click

from app.cli.remote import Remote, counted, print_json, printable, remote_flags, route

_FAILURES_SHOWN = 20


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(max(1, round(seconds)), "second")


def work_left(pending: dict[str, Any]) -> str:
    """Describes a collection's `pending`."""
    nouns = {"read": "item", "embed": "part", "annotate": "part"}
    work = [f"{counted(pending[verb], noun)} to {verb}" for verb, noun in nouns.items() if pending[verb]]
    if pending["paused"]:
        work.append("paused")
    elif work:
        seconds = pending["eta_s"]
        work.append("time left not known yet" if seconds is None else f"about {_duration(seconds)} left")
    return ", ".join(work) or "nothing pending"


def _failures(remote: Remote, name: str) -> list[dict[str, str]]:
    page = remote.find("POST", route(name, "get"), {"status": "failed", "include_text": False})
    items = page["items"][:_FAILURES_SHOWN] if page else []
    return [{"id": item["id"], "error": item["error"]} for item in items]


def _show(collection: dict[str, Any]) -> None:
    name, pending, failed = collection["name"], collection["pending"], collection["failed"]
    click.echo(f"{name}: {counted(collection['count'], 'item')}, {work_left(pending)}.")
    if pending["paused"]:
        click.echo(f"  Paused: {printable(pending['paused'])}")
    if failed:
        click.echo(f"  {counted(failed, 'item')} failed. To try again, run `crossfind retry {name}`.")
    for failure in collection["failures"]:
        click.echo(f"    {printable(failure['id'])}: {printable(failure['error'])}")
    if (more := failed - len(collection["failures"])) > 0:
        click.echo(f'    And {more:,} more. POST {route(name, "get")} with {{"status": "failed"}} lists all.')


@click.command()
@remote_flags
def status(url: str, api_key: str | None, as_json: bool) -> None:
    """Show each collection's pending work, and its failed items."""
    remote = Remote(url, api_key)
    collections = [
        {field: collection[field] for field in ("name", "count", "pending", "failed")}
        | {"failures": _failures(remote, collection["name"]) if collection["failed"] else []}
        for collection in remote.call("GET", "/collections")["collections"]
    ]
    if as_json:
        print_json({"collections": collections})
        return
    for collection in collections:
        _show(collection)
    if not collections:
        click.echo("There are no collections. `crossfind add NAME PATH` makes one.")


@click.command()
@click.argument("name")
@remote_flags
def retry(name: str, url: str, api_key: str | None, as_json: bool) -> None:
    """Queue a collection's failed items again."""
    reply = Remote(url, api_key).call("POST", route(name, "retry"))
    if as_json:
        print_json(reply)
    elif reply["retried"]:
        click.echo(f"Queued {counted(reply['retried'], 'item')} again. `crossfind status` follows the work.")
    else:
        click.echo(f"No item of {name} has failed.")
