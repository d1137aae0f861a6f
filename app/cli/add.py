"""`crossfind add`."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click

from app.cli.folders import Walk, id_of, walk
from app.cli.inventory import Held, Inventory, is_current
from app.cli.options import option
from app.cli.remote import Refused, Remote, print_json, printable, remote_flags, route
from app.cli.uploading import Upload, Uploader
from index.errors import CrossfindError
from index.storage.durable import sha256_of

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_EXPORT_START = b'{"crossfind_export":'
_BAR = "{desc} {percentage:3.0f}% |{bar}| {n:.0f} of {total} files, {remaining} left"


@dataclass
class Report:
    """Counts are of files."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    hidden: int = 0
    failed: list[dict[str, str]] = field(default_factory=list)

    def fail(self, path: Path, message: str) -> None:
        self.failed.append({"path": id_of(path), "message": message})

    def lines(self) -> list[str]:
        counts = f"{self.added} added, {self.updated} updated, {self.unchanged} unchanged"
        counts += f", {self.removed} removed" * bool(self.removed)
        counts += f", {self.hidden} hidden left out" * bool(self.hidden)
        return [printable(f"Failed: {f['path']}: {f['message']}") for f in self.failed] + [f"{counts}."]


def _bar(label: str, total: int) -> Any:
    from tqdm import tqdm

    # Files differ too much for the latest rate to predict anything, so the time left is from the mean.
    return tqdm(total=total, desc=label, bar_format=_BAR, smoothing=0, leave=False, delay=0.5, disable=None)


def _limits(remote: Remote) -> dict[str, int]:
    """Waits for a model that is loading."""
    waited = False
    while True:
        try:
            return dict(remote.call("GET", "/health")["limits"])
        except Refused as refusal:
            if "is loading" not in refusal.message:
                raise
        if not waited:
            click.echo("Waiting for the server to load its model.", err=True)
        waited = True
        time.sleep(1)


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


def _changed(
    found: Walk, held: dict[str, Held], columns: dict[str, str | None], largest: int, report: Report
) -> list[Upload]:
    uploads = []
    with _bar("Comparing", len(found.files)) as bar:
        for file_id, path in found.files.items():
            bar.update()
            is_table = path.suffix.lower() in _TABLES
            fields = columns if is_table else {}
            try:
                if (size := path.stat().st_size) > largest:
                    report.fail(
                        path, f"It has {size:,} bytes, over the limit of {largest:,} (--max-file-bytes)."
                    )
                    continue
                mark = {"path": file_id, "sha256": sha256_of(path), **fields}
            except OSError as error:
                report.fail(path, f"{error.strerror}.")
                continue
            if is_current(held.get(file_id, {}), mark):
                report.unchanged += 1
            else:
                uploads.append(
                    Upload(path, size, {"id": file_id, "metadata": {"_file": mark}, **fields}, is_table)
                )
    return uploads


def _settle(uploads: Sequence[Upload], held: dict[str, Held], report: Report) -> list[str]:
    """Counts the uploads. Returns the ids of the rows that tables no longer have."""
    owners: dict[str, Upload] = {}
    former: set[str] = set()
    for upload in uploads:
        before = held.get(upload.entry["id"], {})
        for message in upload.errors:
            report.fail(upload.path, message)
        if taken := [item_id for item_id in upload.stored if item_id in owners]:
            message = (
                f"{len(taken)} of its rows, such as {taken[0]!r}, gave way to the same ids in {upload.path}."
            )
            report.fail(owners[taken[0]].path, message)
        owners |= dict.fromkeys(upload.stored, upload)
        if upload.stored:
            report.updated += bool(before)
            report.added += not before
        if upload.stored and not upload.errors:
            former.update(before)
    return sorted(former - set(owners))


@click.command()
@click.argument("name")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@option("--sync", is_flag=True, help="Also remove the files that have gone from these folders.")
@option("--text-field", help="The column of a table to embed.  [default: `text`, or else the whole row]")
@option("--id-field", help="The column that holds each row's id.  [default: PATH#ROW]")
@option("--force", is_flag=True, help="Upload unchanged files too.")
@remote_flags
def add(
    name: str,
    paths: tuple[Path, ...],
    sync: bool,
    force: bool,
    url: str,
    api_key: str | None,
    as_json: bool,
    **columns: str | None,
) -> None:
    """Add files and folders to a collection, or import an export."""
    remote, report = Remote(url, api_key), Report()
    limits = _limits(remote)
    inventory = Inventory(remote, name, limits)
    exports = list(filter(_is_export, paths))
    for path in exports:
        _import(remote, name, path, report)
    found = walk(path for path in paths if path not in exports)
    report.hidden = len(found.hidden)
    for path, message in found.unreadable.items():
        report.fail(path, message)

    held = inventory.of_files(list(found.files))
    uploads = _changed(found, {} if force else held, columns, limits["file_bytes"], report)
    with _bar("Adding", len(uploads)) as bar:
        Uploader(remote, name, lambda done: bar.update(max(0, done - bar.n))).send(uploads, limits["items"])
    inventory.delete(_settle(uploads, held, report))
    for folder in found.folders if sync else ():
        inside = inventory.under(folder)
        gone = found.gone(inside)
        inventory.delete([item_id for file_id in gone for item_id in inside[file_id]])
        report.removed += len(gone)

    if as_json:
        print_json(asdict(report))
    else:
        click.echo("\n".join(report.lines()))
    if failed := {failure["path"] for failure in report.failed}:
        raise CrossfindError(f"{len(failed)} of the files failed, as listed; the rest are stored.")
