"""`crossfind collections` and `crossfind export`."""

import json
import sys
from pathlib import Path
from typing import BinaryIO

import click

from app.cli.options import FILE
from app.cli.remote import Remote, counted, print_json, printable, remote_flags, route
from app.cli.watch import note_files_in_place
from index.errors import SetupError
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


def _write_export(remote: Remote, name: str, file: BinaryIO) -> tuple[int, list[str]]:
    """Writes the export to `file`. Returns its size, and the ids of the items whose media files are missing."""
    size, header = 0, bytearray()
    for block in remote.blocks(route(name, "export")):
        size += file.write(block)
        if not header.endswith(b"\n"):
            header += b"".join(block.partition(b"\n")[:2])
    try:
        missing, folders = (json.loads(header).get(field) or [] for field in ("missing", "folders"))
    except (ValueError, AttributeError):
        raise SetupError("What the server sent is not an export. Check --url.") from None
    note_files_in_place("export", folders, err=True)
    for item_id in missing:
        click.echo(printable(f"Missing media file: {item_id}"), err=True)
    if missing:
        click.echo(
            f"The export lacks the media of {counted(len(missing), 'item')}, as listed. "
            "`crossfind add --force` of the same files restores them.",
            err=True,
        )
    return size, missing


@click.command()
@click.argument("name")
@click.option("-o", "--output", type=FILE, help="The file to write.  [default: standard output]")
@remote_flags
def export(name: str, output: Path | None, url: str, api_key: str | None, as_json: bool) -> None:
    """Write a collection to a file, with its vectors and media.

    NAME is the collection. The format is NDJSON, and `crossfind add` imports it again.
    """
    remote = Remote(url, api_key)
    if output is None:
        _write_export(remote, name, sys.stdout.buffer)
        return
    with durable.replacing(output) as unfinished, unfinished.open("wb") as file:
        size, missing = _write_export(remote, name, file)
    if as_json:
        print_json({"file": str(output), "bytes": size} | ({"missing": missing} if missing else {}))
    else:
        click.echo(f"Wrote {size:,} bytes to {output}.")
