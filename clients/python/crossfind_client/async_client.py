"""The client for asyncio. It mirrors client.py, and a test checks that their signatures match."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

import httpx

from crossfind_client import calls, errors, transport
from crossfind_client.records import (
    Added,
    Answer,
    AskOptions,
    Collection,
    Hits,
    Item,
    Job,
    Json,
    NewItem,
    SearchOptions,
)

T = TypeVar("T")


class AsyncClient:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        self._http = httpx.AsyncClient(**transport.settings(url, key, timeout))
        self._retries = retries

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    @asynccontextmanager
    async def stream(self, method: str, path: str, **arguments: Any) -> AsyncIterator[httpx.Response]:
        """Yields a successful reply whose body is still unread. Retries when a busy server asks for that."""
        for retries_left in range(self._retries, -1, -1):
            with transport.reaching(self._http.base_url):
                async with self._http.stream(method, path, **arguments) as reply:
                    if reply.is_success:
                        yield reply
                        return
                    await reply.aread()
            if (seconds := transport.pause(reply)) is None or not retries_left:
                raise errors.refusal(reply)
            await asyncio.sleep(seconds)

    async def request(self, method: str, path: str, **arguments: Any) -> Any:
        async with self.stream(method, path, **arguments) as reply:
            await reply.aread()
        return transport.decoded(reply)

    async def events(self, path: str, body: object) -> AsyncIterator[tuple[str, Any]]:
        """Posts the body, and yields the name and the data of each event in the reply."""
        reader = transport.EventReader()
        async with self.stream("POST", path, json=body) as reply:
            async for block in reply.aiter_bytes():
                for event in reader.feed(block):
                    yield event

    async def _send(self, call: calls.Call[T]) -> T:
        return call.read(await self.request(call.method, call.path, **call.arguments))

    async def add(self, collection: str, items: Iterable[NewItem], *, skip_errors: bool = False) -> Added:
        """Adds or replaces items, and waits until they are embedded."""
        return await self._send(calls.add(collection, items, skip_errors))

    async def upload(
        self,
        collection: str,
        path: str | Path,
        *,
        id: str | None = None,
        title: str | None = None,
        metadata: Json | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> Job:
        """Returns once the file is stored. `on_progress` takes the bytes sent and their total."""
        own = {"id": id, "title": title, "metadata": metadata}
        with await asyncio.to_thread(Path(path).open, "rb") as file:
            return await self.job(
                await self._send(calls.upload(collection, Path(path), file, own, on_progress))
            )

    async def wait(
        self,
        job: Job | str,
        *,
        on_progress: Callable[[Job], object] | None = None,
        timeout: float | None = None,  # noqa: ASYNC109 - As the blocking one has.
    ) -> Job:
        """Waits for the job to end. Raises JobFailed unless it finished with no failures. After a TimeoutError the job goes on."""
        started = time.monotonic()
        while True:
            job = await self._send(calls.job(job, with_ids=False))
            if on_progress:
                on_progress(job)
            if not job.is_open:
                return transport.succeeded(await self.job(job))
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(job.paused or f"The job has done {job.done} of {job.total} parts.")
            await asyncio.sleep(transport.POLL_SECONDS)

    async def job(self, job: Job | str) -> Job:
        return await self._send(calls.job(job))

    async def jobs(self) -> list[Job]:
        """Lists the jobs, without the ids of their items."""
        return await self._send(calls.jobs())

    async def cancel(self, job: Job | str) -> Job:
        return await self._send(calls.job(job, "DELETE"))

    async def search(
        self,
        collections: str | Sequence[str] | None,
        query: calls.Query = None,
        **options: Unpack[SearchOptions],
    ) -> Hits:
        """Searches one collection or several. If `collections` is None, searches all collections."""
        return await self._send(calls.search(collections, query, options))

    async def search_many(
        self, collection: str, queries: Iterable[calls.Query], **options: Unpack[SearchOptions]
    ) -> list[Hits]:
        """Runs up to 100 searches in one request, each with the same options."""
        return await self._send(calls.search_many(collection, queries, options))

    async def ask(
        self,
        collections: str | Sequence[str] | None,
        question: str,
        *,
        on_text: Callable[[str], object] | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """Answers from the files. `on_text` takes each piece of the answer as it is written. Raises AnswerFailed."""
        async for name, data in self.events("/ask", calls.question(collections, question, options)):
            if name == "text" and on_text:
                on_text(data["text"])
        return calls.answer(data)

    async def get(self, collection: str, ids: Sequence[str], *, page: int | None = None) -> list[Item]:
        """Returns the items with these ids, in the order given. Ids that do not exist are left out.

        With `page`, each item's text is only that of its page or slide with that number.
        """
        return (await self._send(calls.page(collection, ids=ids, page=page)))[0]

    async def items(self, collection: str, filter: Json | None = None) -> AsyncIterator[Item]:
        cursor: str | None = "0"
        while cursor:
            items, cursor = await self._send(calls.page(collection, filter=filter, cursor=cursor))
            for item in items:
                yield item

    async def update(
        self,
        collection: str,
        id: str,
        *,
        metadata: Json | None = None,
        title: str | None = None,
        text: str | None = None,
        version: str | None = None,
    ) -> Item:
        """`metadata` is merged, and a None in it removes that field. Raises Conflict if `version` is not the item's."""
        return await self._send(
            calls.update(collection, id, {"metadata": metadata, "title": title, "text": text}, version)
        )

    async def update_many(
        self, collection: str, metadata: Json, *, ids: Sequence[str] | None = None, filter: Json | None = None
    ) -> int:
        """Merges `metadata` into the chosen items, and returns how many there were."""
        return await self._send(calls.update_many(collection, metadata, ids, filter))

    async def delete(
        self,
        collection: str,
        *,
        ids: Sequence[str] | None = None,
        filter: Json | None = None,
        files: Sequence[str] | None = None,
    ) -> int:
        return await self._send(calls.delete(collection, ids, filter, files))

    async def collections(self) -> list[Collection]:
        return await self._send(calls.collections())

    async def collection(self, name: str) -> Collection:
        return await self._send(calls.collection(name))

    async def configure(self, name: str, **settings: Any) -> Collection:
        """Creates the collection, or changes the settings given."""
        return await self._send(calls.collection(name, settings))

    async def drop(self, name: str) -> int:
        """Deletes the collection, and returns the number of items that it had."""
        return await self._send(calls.drop(name))

    async def create_key(self, name: str, collections: Sequence[str], **limits: Any) -> Json:
        """Makes a scoped key. `limits` are `write`, `filter`, `folders` and `except_folders`. Needs the main key."""
        return await self._send(calls.create_key({"name": name, "collections": collections, **limits}))

    async def revoke_key(self, id: str) -> None:
        await self._send(calls.revoke_key(id))

    async def pause(self) -> None:
        """Stops the server's background work until `resume`. Needs the main key."""
        await self._send(calls.pause())

    async def resume(self, *, keep_hours: bool = False) -> None:
        """Starts background work again. Without `keep_hours`, it starts even outside the server's --index-hours."""
        await self._send(calls.resume(keep_hours))
