"""Puts the service together, and runs it until it is told to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib.abc import MetaPathFinder

import uvicorn
from litestar import Litestar
from litestar.exceptions import MissingDependencyException

from app.api import dependencies, errors
from app.api.access import Keyring, authorise
from app.api.compat import clawgallery, dify, rerank
from app.api.compat.vector_stores import files as openai_files
from app.api.compat.vector_stores import store_files, stores
from app.api.compat.vector_stores.expiry import keep_expiring
from app.api.connection import Connection
from app.api.gate import Gate
from app.api.links import Links
from app.api.listener import BACKLOG
from app.api.mcp import route as mcp_route
from app.api.metrics import Metrics
from app.api.problems import Problems
from app.api.request import ApiRequest
from app.api.routes import (
    add_items,
    ask,
    browse,
    collections,
    compare,
    downloads,
    duplicates,
    embeddings,
    folders,
    items,
    jobs,
    keys,
    media,
    page,
    search,
    uploads,
)
from app.api.routes import service as service_routes
from app.ingest.demo import load_demo
from app.ingest.progress import Progress
from app.ingest.worker import work
from app.maintenance.nightly_backup import NightlyBackup
from app.media.member_cache import MemberCache
from app.models.inference.model import ModelHost
from app.models.language_model import LanguageModel
from app.models.recogniser import Recogniser
from app.models.reranker.reranker import Reranker
from app.runtime.partial_uploads import PartialUploads
from app.runtime.pause import Pause
from app.search.warm_up import keep_warm
from app.search.word_boxes import WordFinder
from app.service import Service
from app.settings import ServerSettings
from app.sync.watchers import Watchers
from index.errors import SetupError
from index.store import Store

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 30


class _WithoutPydantic(MetaPathFinder):
    """Makes Litestar's pydantic plugin look missing while the app is built, as it does when pydantic is not installed.

    Litestar otherwise loads pydantic, which costs every start 10 MB. Only the MCP SDK needs it.
    """

    def __enter__(self) -> None:
        # Assigns a new list, because the thread that loads the model may be iterating over the old list.
        sys.meta_path = [self, *sys.meta_path]

    def __exit__(self, *_: object) -> None:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "litestar.plugins.pydantic":
            raise MissingDependencyException("pydantic")


def create_service(settings: ServerSettings, store: Store, model: ModelHost) -> Service:
    reranker = Reranker(settings.rerank_model, settings.model)
    pause = Pause(store.folder, settings.index_hours)
    language_model = LanguageModel(settings.language_model) if settings.language_model.url else None
    members = MemberCache(store.staging / "members", settings.limits)
    partial_uploads = PartialUploads(store.staging / "uploads", settings.limits)
    return Service(
        store,
        model,
        settings.limits,
        reranker,
        pause,
        members,
        partial_uploads,
        settings.include_secrets,
        language_model,
    )


def create_routes() -> Litestar:
    """Returns all the routes, which serve whatever `create_app` later puts in their state."""
    subjects = (
        embeddings,
        collections,
        add_items,
        browse,
        compare,
        duplicates,
        folders,
        search,
        ask,
        items,
        jobs,
        media,
        uploads,
        downloads,
        page,
        service_routes,
        clawgallery,
        dify,
        keys,
        rerank,
        mcp_route,
        openai_files,
        stores,
        store_files,
    )
    with _WithoutPydantic():
        return Litestar(
            [route for subject in subjects for route in subject.ROUTES],
            dependencies=dependencies.providers(),
            guards=[authorise],
            request_class=ApiRequest,
            request_max_body_size=None,  # ApiRequest applies the limits.
            exception_handlers={Exception: errors.respond},
            lifespan=[lambda app: app.state.background_work()],
            openapi_config=None,
            logging_config=None,
        )


def create_app(app: Litestar, settings: ServerSettings, service: Service, recogniser: Recogniser) -> Gate:
    store = service.store
    keyring = Keyring(store, settings)
    links = Links(store.signing_secret, keyring.works, settings.api_key, settings.read_key)
    progress, watchers = Progress(service.model, service.mounts, service.pause), Watchers(service, settings)
    backup = NightlyBackup(store, settings.backup_dir, settings.backup_keep) if settings.backup_dir else None
    problems = Problems(store, watchers, progress, backup)
    metrics = Metrics(service, progress, problems)

    @asynccontextmanager
    async def background_work() -> AsyncIterator[None]:
        tasks = [
            asyncio.create_task(task)
            for task in [
                work(service, progress, recogniser),
                keep_warm(service),
                keep_expiring(service),
                uploads.keep_clearing(service),
                *([load_demo(service)] if settings.demo else []),
            ]
        ]
        watchers.start()
        if backup:
            backup.start()
        yield
        if backup:
            await service.pools.folders.run(backup.close)
        await service.pools.folders.run(watchers.close)
        service.reranker.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    app.state.update(
        components=dependencies.Components(
            service,
            settings,
            links,
            progress,
            metrics,
            problems,
            watchers,
            keyring,
            downloads.Downloads(),
            WordFinder(recogniser),
        ),
        background_work=background_work,
        limits=settings.limits,
        pools=service.pools,
        held_bodies={},  # The size of each large body, by request.
    )
    return Gate(app, settings, keyring, metrics)


def configure(settings: ServerSettings, app: Gate) -> uvicorn.Server:
    usual = uvicorn.Config(app, http="httptools", ws="none", log_config=None)
    usual.load()
    own = {"protocol_class": usual.http_protocol_class, "stall_seconds": settings.limits.stall_seconds}
    config = uvicorn.Config(
        app,
        http=type("Connection", (Connection,), own),
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise SetupError(
            f"Cannot use --tls-cert and --tls-key: {error}. They must be a matching PEM pair."
        ) from error
    return uvicorn.Server(config)


def serve(
    settings: ServerSettings, store: Store, listener: socket.socket, model: ModelHost, recogniser: Recogniser
) -> None:
    with closing(create_service(settings, store, model)) as service:
        server = configure(settings, create_app(create_routes(), settings, service, recogniser))
        stop = partial(setattr, server, "should_exit", True)
        model.loaded.add_done_callback(lambda loaded: stop() if loaded.exception() else None)
        # uvicorn raises the signal again after its requests have finished. These handlers keep that from aborting the
        # clean-up.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # A signal that is ignored, as under nohup, stays ignored.
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: stop())
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        scheme = "https" if settings.tls_cert else "http"
        gc.freeze()  # A full collection over the routes would otherwise land in some search's time.
        log.info("Serving %s at %s://%s:%d", settings.data, scheme, host, listener.getsockname()[1])
        server.run([listener])
        if model.loaded.done():
            model.loaded.result()
