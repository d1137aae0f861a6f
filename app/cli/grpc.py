"""`crossfind grpc`."""

import asyncio
import os
from ipaddress import ip_network
from typing import Any, get_args

import click

from app.cli.options import model_flags, model_options, option, secret_option
from app.models.embedder.options import Vocabulary
from app.runtime.credentials import keep_secret
from app.runtime.extras import needing_extra
from app.settings import is_loopback
from index.errors import SetupError


@click.command()
@option("--addr", default="127.0.0.1:50051", metavar="HOST:PORT", help="The address to listen on.")
@secret_option("--api-key", help="The token that callers must send.  [default: $LOCALAI_GRPC_AUTH_TOKEN]")
@option(
    "--allow-from",
    multiple=True,
    metavar="ADDRESS",
    help="An IP address or network that may call without a token, such as LocalAI's address. All other callers then need the token. Can be given more than once.",
)
@option("--allow-remote", is_flag=True, help="Let other machines in without a token.")
@option(
    "--token-vocabulary",
    type=click.Choice(get_args(Vocabulary)),
    help="How to read token ids that LocalAI sends in place of text: as OpenAI's (cl100k_base) or as this model's. The model's options in LocalAI override this.  [default: detected from the ids]",
)
@model_flags
def grpc(
    addr: str,
    api_key: str | None,
    allow_from: tuple[str, ...],
    allow_remote: bool,
    token_vocabulary: Vocabulary | None,
    **given: Any,
) -> None:
    """Serve embeddings to LocalAI, as a gRPC backend."""
    keep_secret(localai_token := os.environ.pop("LOCALAI_GRPC_AUTH_TOKEN", ""))
    token = api_key or localai_token or None
    host, _, port = addr.rpartition(":")
    if not host or not port.isdecimal():
        raise SetupError(f"--addr is HOST:PORT, such as 127.0.0.1:50051, not {addr!r}.")
    try:
        networks = [ip_network(each, strict=False) for each in allow_from]
    except ValueError as error:
        raise SetupError(f"--allow-from is like 192.168.1.5 or 172.17.0.0/16, but {error}.") from error
    if not (is_loopback(host.strip("[]")) or token or networks or allow_remote):
        raise SetupError(
            f"--addr {addr} lets other machines in. Give LocalAI's address with --allow-from, "
            "set --api-key if it runs in distributed mode, or give --allow-remote to let anyone in."
        )
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC would log our errors a second time.
    with needing_extra("grpc", "The gRPC backend"):
        from app.localai.backend import Backend
        from app.localai.server import CallerRules, serve

    asyncio.run(
        serve(addr, CallerRules(token, networks), Backend(model_options(given), addr, token_vocabulary))
    )
