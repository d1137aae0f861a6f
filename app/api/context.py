"""What the routes share."""

from dataclasses import dataclass, field
from typing import Any

from litestar import Request

from app.api.errors import Forbidden
from app.api.links import Links
from app.api.metrics import Metrics
from app.ingest.jobs import JobRunner
from app.service import Service
from app.settings import ServerSettings

Call = Request[Any, Any, Any]


@dataclass(frozen=True)
class Context:
    settings: ServerSettings
    service: Service
    jobs: JobRunner
    links: Links
    metrics: Metrics
    held_bodies: dict[int, int] = field(default_factory=dict)  # Sizes of the large ones, by request.


def context(request: Call) -> Context:
    shared: Context = request.app.state.context
    return shared


async def may_write(request: Any, _: object) -> None:
    """The guard of every route that changes something."""
    if not request.scope["state"]["may_write"]:
        raise Forbidden("This key can only search and read.", code="read_only_key")
