"""Serves the backend over gRPC. The .proto is compiled at each start, so no generated code can go stale."""

import asyncio
import hmac
import logging
import re
import signal
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from app.localai.backend import Backend, Fields
from index import errors
from index.resources import bundled

log = logging.getLogger(__name__)


_MESSAGE_BYTES = 50 << 20
_DRAIN_SECONDS = 30
_STATUSES = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.FAILED_PRECONDITION,
    errors.CrossfindError: grpc.StatusCode.UNAVAILABLE,
}


class CallerRules:
    """Decides who may call. LocalAI sends its token only in distributed mode, so a caller can also be allowed by address."""

    def __init__(self, token: str | None, networks: Sequence[IPv4Network | IPv6Network]) -> None:
        self._token = token
        self._networks = networks
        self._has_warned = False

    def refusal(self, peer: str, authorization: str) -> str | None:
        """Returns why the call is refused, or None if it is allowed.

        `peer` is as gRPC gives it: `ipv4:127.0.0.1:5000`, or `ipv6:%5B::1%5D:5000`.
        """
        if not self._token and not self._networks:
            return None
        if self._token and hmac.compare_digest(authorization.encode(), f"Bearer {self._token}".encode()):
            return None
        kind, _, rest = unquote(peer).partition(":")
        host = rest.rpartition(":")[0].strip("[]")
        if kind in ("ipv4", "ipv6") and any(ip_address(host) in network for network in self._networks):
            return None
        cause = "The token is missing or wrong." if self._token else "This address is not allowed."
        if authorization and self._token:
            return cause
        remedy = f"LocalAI sends no token to an external backend. To let it in, give --allow-from {host}."
        if not self._has_warned:  # LocalAI itself reports only that the backend is not ready.
            self._has_warned = True
            log.warning("A call was refused. %s %s", cause, remedy)
        return f"{cause} {remedy}"


def _service() -> Any:
    pool, folder = descriptor_pool.DescriptorPool(), bundled("app", "assets") / "localai"
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch) / "descriptors"
        protoc.main(["protoc", f"-I{folder}", f"--descriptor_set_out={compiled}", "backend.proto"])
        pool.Add(descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0])
    return pool.FindServiceByName("backend.Backend")


def _handler(method: Any, call: Callable[[Any], Awaitable[Fields]], access: CallerRules) -> Any:
    request_type, reply_type = map(message_factory.GetMessageClass, (method.input_type, method.output_type))

    async def answer(request: Any, context: Any) -> Any:
        sent = dict(context.invocation_metadata()).get("authorization", "")
        if refusal := access.refusal(context.peer(), sent):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, refusal)
        try:
            return reply_type(**await call(request))
        except errors.CrossfindError as error:
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            await context.abort(status, error.message)

    return grpc.unary_unary_rpc_method_handler(answer, request_type.FromString, reply_type.SerializeToString)


async def serve(address: str, access: CallerRules, backend: Backend) -> None:
    service = _service()
    handlers = {
        method.name: _handler(
            method, getattr(backend, re.sub("(?<=.)([A-Z])", r"_\1", method.name).lower()), access
        )
        for method in service.methods
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(service.full_name, handlers)],
        options=[("grpc.max_receive_message_length", _MESSAGE_BYTES), ("grpc.so_reuseport", 0)],
    )
    try:
        server.add_insecure_port(address)
    except RuntimeError as error:
        raise errors.SetupError(f"Cannot listen on {address}. Choose another --addr.") from error
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await server.start()
    log.info("Serving LocalAI's backend protocol at %s", address)
    await stopping.wait()
    await server.stop(_DRAIN_SECONDS)
    await backend.stop()
