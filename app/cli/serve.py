"""`crossfind serve`."""

import gc
import logging
import os
import shlex
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import click
import psutil

from app.cli.options import (
    FILE,
    FOLDER,
    data_flag,
    model_flags,
    model_options,
    option,
    secret_option,
    size,
    together,
)
from app.models.embedder.options import (
    RERANK_MODEL,
    SECOND_SPEECH_MODEL,
    SPEECH_MODEL,
    SpeechOptions,
    speech_options,
)
from app.models.language_model import LanguageModelOptions
from app.runtime import credentials
from app.runtime.hours import parse_hours
from app.runtime.limits import Limits, flag
from app.settings import ServerSettings, is_loopback
from index.contract import check_name
from index.errors import SetupError

log = logging.getLogger(__name__)

_ANYWHERE = "/"
_OPEN_FILES = 8192

_limit_flags = together(
    *(
        option(
            flag(limit.name),
            type=size
            if limit.name.endswith("bytes")
            else click.IntRange(1, 200 if limit.name == "nesting" else None),
            default=limit.default,
            help=limit.metadata["help"],
        )
        for limit in fields(Limits)
    )
)


def _local_files(given: str | None) -> Path | None:
    if given is None or given.lower() in ("", "0", "false"):
        return None
    folder = Path(_ANYWHERE if given.lower() in ("1", "true") else given).expanduser().resolve()
    if not folder.is_dir():
        raise SetupError(f"--allow-local-files names {folder}, which is not a folder.")
    return folder


def _watched(given: str) -> tuple[str, Path]:
    name, is_named, directory = given.partition("=")
    if not is_named or "/" in name:
        name, directory = "library", given
    if not directory:
        raise SetupError(f"--watch {given!r} names no folder. Write --watch DIR, or --watch NAME=DIR.")
    # abspath does not resolve symbolic links, so a link keeps the name that the user knows it by.
    return check_name(name), Path(os.path.abspath(Path(directory).expanduser()))  # noqa: PTH100


def _own_key(data: Path) -> str:
    """Reads or creates the stored key, for a server that is on the network and was given no key. The key is never logged."""
    from index.store import claim

    lock = claim(data)
    try:
        key = credentials.stored_key(data) or credentials.store_new_key(data)
    finally:
        lock.release()
    credentials.keep_secret(key)
    command = shlex.join(["crossfind", "keys", "show", "--data", str(data)])
    log.warning(
        "Other machines can reach this server, so it asks for a key. To read the key, run: %s", command
    )
    return key


def server_settings(given: dict[str, Any], own_key: Callable[[Path], str]) -> ServerSettings:
    """Builds the settings from the flags.

    `own_key` takes the data folder, and returns the key for a server that is on the network and was given no key.
    """
    memory, data = given["index_memory"], given["data"].expanduser().absolute()
    if given["api_key"] is None and not given["allow_remote"] and not is_loopback(given["host"]):
        given["api_key"] = own_key(data)
    return ServerSettings(
        **{
            name: given[name]
            for name in ("host", "port", "api_key", "read_key", "allow_remote", "tls_cert", "tls_key", "demo")
        },
        token_vocabulary=given["token_vocabulary"],
        include_secrets=given["include_secrets"],
        rerank_model=given["rerank_model"],
        data=data,
        backup_dir=given["backup_dir"] and given["backup_dir"].expanduser().absolute(),
        backup_keep=given["backup_keep"],
        index_hours=given["index_hours"],
        cors_origins=tuple(origin for listed in given["cors_origin"] for origin in listed.split(",")),
        local_files=_local_files(given["allow_local_files"]),
        watch=tuple(map(_watched, given["watch"])),
        thumbnail_bytes=given["thumbnail_cache"],
        index_memory=psutil.virtual_memory().total // 4 if memory is None else memory,
        limits=Limits(**{limit.name: given[f"max_{limit.name}"] for limit in fields(Limits)}),
        model=model_options(given),
        language_model=LanguageModelOptions(
            **{each.name: given[f"llm_{each.name}"] for each in fields(LanguageModelOptions)}
        ),
    )


def _allow_many_connections() -> None:
    """Raises the limit on open files, because the usual 1,024 is fewer than the number of requests that may wait."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))


@click.command()
@option(
    "--host",
    default="127.0.0.1",
    help="The address to listen on. Give 0.0.0.0 to let other machines connect; clients then need a key.",
)
@option("--port", type=click.IntRange(0, 65535), default=8010, help="The port to listen on.")
@data_flag
@model_flags
@option(
    "--speech-model",
    show_default=SPEECH_MODEL,
    help="The Parakeet or Whisper model that transcribes speech: a Hugging Face model id, or a local folder. With --speech-url, the name that the speech server gives its model.",
)
@option(
    "--second-speech-model",
    default=SECOND_SPEECH_MODEL,
    help="The Whisper model for the languages that Parakeet does not know: a Hugging Face model id, a local folder, or `none`.",
)
@option(
    "--speech-url",
    metavar="URL",
    help="The address of an OpenAI-compatible server that transcribes in place of the local models. Your recordings are sent there.",
)
@secret_option("--speech-key", help="The key for --speech-url.")
@option(
    "--llm-url",
    metavar="URL",
    help="The address of an OpenAI-compatible language model that writes the answers of `crossfind ask`. Passages of your files are sent there.",
)
@option("--llm-model", metavar="NAME", help="The name that the server at --llm-url gives its model.")
@secret_option("--llm-key", help="The key for --llm-url.")
@option(
    "--llm-prompt-tokens",
    type=click.IntRange(300),
    default=LanguageModelOptions.prompt_tokens,
    help="The most tokens to send to the language model, for the question and its passages together.",
)
@option(
    "--llm-timeout",
    type=click.FloatRange(0, min_open=True),
    default=LanguageModelOptions.timeout,
    metavar="SECONDS",
    help="How long to wait for the language model to start its answer, or to send the next piece of it.",
)
@option(
    "--rerank-model",
    default=RERANK_MODEL,
    help="The cross-encoder model that reranks hits: a Hugging Face model id, or a local folder.",
)
@option(
    "--watch",
    type=click.Path(readable=False),  # A Path type makes click split the variable at colons.
    multiple=True,
    metavar="[NAME=]DIR",
    help="Index the folder DIR into the collection NAME (by default `library`) without copying its files, and follow its changes. The server remembers the folder at later starts. Can be given more than once.",
)
@option(
    "--include-secrets",
    is_flag=True,
    help="Also index the contents of private keys, .env files, credential files and exported passwords in watched folders and archives. Otherwise only their names are stored.",
)
@option(
    "--index-hours",
    type=parse_hours,
    metavar="FROM-TO",
    help="Index only between these local times, such as 23:00-07:00. Search works at all hours.",
)
@option("--demo", is_flag=True, help="Fill the collection `demo` from the bundled samples.")
@secret_option(
    "--api-key",
    help="The main key, which clients must send. If you give none and --host is a network address, the server makes a key, and `crossfind keys show` prints it.",
)
@secret_option("--read-key", help="A second key, which can search and read but not write.")
@option("--allow-remote", is_flag=True, help="Let other machines in without a key.")
@option(
    "--allow-local-files",
    is_flag=False,
    flag_value=_ANYWHERE,
    metavar="[DIR]",
    help="Let clients name the server's own files under DIR, as media to embed or as folders to watch. With no DIR, any path is allowed, but the server must listen on localhost.",
)
@option(
    "--cors-origin",
    multiple=True,
    help="Let web pages from this origin, such as https://app.example.com, call the server. Can be given more than once.",
)
@option("--tls-cert", type=FILE, help="Serve HTTPS with this certificate chain, in PEM format.")
@option("--tls-key", type=FILE, help="The private key of --tls-cert, in PEM format.")
@option(
    "--index-memory",
    type=size,
    help="The most memory that the vector search indexes may take, such as 2G. A collection whose index does not fit is searched more slowly, by a scan.  [default: a quarter of RAM]",
)
@option(
    "--thumbnail-cache",
    type=size,
    default="256M",
    help="The most disk space that cached thumbnails may take.",
)
@option(
    "--token-vocabulary",
    type=click.Choice(["cl100k_base", "model"]),
    help="How to read token ids that an embeddings request sends in place of text: as OpenAI's (cl100k_base) or as this model's. A request's own token_vocabulary overrides this.  [default: detected from the request]",
)
@option("--backup-dir", type=FOLDER, help="Write a verified backup into this folder each night.")
@option(
    "--backup-keep",
    type=click.IntRange(1),
    default=ServerSettings.backup_keep,
    help="How many nightly backups to keep.",
)
@option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning"]),
    default="info",
    help="How much the server logs.",
)
@_limit_flags
def serve(**given: Any) -> None:
    """Run the server, with its web page and its API."""
    for name in ("app", "index", "crossfind"):
        logging.getLogger(name).setLevel(given["log_level"].upper())
    settings = server_settings(given, _own_key)
    _run(settings, speech_options(given))


def _run(settings: ServerSettings, speech: SpeechOptions) -> None:
    _allow_many_connections()
    gc.disable()  # Imports make many objects and little garbage, so collecting would only slow the start.
    from app.api.listener import listen
    from app.models.embedder.loader import load_embedder
    from app.models.inference.model import ModelHost
    from app.models.recogniser import open_recogniser
    from index.store import Store

    # This comes first, so that a malformed --speech-url is reported before anything is opened.
    recogniser = open_recogniser(
        speech, settings.model, lambda: model.scheduler.embedder if model.scheduler else None
    )
    with (
        closing(Store(settings.data, settings.index_memory, settings.thumbnail_bytes)) as store,
        listen(settings) as listener,
        closing(ModelHost(partial(load_embedder, settings.model))) as model,
    ):
        from app.api import server  # The model loads meanwhile, in a thread of its own.

        gc.freeze()
        gc.enable()
        server.serve(settings, store, listener, model, recogniser)
