"""One client's connection, which is dropped if the client stalls."""

import asyncio
import socket
import struct
import sys
from contextlib import suppress
from typing import Any

import httptools

_LONGEST_HEAD = 1 << 18
_LOOKS = 4  # How often a blocked reply's progress is checked within `stall_seconds`.
_BYTES_ACKED = slice(120, 128)  # The position of tcpi_bytes_acked in Linux's struct tcp_info.


class Connection(asyncio.Protocol):
    """Stands between the socket and uvicorn's own protocol.

    uvicorn waits for ever for a request's headers and for a reply to be read, and takes headers of any size.
    """

    protocol_class: type[asyncio.Protocol]
    stall_seconds: float
    _head_bytes: int | None = 0  # None while a body is being read.
    _lacks_headers = False
    _deadline: asyncio.TimerHandle | None = None
    _next_look: asyncio.TimerHandle | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._protocol = self.protocol_class(*arguments, **options)
        self._loop = asyncio.get_running_loop()
        # uvicorn does not say where a request's headers end, so the bytes pass through a second parser.
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._socket = transport.get_extra_info("socket")
        self._protocol.connection_made(transport)
        self._expect_headers()

    def data_received(self, data: bytes) -> None:
        self._lacks_headers = self._head_bytes is not None
        if self._head_bytes is not None:
            if self._head_bytes > _LONGEST_HEAD:
                self._transport.close()
                return
            self._head_bytes += len(data)
        if self._parser:
            # uvicorn replies to these errors itself.
            with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
                self._parser.feed_data(data)
        if self._lacks_headers:  # Most headers arrive whole, and need no timer.
            self._expect_headers()
        self._protocol.data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes, self._lacks_headers = None, False
        self._stop_expecting()

    def on_message_complete(self) -> None:
        self._head_bytes = 0

    def eof_received(self) -> bool | None:
        return self._protocol.eof_received()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()
        self._watch_reader()

    def resume_writing(self) -> None:
        self._stop_watching()
        self._protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        self._stop_expecting()
        self._parser = None  # Breaks the reference cycle between the parser and this object.
        self._protocol.connection_lost(exc)

    def _expect_headers(self) -> None:
        self._deadline = self._deadline or self._loop.call_later(self.stall_seconds, self._transport.close)

    def _stop_expecting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _progress(self) -> tuple[int, bytes]:
        """Returns a value that changes whenever the client reads part of the reply.

        It includes TCP's count of acknowledged bytes, because the kernel buffers megabytes: with a slow reader, our own
        write buffer may not shrink for minutes.
        """
        acknowledged = b""
        if sys.platform == "linux":
            with suppress(OSError):
                info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_ACKED.stop)
                acknowledged = info[_BYTES_ACKED]
        return self._transport.get_write_buffer_size(), acknowledged

    def _watch_reader(self, before: tuple[int, bytes] | None = None, idle_looks: int = 0) -> None:
        progress = self._progress()
        idle_looks = idle_looks + 1 if progress == before else 0
        if idle_looks < _LOOKS:
            self._next_look = self._loop.call_later(
                self.stall_seconds / _LOOKS, self._watch_reader, progress, idle_looks
            )
            return
        with suppress(OSError):  # Closes with a TCP reset, so that the kernel discards its buffered data too.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._transport.abort()

    def _stop_watching(self) -> None:
        if self._next_look:
            self._next_look.cancel()
            self._next_look = None
