"""`crossfind keys`."""

import json
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from app.cli.options import data_flag
from app.cli.remote import Refused, Remote, print_json, printable, remote_flags, route
from app.runtime import credentials
from index.errors import SetupError


def _folders_in(where: object) -> list[str] | None:
    """Returns the folders from which `in_folders` made this filter, or None if it is any other filter."""
    from index.filters.reach import in_folders

    match where:
        case {"$or": list(tests)}:
            paths = (test.get("_file.folder") for test in tests if isinstance(test, dict))
            composed = (unicodedata.normalize("NFC", path) for path in paths if isinstance(path, str))
            folders = list(dict.fromkeys(composed))
            if folders and in_folders(folders) == where:
                return folders
    return None


def _limits(where: dict[str, Any]) -> str:
    """Describes a key's filter. If --folder and --except-folder made all of the filter, this names the folders."""
    phrases = []
    for test in where["$and"] if where.keys() == {"$and"} and where["$and"] else [where]:
        if folders := _folders_in(test):
            phrases.append(f"only in {', '.join(folders)}")
        elif test.keys() == {"$not"} and (folders := _folders_in(test["$not"])):
            phrases.append(f"except in {', '.join(folders)}")
        else:
            return f"where {json.dumps(where)}"
    return "; ".join(phrases)


def _has_files(remote: Remote, collections: list[str], folder: str) -> bool:
    from index.filters.reach import in_folders

    request = {"filter": in_folders([folder]), "limit": 1, "include_text": False}
    pages = (remote.find("POST", route(name, "get"), request) for name in collections)
    return any(page and page["items"] for page in pages)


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
        collections += f", {printable(_limits(key['filter']))}" if "filter" in key else ""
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
    help="Limit the key to the files in this folder, and in its subfolders. Give the full path on the server. Can be given more than once.",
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
    remote = Remote(url, api_key)
    reply = remote.call("POST", "/keys", {name: value for name, value in fields.items() if value != ()})
    if as_json:
        print_json(reply)
    else:
        click.echo(reply["key"])
        click.echo(f"It is shown only this once. To end it: crossfind keys revoke {reply['id']}", err=True)
    with suppress(Refused):  # The key has been made, so a busy server must not make the command fail.
        for flag, folders in (("--folder", fields["folders"]), ("--except-folder", fields["except_folders"])):
            for folder in folders:
                if not _has_files(remote, reply["collections"], folder):
                    click.echo(
                        f"Warning: {flag} {printable(folder)} matches no file in {', '.join(reply['collections'])}. "
                        "Check that it is the folder's full path on the server, such as /mnt/nas/photos.",
                        err=True,
                    )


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
