"""`crossfind watch`, `scan`, `move`, `unwatch` and `forget`."""

import os
from pathlib import Path
from typing import Any

import click

from app.cli.options import exclude_flag
from app.cli.remote import Remote, counted, print_json, printable, remote_flags, route
from index.contract import id_of
from index.errors import NotFound

_directory = click.argument("directory", metavar="DIR", type=click.Path(path_type=Path, readable=False))


def note_files_in_place(kind: str, folders: list[str], *, err: bool = False) -> None:
    if folders:
        note = f"The {kind} has the index of the watched files, but not the files themselves, which are in"
        click.echo(printable(f"{note} {', '.join(folders)}."), err=err)


def _absolute(directory: Path) -> str:
    return id_of(os.path.abspath(directory.expanduser()))  # noqa: PTH100 - A link keeps its name.


def _route_of(remote: Remote, name: str, directory: Path) -> str:
    folders: list[dict[str, Any]] = remote.call("GET", route(name, "folders"))["folders"]
    for folder in folders:
        if folder["path"] == _absolute(directory):
            return route(name, f"folders/{folder['id']}")
    watched = ", ".join(folder["path"] for folder in folders) or "no folder"
    raise NotFound(printable(f"{name} does not watch {_absolute(directory)}. It watches {watched}."))


def _print(reply: object, message: str, as_json: bool) -> None:
    if as_json:
        print_json(reply)
    else:
        click.echo(printable(message))


@click.command()
@click.argument("name")
@_directory
@exclude_flag
@remote_flags
def watch(
    name: str, directory: Path, exclude: tuple[str, ...], url: str, api_key: str | None, as_json: bool
) -> None:
    """Index a folder on the server, and follow its changes.

    NAME is the collection. The files are not copied. The server may read only folders under its --watch or
    --allow-local-files.

    If the folder is watched already, --exclude replaces its patterns, and --exclude '' clears them.
    """
    request = {"path": _absolute(directory), "exclude": list(filter(None, exclude)) if exclude else None}
    folder = Remote(url, api_key).call_once_loaded("POST", route(name, "folders"), request)
    _print(folder, f"Watching {folder['path']}. `crossfind status` follows the work.", as_json)


@click.command()
@click.argument("name")
@_directory
# This flag has no environment variable, because a variable that stayed set would confirm every later run.
@click.option(
    "--confirm-removals",
    is_flag=True,
    help="Also remove the missing files that the server has kept in the index because their drive may be unmounted.",
)
@remote_flags
def scan(
    name: str, directory: Path, confirm_removals: bool, url: str, api_key: str | None, as_json: bool
) -> None:
    """Look for changes in a watched folder now.

    NAME is the collection that watches the folder.
    """
    remote = Remote(url, api_key)
    request = {"confirm_removals": confirm_removals}
    folder = remote.call("POST", f"{_route_of(remote, name, directory)}/scan", request)
    _print(folder, f"Scanning {folder['path']}. `crossfind status` follows the work.", as_json)


@click.command()
@click.argument("name")
@_directory
@remote_flags
def unwatch(name: str, directory: Path, url: str, api_key: str | None, as_json: bool) -> None:
    """Stop watching a folder, and remove its items from search.

    NAME is the collection. The files themselves are not touched. Your titles, tags and corrections are kept for 90
    days, in case you watch the files again.
    """
    remote = Remote(url, api_key)
    reply = remote.call("DELETE", _route_of(remote, name, directory))
    _print(reply, f"Removed {counted(reply['deleted'], 'item')}. The files are as they were.", as_json)


@click.command()
@click.argument("name")
@click.argument("old", type=click.Path(path_type=Path, readable=False))
@click.argument("new", type=click.Path(path_type=Path, readable=False))
@remote_flags
def move(name: str, old: Path, new: Path, url: str, api_key: str | None, as_json: bool) -> None:
    """Tell the server that a watched folder has moved.

    NAME is the collection, OLD is the folder's former path, and NEW is its present path. This command moves no
    files. The files keep their titles, tags and vectors.
    """
    remote = Remote(url, api_key)
    folder = remote.call("PATCH", _route_of(remote, name, old), {"path": _absolute(new)})
    _print(
        folder,
        f"Watching {folder['path']}. If the server has a --watch flag for the old path, change it.",
        as_json,
    )


@click.command()
@click.argument("name")
@remote_flags
def forget(name: str, url: str, api_key: str | None, as_json: bool) -> None:
    """Erase the saved edits of files that have gone.

    When a watched file or a table's row disappears, the server keeps your titles, tags and corrections for 90 days,
    in case it comes back. This erases them now, for the collection NAME.
    """
    reply = Remote(url, api_key).call("POST", route(name, "forget"))
    _print(reply, f"Erased the kept edits of {counted(reply['forgotten'], 'file')}.", as_json)
