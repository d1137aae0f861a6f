"""`crossfind duplicates`."""

import json
from typing import Any

import click

from app.cli.options import option
from app.cli.remote import Remote, counted, print_json, printable, remote_flags, route, shown_size


@click.command()
@click.argument("name")
@option(
    "--filter",
    type=json.loads,
    metavar="JSON",
    help='Compare only the files whose metadata match this filter, such as {"_file.kind": "photo"}.',
)
@option("--limit", type=click.IntRange(1), default=20, help="List at most this many groups of duplicates.")
@remote_flags
def duplicates(name: str, filter: Any, limit: int, url: str, api_key: str | None, as_json: bool) -> None:
    """List identical and nearly identical files.

    NAME is the collection. The groups that waste the most space come first. Nothing is deleted.
    """
    reply = Remote(url, api_key).call("POST", route(name, "duplicates"), {"filter": filter, "limit": limit})
    if as_json:
        print_json(reply)
        return
    for group in reply["groups"]:
        files, likeness = group["files"], "identical" if group["identical"] else "nearly identical"
        click.echo(
            f"{len(files):,} {likeness} files. Keeping only the first would save {shown_size(group['saving'])}."
        )
        for file in files:
            named = f" ({file['name']})" if file["name"] and not file["id"].endswith(file["name"]) else ""
            click.echo(f"  {shown_size(file['size']):>9}  {printable(file['id'] + named)}")
        click.echo()
    if not reply["total"]:
        click.echo("No duplicates were found.")
        return
    more = f" The first {len(reply['groups']):,} are listed; --limit lists more." * (reply["total"] > limit)
    click.echo(
        f"{counted(reply['total'], 'group')} could save {shown_size(reply['saving'])}. Nothing was deleted.{more}"
    )
