"""The `Service` object, which holds the store, the models, the thread pools and the limits for requests and background work."""

from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from app.media.in_place import Unavailable
from app.media.member_cache import MemberCache
from app.media.mounts import Mounts
from app.models.inference.model import ModelHost
from app.models.language_model import LanguageModel
from app.models.reranker.reranker import Reranker
from app.runtime.limits import Limits
from app.runtime.partial_uploads import PartialUploads
from app.runtime.pause import Pause
from app.runtime.staging import Staging
from app.runtime.threads import Pools
from index.filters.reach import Reach
from index.ranking.fact_columns import FactColumns
from index.ranking.timeline import Timelines
from index.records import reuse, watched_files
from index.records.snapshot import View
from index.store import Store

_COPIES_TRIED = 16


@dataclass(frozen=True)
class Service:
    store: Store
    model: ModelHost
    limits: Limits
    reranker: Reranker
    pause: Pause
    members: MemberCache
    uploads: PartialUploads
    include_secrets: bool = False
    language_model: LanguageModel | None = None
    mounts: Mounts = field(default_factory=Mounts)
    facts: FactColumns = field(default_factory=FactColumns)
    timelines: Timelines = field(default_factory=Timelines)
    pools: Pools = field(default_factory=Pools)
    # A request from a key that has a filter gets a copy of the service, in which this is set.
    reach: Reach | None = None

    def close(self) -> None:
        self.pause.close()
        self.pools.close()

    def view(self, name: str) -> AbstractContextManager[View]:
        """Opens a snapshot of the collection, as the caller may see it."""
        return self.store.view(name, self.reach)

    def staging(self) -> Staging:
        return Staging(self.store.staging, self.limits)

    def locate(self, sha256: str, staging: Staging | None = None) -> Path:
        """Returns the path of the bytes with this hash, or the path that they would have if they were stored.

        Raises Unavailable if they are in a watched file that cannot be reached.
        """
        staged = staging.files.get(sha256) if staging else None
        if staged and staged.exists():
            return staged
        if (stored := self.store.originals.path(sha256)).exists():
            return stored
        with self.store.database.read() as db:
            copies = watched_files.with_hash(db, sha256, _COPIES_TRIED)
            members = [] if copies else reuse.archives_with(db, sha256)
        for member in members:
            assert member.archive
            with suppress(Unavailable) if member is not members[-1] else nullcontext():
                with self.store.database.read() as db:
                    archive = self.mounts.reach(watched_files.with_hash(db, member.archive, _COPIES_TRIED))
                return self.members.reach(archive, member.archive, member.inside)
        return self.mounts.reach(copies) if copies else stored
