"""What every use case needs."""

from dataclasses import dataclass, field
from pathlib import Path

from app.inference.model import ModelHost
from app.limits import Limits
from app.mounts import Mounts
from app.staging import Staging
from index import files
from index.store import Store

_COPIES_TRIED = 16


@dataclass(frozen=True)
class Service:
    store: Store
    model: ModelHost
    limits: Limits
    mounts: Mounts = field(default_factory=Mounts)

    def staging(self) -> Staging:
        return Staging(self.store.staging, self.limits)

    def locate(self, sha256: str, staging: Staging | None = None) -> Path:
        """Where these bytes are, or would be if they were stored. Raises Unavailable for a watched file."""
        staged = staging.files.get(sha256) if staging else None
        if staged and staged.exists():
            return staged
        if (stored := self.store.originals.path(sha256)).exists():
            return stored
        with self.store.database.read() as db:
            copies = files.with_hash(db, sha256, _COPIES_TRIED)
        return self.mounts.reach(copies) if copies else stored
