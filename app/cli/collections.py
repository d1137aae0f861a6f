"""`crossfind collections` and `crossfind export`."""

import sys
from pathlib import Path

import click

from app.cli.options import FILE
from app.cli.remote import Remote, print_json, printable, remote_flags, route
from index.storage import durable


@click.command()
@remote_flags
def collections(url: str, api_key: str | None, as_json: bool) -> None:
    """List the collections."""
    reply = Remote(url, api_key).call("GET", "/collections")
    if as_json:
        print_json(reply)
        return
    width = max((len(collection["name"]) for collection in reply["collections"]), default=0)
    for collection in reply["collections"]:
        parts = ", ".join(f"{count:,} {kind}" for kind, count in collection["modalities"].items())
        click.echo(
            f"{collection['name']:{width}}  {collection['count']:9,} items  "
            f"{printable(collection['model'])}  parts: {parts or 'none'}"
        )
    if not width:
        click.echo("There are no collections. `crossfind add NAME PATH` makes one.")


@click.command()
@click.argument("name")
@click.option("-o", "--output", type=FILE, help="The file to write.  [default: standard output]")
@remote_flags
def export(name: str, output: Path | None, url: str, api_key: str | None, as_json: bool) -> None:
    """Write a collection as NDJSON, with its vectors and media. `crossfind add` takes it back."""
    remote = Remote(url, api_key)
    if output is None:
        remote.download(route(name, "export"), sys.stdout.buffer)
        return
    with durable.replacing(output) as unfinished, unfinished.open("wb") as file:
        size = remote.download(route(name, "export"), file)
    if as_json:
        print_json({"file": str(output), "bytes": size})
    else:
        click.echo(f"Wrote {size:,} bytes to {output}.")
