"""A client for a crossfind server."""

from typing import TYPE_CHECKING

from crossfind_client.client import Client
from crossfind_client.errors import (
    AnswerFailed,
    ApiError,
    Conflict,
    CrossfindError,
    Forbidden,
    InvalidInput,
    JobFailed,
    NotFound,
    Unauthorized,
    Unavailable,
    Unreachable,
)
from crossfind_client.records import (
    Added,
    Answer,
    AskOptions,
    Citation,
    Collection,
    Failure,
    Hit,
    Hits,
    Item,
    Job,
    NewItem,
    SearchOptions,
)

if TYPE_CHECKING:
    from crossfind_client.async_client import AsyncClient
else:

    def __getattr__(name: str) -> type:
        """Loads AsyncClient when it is first asked for, because importing asyncio would slow every command's start."""
        if name != "AsyncClient":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from crossfind_client.async_client import AsyncClient

        return AsyncClient


__all__ = [
    "Added",
    "Answer",
    "AnswerFailed",
    "ApiError",
    "AskOptions",
    "AsyncClient",
    "Citation",
    "Client",
    "Collection",
    "Conflict",
    "CrossfindError",
    "Failure",
    "Forbidden",
    "Hit",
    "Hits",
    "InvalidInput",
    "Item",
    "Job",
    "JobFailed",
    "NewItem",
    "NotFound",
    "SearchOptions",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
]
