"""`crossfind add`."""

from dataclasses import asdict
from pathlib import Path

import click

from app.cli.add_report import Report
from app.cli.file_walk import walk
from app.cli.options import exclude_flag, option
from app.cli.remote import Remote, print_json, printable, remote_flags, route
from app.cli.update_run import Update
from index.contract import id_of
from index.errors import CrossfindError

_EXPORT_START = b'{"crossfind_export":'
_FOLDERS_SHOWN = 5
_GOES_ON = "The server goes on with what is uploaded: see `crossfind status`. Run this again for the rest."


def _is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_EXPORT_START)) == _EXPORT_START


def _import(remote: Remote, name: str, path: Path, report: Report) -> None:
    with path.open("rb") as file:
        counts = remote.call(
            "POST", route(name, "add"), content=file, headers={"Content-Type": "application/x-ndjson"}
        )
    report.added += counts["added"]
    report.updated += counts["updated"]
    report.unchanged += counts["unchanged"]


def _why_not_removed(report: Report) -> str:
    causes = " ".join(report.not_removed[:_FOLDERS_SHOWN])
    if (more := len(report.not_removed) - _FOLDERS_SHOWN) > 0:
        causes += f" And {more:,} more like them."
    return printable(
        f"Nothing was removed. {causes} If a drive is not mounted, mount it. "
        "If the files are meant to go, run this again with --confirm-removals."
    )


def _problems(report: Report) -> list[str]:
    problems = [_why_not_removed(report)] if report.not_removed else []
    if report.paused:
        problems.append(f"The work is paused, and what is uploaded is kept. {printable(report.paused)}")
    if failed := {failure["path"] for failure in report.failed}:
        problems.append(f"{len(failed)} of the files failed, as listed; the rest are stored.")
    return problems


@click.command()
@click.argument("name")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@option(
    "--sync",
    is_flag=True,
    help="Also remove from the collection the files that were uploaded from these folders and are no longer there.",
)
# This flag has no environment variable, because a variable that stayed set would confirm every later run.
@click.option(
    "--confirm-removals",
    is_flag=True,
    help="With --sync, remove the missing files even if a folder is empty or has lost most of its files, as an unmounted drive would.",
)
@exclude_flag
@option(
    "--include-secrets",
    is_flag=True,
    help="Also upload and index private keys, .env files, credential files and exported passwords, including those inside archives. Otherwise only their names are stored.",
)
@option(
    "--text-field",
    help="For a table, the column whose text is embedded.  [default: `text`, or else the whole row]",
)
@option("--id-field", help="For a table, the column that holds each row's id.  [default: PATH#ROW]")
@option("--force", is_flag=True, help="Upload unchanged files too.")
@option(
    "--no-wait",
    is_flag=True,
    help="Exit as soon as the files are uploaded. The server goes on indexing them.",
)
@remote_flags
def add(
    name: str,
    paths: tuple[Path, ...],
    sync: bool,
    confirm_removals: bool,
    exclude: tuple[str, ...],
    include_secrets: bool,
    text_field: str | None,
    id_field: str | None,
    force: bool,
    no_wait: bool,
    url: str,
    api_key: str | None,
    as_json: bool,
) -> None:
    """Upload files and folders to a collection.

    NAME is the collection, which is created if it does not exist. Only new and changed files are uploaded. A file
    that `crossfind export` wrote is imported with its vectors.
    """
    if confirm_removals and not sync:
        raise click.UsageError("--confirm-removals goes with --sync. Give both, or neither.")
    remote, report = Remote(url, api_key), Report()
    limits = remote.call_once_loaded("GET", "/health")["limits"]
    exports = list(filter(_is_export, paths))
    for path in exports:
        _import(remote, name, path, report)
    found = walk((path for path in paths if path not in exports), exclude)
    report.hidden = len(found.hidden)
    for path, message in found.unreadable.items():
        report.fail(id_of(path), message)

    update = Update(remote, name, limits, found, report, include_secrets=include_secrets)
    update.compare(text_field, id_field, force=force)
    try:
        update.upload()
        if sync:
            update.sync(confirmed=confirm_removals, will_wait=not no_wait)
        if not no_wait:
            if report.not_removed and update.has_work_left:  # Says so before waiting, which may take days.
                click.echo(_why_not_removed(report), err=True)
            update.wait()
        update.count()
    except (KeyboardInterrupt, SystemExit):
        click.echo(_GOES_ON, err=True)
        raise

    if as_json:
        print_json(asdict(report))
    else:
        click.echo("\n".join(report.lines()))
    if problems := _problems(report):
        raise CrossfindError(" ".join(problems))
