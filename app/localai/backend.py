"""The calls of the protocol. Each takes its request's message, and gives the fields of its reply."""

import asyncio
import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

import msgspec
import psutil

from app.api import inputs
from app.api.schemas import InputObject
from app.models.embedder import loader
from app.models.embedder.options import ModelOptions, Vocabulary
from app.models.embedder.scheduler import Scheduler
from app.models.inference import token_ids
from app.models.inference.content import Content
from app.models.inference.model import ModelHost
from app.models.inference.pipeline import Recipe, embed
from app.runtime.limits import Limits
from app.runtime.threads import Pools
from index.errors import Conflict, CrossfindError, InvalidInput, NotFound, shown
from index.vectors import unit

log = logging.getLogger(__name__)


Fields = dict[str, Any]


class LoadRequest(msgspec.Struct, frozen=True):
    model: str
    model_file: str
    threads: int
    options: list[str]

    @classmethod
    def of(cls, message: Any) -> "LoadRequest":
        return cls(message.Model, message.ModelFile, message.Threads, list(message.Options))


class LastLoad:
    """Saves the latest load request, which LocalAI does not repeat for a backend that has restarted.

    Each listening address has its own file, as two backends on a machine may differ in options.
    """

    def __init__(self, cache: Path, address: str) -> None:
        self._path = cache / "localai" / f"{quote(address, safe='')}.json"
        self.request: LoadRequest | None = None
        try:
            self.request = msgspec.json.decode(self._path.read_bytes(), type=LoadRequest)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError) as error:
            log.warning("Cannot read %s (%s). LocalAI must load the model again.", self._path, error)

    def keep(self, request: LoadRequest | None) -> None:
        self.request = request
        try:
            if request is None:
                self._path.unlink(missing_ok=True)
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            temporary = self._path.with_suffix(".partial")
            temporary.write_bytes(msgspec.json.encode(request))
            temporary.replace(self._path)
        except OSError as error:
            log.warning("Cannot write %s (%s). After a restart, restart LocalAI too.", self._path, error)


@dataclass(frozen=True)
class _Loaded:
    name: str
    scheduler: Scheduler
    recipe: Recipe
    dimensions: int | None
    vocabulary: Vocabulary | None

    def text_of(self, request: Any) -> str:
        if not (ids := list(request.EmbeddingTokens)):
            return str(request.Embeddings)
        embedder = self.scheduler.embedder
        vocabulary = self.vocabulary or token_ids.vocabulary_of(embedder, [ids], is_openai_client=False)
        return token_ids.text_of(embedder, vocabulary, ids)

    def content_of(self, request: Any) -> Content:
        text, media = (
            self.text_of(request),
            (list(request.Images), list(request.Audios), list(request.Videos)),
        )
        return inputs.object_content(InputObject(None if any(media) and not text else text, *media), None)


def _has_failed(host: ModelHost) -> bool:
    """Whether loading ended in failure. A model that is still loading for a caller who gave up is kept for the next caller."""
    return host.loaded.done() and not host.scheduler


class Backend:
    def __init__(self, defaults: ModelOptions, address: str, vocabulary: Vocabulary | None) -> None:
        self._defaults = defaults
        self._vocabulary = vocabulary
        self._last_load = LastLoad(defaults.cache, address)
        self._host: tuple[ModelOptions, ModelHost] | None = None
        self._loaded: _Loaded | None = None
        self._failed = False
        self._pools = Pools()
        self._changing = asyncio.Lock()
        self._embedding: set[asyncio.Future[Any]] = set()

    async def health(self, _: Any) -> Fields:
        return {"message": b"OK"}

    async def load_model(self, message: Any) -> Fields:
        request = LoadRequest.of(message)
        async with self._changing:
            self._last_load.keep(None)
            outcome = await self._load(request)
            if self._loaded:
                self._last_load.keep(request)
            return {"success": not self._failed, "message": outcome}

    async def embedding(self, request: Any) -> Fields:
        loaded = await self._ready(request)

        async def vector_of() -> Any:
            content = await self._pools.transfers.run(loaded.content_of, request)
            return await embed(loaded.scheduler, self._pools, Limits(), {"input": content}, loaded.recipe)

        work = asyncio.create_task(vector_of())
        self._embedding.add(work)
        work.add_done_callback(self._embedding.discard)
        vectors, tokens = await work
        vector = unit(vectors[0], loaded.dimensions)
        return {
            "embeddings": vector.tolist(),
            "tokens": 1,
            "dim": len(vector),
            "prompt_tokens": tokens,
            "layout": "FINAL",
        }

    async def tokenize_string(self, request: Any) -> Fields:
        loaded = await self._ready(request)
        ids = await self._pools.transfers.run(loaded.scheduler.embedder.preparer.token_ids, request.Prompt)
        return {"length": len(ids), "tokens": ids}

    async def status(self, _: Any) -> Fields:
        if self._failed or (self._loaded and self._loaded.scheduler.fault):
            state = "ERROR"
        else:
            state = (
                "BUSY"
                if self._changing.locked() or self._embedding
                else "READY"
                if self._loaded
                else "UNINITIALIZED"
            )
        return {"state": state, "memory": {"total": psutil.Process().memory_info().rss}}

    async def free(self, _: Any) -> Fields:
        async with self._changing:
            self._last_load.keep(None)
            await self._close()
        return {"success": True}

    async def stop(self) -> None:
        """Closes the model. Unlike `free`, it keeps the saved load request, so that the next process loads the model again."""
        async with self._changing:
            await self._close()
        self._pools.close()

    async def _load(self, request: LoadRequest) -> str:
        """Loads the model, and returns a message that says what was loaded, or why nothing was."""
        named = {
            key.strip(): value.strip() for key, _, value in (each.partition(":") for each in request.options)
        }
        self._loaded = None
        try:
            task, size = named.pop("task", None), named.pop("dimensions", None)
            if size is not None and not size.isdecimal():
                raise InvalidInput(f"dimensions must be a number, not {shown(size)}.")
            vocabulary: Any = named.pop("token_vocabulary", self._vocabulary)
            if vocabulary not in (None, *(known := get_args(Vocabulary))):
                raise InvalidInput(f"token_vocabulary is {' or '.join(known)}, not {shown(vocabulary)}.")
            scheduler = await self._scheduler(self._options(request, named))
            info, dimensions = scheduler.embedder.info, int(size) if size else None
            info.check_dimensions(dimensions)
            recipe = Recipe(info.prompt(task), is_query=task == "query")
            self._loaded = _Loaded(request.model, scheduler, recipe, dimensions, vocabulary)
            message = f"Loaded {info.name}."
        except CrossfindError as error:
            message = error.message
        self._failed = not self._loaded
        if named and self._loaded:  # LocalAI adds options of its own, so unknown options cannot be refused.
            message += f" These options were ignored: {shown(list(named))}."
            log.warning(message)
        return message

    async def _ready(self, request: Any) -> _Loaded:
        outcome = "Call LoadModel first."
        if self._loaded is None:
            async with self._changing:
                if self._loaded is None and self._last_load.request:
                    outcome = await self._load(self._last_load.request)
        if self._loaded is None:
            raise Conflict(f"No model is loaded. {outcome}")
        if self._loaded.name and request.ModelIdentity not in ("", self._loaded.name):
            raise NotFound(
                f"Model identity mismatch: {shown(self._loaded.name)} is loaded, not {shown(request.ModelIdentity)}."
            )
        return self._loaded

    def _options(self, request: LoadRequest, named: dict[str, str]) -> ModelOptions:
        """Builds the model's options from the request, and removes the option that it uses (`device`) from `named`."""
        usual = self._defaults
        # LocalAI makes ModelFile from its own folder and the name, whether or not anything is there.
        file = Path(request.model_file)
        if (
            request.model_file
            and file.exists()
            and (request.model or (file / "config.json").exists() or file.is_file())
        ):
            model = str(file if file.is_dir() else file.parent)
        else:
            name = request.model or request.model_file
            model = usual.model if name in ("", Path(usual.model).name) else name
        threads = min(request.threads, usual.threads) if request.threads > 0 else usual.threads
        return replace(usual, model=model, device=named.pop("device", usual.device), threads=threads)

    async def _scheduler(self, options: ModelOptions) -> Scheduler:
        if not self._host or self._host[0] != options or _has_failed(self._host[1]):
            await self._close()
            self._host = options, ModelHost(partial(loader.load_embedder, options))
        return await asyncio.wrap_future(self._host[1].loaded)

    async def _close(self) -> None:
        self._loaded, self._failed = None, False
        await asyncio.gather(*self._embedding, return_exceptions=True)
        if self._host:
            (_, host), self._host = self._host, None
            await self._pools.transfers.run(host.close)
