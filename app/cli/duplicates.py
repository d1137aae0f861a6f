"""`crossfind duplicates`."""

import json
from typing import Any

import click

from app.cli.options import option
from app.cli.remote import Remote, counted, print_json, printable, remote_flags, route


def _shown_size(size: int | None) -> str:
    if size is None:
        return "?"
    scale, unit = next(
        (each for each in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size >= each[0]), (0, "B")
    )
    return f"{size / scale:.1f} {unit}" if scale else f"{size} B"


@click.command()
@click.argument("name")
@option("--filter", type=json.loads, metavar="JSON", help='Only these files, as in {"_file.kind": "photo"}.')
@option("--limit", type=click.IntRange(1), default=20, help="The most groups to list.")
@remote_flags
def duplicates(name: str, filter: Any, limit: int, url: str, api_key: str | None, as_json: bool) -> None:
    """List identical and nearly identical files, with the largest saving first. It deletes nothing."""
    reply = Remote(url, api_key).call("POST", route(name, "duplicates"), {"filter": filter, "limit": limit})
    if as_json:
        print_json(reply)
        return
    for group in reply["groups"]:
        files, likeness = group["files"], "identical" if group["identical"] else "nearly identical"
        click.echo(
            f"{len(files):,} {likeness} files. Keeping only the first would save {_shown_size(group['saving'])}."
        )
        for file in files:
            named = f" ({file['name']})" if file["name"] and not file["id"].endswith(file["name"]) else ""
            click.echo(f"  {_shown_size(file['size']):>9}  {printable(file['id'] + named)}")
        click.echo()
    if not reply["total"]:
        click.echo("No duplicates were found.")
        return
    more = f" The first {len(reply['groups']):,} are listed; --limit lists more." * (reply["total"] > limit)
    click.echo(
        f"{counted(reply['total'], 'group')} could save {_shown_size(reply['saving'])}. Nothing was deleted.{more}"
    )
