"""`crossfind pause` and `crossfind resume`."""

from typing import Any

import click

from app.cli.remote import Remote, print_json, printable, remote_flags


def _show(reply: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(reply)
    elif reply["paused"]:
        click.echo(f"{printable(reply['paused']['message'])} Search goes on.")
    elif reply["hours"]:
        click.echo(f"Indexing goes on, until its hours ({printable(reply['hours'])}) next end.")
    else:
        click.echo("Indexing goes on.")


@click.command()
@remote_flags
def pause(url: str, api_key: str | None, as_json: bool) -> None:
    """Pause all indexing until `crossfind resume`.

    The pause lasts even if the server restarts. Search keeps working.
    """
    _show(Remote(url, api_key).call("POST", "/pause"), as_json)


@click.command()
@click.option(
    "--keep-hours",
    is_flag=True,
    help="End the pause, but still index only during the server's --index-hours.",
)
@remote_flags
def resume(keep_hours: bool, url: str, api_key: str | None, as_json: bool) -> None:
    """Start indexing again.

    Indexing starts at once, even outside the server's --index-hours, unless you give --keep-hours.
    """
    _show(Remote(url, api_key).call("POST", "/resume", params={"keep_hours": keep_hours}), as_json)
