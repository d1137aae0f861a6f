"""`crossfind keys`."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from app.cli.options import data_flag
from app.cli.remote import Remote, print_json, printable, remote_flags
from app.runtime import credentials
from index.errors import SetupError


@click.group(invoke_without_command=True)
@remote_flags
@click.pass_context
def keys(context: click.Context, /, **flags: object) -> None:
    """Show the main key, and manage scoped keys.

    The main key can do everything. A scoped key opens only the collections that it names, and only the main key can
    manage scoped keys. With no subcommand, this lists the scoped keys.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_keys, **flags)
    else:  # Flags may also come before the subcommand.
        context.default_map = {context.invoked_subcommand: flags}


@keys.command("list")
@remote_flags
def list_keys(url: str, api_key: str | None, as_json: bool) -> None:
    """List the scoped keys, with their ids and what each may open."""
    reply = Remote(url, api_key).call("GET", "/keys")
    if as_json:
        print_json(reply)
        return
    for key in reply["keys"]:
        rights = "write" if key["write"] else "read "
        collections = ", ".join(key["collections"]) or "no collection any more"
        state = f" (suspended; `crossfind keys enable {key['id']}` lets it work again)" * key["suspended"]
        collections += f", where {printable(json.dumps(key['filter']))}" if "filter" in key else ""
        click.echo(f"{key['id']}  {rights}  {printable(key['name'])}: {collections}{state}")
    if not reply["keys"]:
        click.echo("There are no scoped keys. `crossfind keys create NAME COLLECTION` makes one.")


@keys.command()
@click.argument("name")
@click.argument("collections", metavar="COLLECTION...", nargs=-1, required=True)
@click.option(
    "--write", is_flag=True, help="Let the key add, change and delete items, as well as search and read."
)
@click.option(
    "--filter",
    type=json.loads,
    metavar="JSON",
    help='Limit the key to the items whose metadata match this filter, such as {"user": "ann"}.',
)
@click.option(
    "--folder",
    "folders",
    multiple=True,
    metavar="PATH",
    help="Limit the key to the files in this folder on the server, and in its subfolders. Can be given more than once.",
)
@click.option(
    "--except-folder",
    "except_folders",
    multiple=True,
    metavar="PATH",
    help="Hide from the key the files in this folder, and in its subfolders. Can be given more than once.",
)
@remote_flags
def create(url: str, api_key: str | None, as_json: bool, **fields: Any) -> None:
    """Make a scoped key, and print it.

    NAME is a label that says who or what will use the key. The key opens only the collections that you list, and is
    printed only this once.
    """
    reply = Remote(url, api_key).call(
        "POST", "/keys", {name: value for name, value in fields.items() if value != ()}
    )
    if as_json:
        print_json(reply)
        return
    click.echo(reply["key"])
    click.echo(f"It is shown only this once. To end it: crossfind keys revoke {reply['id']}", err=True)


@keys.command()
@click.argument("key_id", metavar="ID")
@remote_flags
def revoke(key_id: str, url: str, api_key: str | None, as_json: bool) -> None:
    """Revoke a scoped key, so that it stops working at once.

    `crossfind keys list` shows each key's ID.
    """
    reply = Remote(url, api_key).call("DELETE", f"/keys/{quote(key_id, safe='')}")
    if as_json:
        print_json(reply)
    else:
        click.echo("Revoked.")


@keys.command()
@click.argument("key_id", metavar="ID")
@remote_flags
def enable(key_id: str, url: str, api_key: str | None, as_json: bool) -> None:
    """Enable a scoped key that a restore has suspended.

    `crossfind keys list` shows each key's ID.
    """
    reply = Remote(url, api_key).call("POST", f"/keys/{quote(key_id, safe='')}/enable")
    if as_json:
        print_json(reply)
    else:
        click.echo(f"Enabled {printable(reply['name'])}.")


@keys.command()
@data_flag
def show(data: Path) -> None:
    """Print the main key that a server made for itself.

    Run this on the server's machine, as the user that runs the server.
    """
    if not (key := credentials.stored_key(data.expanduser())):
        raise SetupError(
            f"No key is stored in {data}. A server makes one when it first listens on the network with no "
            "--api-key. If yours keeps its data elsewhere, give --data."
        )
    click.echo(key)
