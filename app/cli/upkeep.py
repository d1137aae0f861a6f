"""`crossfind backup`, `restore` and `check`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from app.cli.options import FILE, data_flag, json_flag, option
from app.cli.remote import Remote, counted, print_json, printable, remote_flags
from app.cli.watch import note_files_in_place
from index.errors import CrossfindError
from index.storage import durable

if TYPE_CHECKING:
    from index.storage.backups import Manifest


def _contents(manifest: "Manifest") -> str:
    items = sum(manifest.collections.values())
    return f"{counted(items, 'item')} in {counted(len(manifest.collections), 'collection')}, with {counted(manifest.media, 'media file')}"


@click.command()
@click.argument("file", type=FILE)
@remote_flags
def backup(file: Path, url: str, api_key: str | None, as_json: bool) -> None:
    """Back up a running server to FILE, and verify the backup.

    The backup holds the database and the uploaded files. It does not hold the files in watched folders.
    """
    from index.storage import backups

    with durable.replacing(file) as unfinished:
        with unfinished.open("wb") as output:
            size = Remote(url, api_key).download("/backup", output)
        manifest = backups.verify(unfinished)
    if as_json:
        print_json({"file": str(file), "bytes": size} | msgspec.structs.asdict(manifest))
    else:
        click.echo(f"Wrote {_contents(manifest)}, to {file}.")
        note_files_in_place("backup", manifest.folders)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_flag
@click.option(
    "--force",
    is_flag=True,
    help="Restore even if the data folder holds data. Those data are moved to a subfolder named before-restore-...",
)
def restore(file: Path, data: Path, force: bool) -> None:
    """Restore a backup into a data folder.

    Stop the server first. The backup in FILE is verified before anything is changed.
    """
    from index.storage import backups

    manifest, aside, suspended = backups.restore(file, data.expanduser(), force=force)
    click.echo(f"Restored {_contents(manifest)}, to {data}.")
    note_files_in_place("backup", manifest.folders)
    if suspended:
        click.echo(
            f"Suspended {counted(suspended, 'scoped key')}, in case any was revoked after the backup. Once the server "
            "runs, list them with `crossfind keys list`, and use `crossfind keys enable ID` for each that should work."
        )
    if aside:
        click.echo(f"The earlier data are in {aside}. Delete that folder once you are sure.")


@click.command()
@data_flag
@option(
    "--repair",
    is_flag=True,
    help="Rebuild damaged indexes and counts, and queue damaged vectors to be embedded again.",
)
@json_flag
def check(data: Path, repair: bool, as_json: bool) -> None:
    """Check a data folder for damage.

    Stop the server first. This verifies the database, the stored files and the search indexes, and exits with 1 if
    a problem is left.
    """
    from app.maintenance import folder_check

    findings = []
    for finding in folder_check.check(data.expanduser(), repair=repair):
        findings.append(finding)
        if not as_json:
            click.echo(printable(f"{finding.problem} {finding.repair or ''}"))
    left = [finding for finding in findings if finding.remains]
    if as_json:
        print_json({"ok": not left, "problems": list(map(asdict, findings))})
    elif not left:
        click.echo("The database, media and graphs are sound.")
    if left:
        can_mend = not repair and any(finding.repairable for finding in left)
        raise CrossfindError(
            f"Problems left: {len(left)}. {'Run this with --repair.' if can_mend else 'See above.'}"
        )
