"""Watched folders."""

from litestar import delete, get, patch, post
from litestar.params import FromPath, JSONBody

from app.api.access import only_owner
from app.api.dependencies import Injected
from app.api.request import OptionalBody
from app.api.schemas import (
    DeleteReply,
    FolderInfo,
    FolderList,
    FolderProblem,
    MovedFolder,
    NewFolder,
    ScanRequest,
)
from app.service import Service
from app.sync.watchers import Report, Watchers
from index.contract import id_of

_FOLDERS = "/collections/{name:str}/folders"


def _info(report: Report) -> FolderInfo:
    folder = report.folder
    return FolderInfo(
        folder.id,
        id_of(folder.path),
        list(folder.exclude),
        report.status,
        report.cause,
        report.files,
        report.unopened,
        report.skipped,
        report.failed,
        report.held,
        [FolderProblem(*problem) for problem in report.problems],
        [FolderProblem(*skip) for skip in report.skips],
        report.is_from_flag,
    )


@get(_FOLDERS)
async def list_folders(
    collection: Injected[str], watchers: Injected[Watchers], service: Injected[Service]
) -> FolderList:
    """List a collection's watched folders."""
    return FolderList(list(map(_info, await service.pools.reads.run(watchers.reports, collection))))


@post(_FOLDERS, status_code=200, guards=[only_owner])
async def watch_folder(
    collection: Injected[str],
    data: JSONBody[NewFolder],
    watchers: Injected[Watchers],
    service: Injected[Service],
) -> FolderInfo:
    """Index a folder on the server without copying it, and follow its changes. If the folder is watched already, this replaces its `exclude` patterns."""
    await service.model.ready()  # The collection records its model.
    folder = await service.pools.folders.run(watchers.watch, collection, data.path, data.exclude)
    return _info(await service.pools.reads.run(watchers.report, folder))


@patch(_FOLDERS + "/{folder:str}", guards=[only_owner])
async def move_folder(
    collection: Injected[str],
    folder: FromPath[str],
    data: JSONBody[MovedFolder],
    watchers: Injected[Watchers],
    service: Injected[Service],
) -> FolderInfo:
    """Tell the server that a watched folder has moved to another path. Its files keep their edits and vectors."""
    moved = await service.pools.folders.run(watchers.move, collection, folder, data.path)
    return _info(await service.pools.reads.run(watchers.report, moved))


@post(_FOLDERS + "/{folder:str}/scan", status_code=200, guards=[only_owner])
async def scan_folder(
    collection: Injected[str],
    folder: FromPath[str],
    data: OptionalBody[ScanRequest],
    watchers: Injected[Watchers],
    service: Injected[Service],
) -> FolderInfo:
    """Look for changes in a watched folder now. The folder is listed as `scanning` until the scan is done."""
    stored = await service.pools.reads.run(watchers.get, collection, folder)
    watchers.scan(stored, confirm_removals=bool(data.confirm_removals))
    return _info(await service.pools.reads.run(watchers.report, stored))


@delete(_FOLDERS + "/{folder:str}", status_code=200, guards=[only_owner])
async def unwatch_folder(
    collection: Injected[str], folder: FromPath[str], watchers: Injected[Watchers], service: Injected[Service]
) -> DeleteReply:
    """Stop watching a folder, and remove its items. The files are not touched, and your edits to their items are kept for 90 days."""
    return DeleteReply(await service.pools.folders.run(watchers.unwatch, collection, folder))


ROUTES = (list_folders, watch_folder, move_folder, scan_folder, unwatch_folder)
