"""`crossfind keys`."""

from urllib.parse import quote

import click

from app.cli.remote import Remote, print_json, printable, remote_flags


@click.group(invoke_without_command=True)
@remote_flags
@click.pass_context
def keys(context: click.Context, /, **flags: object) -> None:
    """List, make and revoke keys that open only some collections. These need the main key."""
    if context.invoked_subcommand is None:
        context.invoke(list_keys, **flags)
    else:  # Flags may stand before the command too.
        context.default_map = {context.invoked_subcommand: flags}


@keys.command("list")
@remote_flags
def list_keys(url: str, api_key: str | None, as_json: bool) -> None:
    """List them."""
    reply = Remote(url, api_key).call("GET", "/keys")
    if as_json:
        print_json(reply)
        return
    for key in reply["keys"]:
        rights = "write" if key["write"] else "read "
        click.echo(f"{key['id']}  {rights}  {printable(key['name'])}: {', '.join(key['collections'])}")
    if not reply["keys"]:
        click.echo("There are no scoped keys. `crossfind keys create NAME COLLECTION` makes one.")


@keys.command()
@click.argument("name")
@click.argument("collections", metavar="COLLECTION...", nargs=-1, required=True)
@click.option("--write", is_flag=True, help="Let it add, change and delete too.")
@remote_flags
def create(
    name: str, collections: tuple[str, ...], write: bool, url: str, api_key: str | None, as_json: bool
) -> None:
    """Make a key, and print it. NAME says whose it is."""
    reply = Remote(url, api_key).call(
        "POST", "/keys", {"name": name, "collections": collections, "write": write}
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
    """End a key at once."""
    reply = Remote(url, api_key).call("DELETE", f"/keys/{quote(key_id, safe='')}")
    if as_json:
        print_json(reply)
    else:
        click.echo("Revoked.")
