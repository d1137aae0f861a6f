"""What every use case needs."""

from dataclasses import dataclass
from pathlib import Path

from app.inference.model import ModelHost
from app.limits import Limits
from app.staging import Staging
from index.store import Store


@dataclass(frozen=True)
class Service:
    store: Store
    model: ModelHost
    limits: Limits

    def staging(self) -> Staging:
        return Staging(self.store.staging, self.limits)

    def locate(self, sha256: str, staging: Staging | None = None) -> Path:
        staged = staging.files.get(sha256) if staging else None
        return staged if staged and staged.exists() else self.store.originals.path(sha256)
