"""A client for a crossfind server."""

from crossfind_client.async_client import AsyncClient
from crossfind_client.client import Client
from crossfind_client.errors import (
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
from crossfind_client.records import Added, Collection, Failure, Hit, Hits, Item, Job, NewItem, SearchOptions

__all__ = [
    "Added",
    "ApiError",
    "AsyncClient",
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
