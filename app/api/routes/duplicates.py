"""Listing a collection's identical and nearly identical files."""

from litestar import post
from msgspec import Struct

from app.api import queries
from app.api.access import FILTERS
from app.api.dependencies import Injected
from app.api.request import OptionalBody
from app.api.schemas import Count, Filter, PartNumber, Strict
from app.service import Service
from index.ranking.duplicate_groups import Copy, Group, duplicate_groups
from index.records.snapshot import View, read_items
from index.records.types import Item

_DEFAULT_GROUPS = 100


class DuplicatesRequest(Strict):
    filter: Filter = None
    offset: PartNumber | None = None
    limit: Count | None = None


class DuplicateFile(Struct):
    id: str
    name: str | None
    size: int | None
    sha256: str


class DuplicateGroup(Struct):
    identical: bool
    saving: int
    files: list[DuplicateFile]


class DuplicatesReply(Struct):
    groups: list[DuplicateGroup]
    total: int
    saving: int


def _file(copy: Copy, item: Item) -> DuplicateFile:
    name = item.about.get("archive" if item.origin.inside else "name")
    file_id = item.id if copy.is_whole else item.source_id or item.id
    return DuplicateFile(file_id, name if isinstance(name, str) else None, copy.size, copy.sha256)


def _group(view: View, group: Group) -> DuplicateGroup:
    items = read_items(view.db, [copy.key for copy in group.copies], text=False)
    return DuplicateGroup(
        group.is_identical, group.saving, [_file(copy, items[copy.key]) for copy in group.copies]
    )


@post("/collections/{name:str}/duplicates", status_code=200, opt=FILTERS)
async def list_duplicates(
    collection: Injected[str], data: OptionalBody[DuplicatesRequest], service: Injected[Service]
) -> DuplicatesReply:
    """List groups of identical and nearly identical files. The groups that waste the most space come first. Nothing is deleted."""
    limit, offset = queries.result_limit(data.limit, _DEFAULT_GROUPS, service.limits), data.offset or 0

    def read() -> DuplicatesReply:
        with service.view(collection) as view:
            groups = duplicate_groups(view, queries.parse_filter(data.filter, service.limits))
            page = [_group(view, group) for group in groups[offset : offset + limit]]
        return DuplicatesReply(page, len(groups), sum(group.saving for group in groups))

    return await service.pools.transfers.run(read)


ROUTES = (list_duplicates,)
