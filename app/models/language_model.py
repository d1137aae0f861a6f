"""Streams an answer from the owner's OpenAI-compatible language model."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from app.runtime.remote_server import RemoteServer
from index.errors import CrossfindError

if TYPE_CHECKING:
    import httpx

Message = dict[str, str]

_CONNECT_SECONDS = 10
_MOST_ERROR_BYTES, _MOST_BYTES = 1 << 16, 8 << 20
_TOO_LONG = re.compile(r"(?i)context[ _](length|size|window)|too (long|many tokens)|maximum (prompt|input)")
_ADVICE = {
    400: "Check --llm-model.",
    401: "Check --llm-key.",
    403: "Check --llm-key.",
    404: "Check --llm-url and --llm-model.",
}


class ModelFailed(CrossfindError):
    code = "llm_failed"


class ModelTooSlow(ModelFailed):
    code = "llm_timeout"


class AnswerCutOff(ModelFailed):
    code = "llm_cut_off"


class PromptTooLong(ModelFailed):
    code = "llm_prompt_too_long"


@dataclass(frozen=True)
class LanguageModelOptions:
    url: str | None = field(default=None, repr=False)
    model: str | None = None
    key: str | None = field(default=None, repr=False)
    prompt_tokens: int = 3000
    timeout: float = 120  # The longest wait for the answer to start or to go on, in seconds.


class _Words(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    delta: _Words | None = None
    message: _Words | None = None  # From a server that does not stream.
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    error: Any = None


class LanguageModel:
    def __init__(self, options: LanguageModelOptions) -> None:
        assert options.url
        self.options = options
        self._server = RemoteServer("--llm", options.url, options.key, "/chat/completions")

    async def answer(self, messages: Sequence[Message]) -> AsyncGenerator[str, None]:
        """Yields the answer in pieces. Closing the generator closes the connection, which makes the server stop."""
        import httpx

        request = {"messages": messages, "stream": True} | (
            {"model": model} if (model := self.options.model) else {}
        )
        timeout = httpx.Timeout(self.options.timeout, connect=_CONNECT_SECONDS)
        # Making a client loads the system's certificates, which would hold up the event loop.
        client = await asyncio.to_thread(httpx.AsyncClient, timeout=timeout, **self._server.client_settings)
        has_begun = False
        try:
            async with client, client.stream("POST", self._server.url, json=request) as reply:
                await self._check(reply)
                has_begun = True
                async with aclosing(self._pieces(reply)) as pieces:
                    async for piece in pieces:
                        yield piece
        except (httpx.ReadTimeout, httpx.WriteTimeout, TimeoutError):
            waited = f"sent nothing for {self.options.timeout:g} seconds"
            raise ModelTooSlow(self._said(waited, "If it is only slow, raise --llm-timeout.")) from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            if has_begun:
                raise AnswerCutOff(self._said("broke off its answer")) from None
            cause = self._server.quoted(str(error) or type(error).__name__)
            raise ModelFailed(
                self._said(f"cannot be reached ({cause})", "Start it, or check --llm-url.")
            ) from None

    async def _check(self, reply: httpx.Response) -> None:
        if reply.status_code == 200:
            return
        body = self._server.quoted(await anext(reply.aiter_bytes(_MOST_ERROR_BYTES), b""))
        what = f"answered {reply.status_code} ({body})"
        if _TOO_LONG.search(body):
            raise PromptTooLong(self._said(what, "Lower --llm-prompt-tokens."))
        raise ModelFailed(self._said(what, _ADVICE.get(reply.status_code, "")))

    async def _pieces(self, reply: httpx.Response) -> AsyncGenerator[str, None]:
        async with aclosing(self._events(reply)) as events:
            while (data := await self._next(events)) is not None:
                if data == "[DONE]":
                    return
                for choice in self._choices(data)[:1]:
                    if (words := choice.delta or choice.message) and words.content:
                        yield words.content
                    if choice.finish_reason in ("length", "content_filter"):
                        advice = "Give it a larger context, or lower --llm-prompt-tokens." * (
                            choice.finish_reason == "length"
                        )
                        raise AnswerCutOff(
                            self._said(f"stopped its answer early ({choice.finish_reason})", advice)
                        )
                    if choice.finish_reason or choice.message:
                        return
        raise AnswerCutOff(self._said("broke off its answer"))

    async def _next(self, events: AsyncGenerator[str, None]) -> str | None:
        # Not `wait_for`, which in Python 3.11 ignores a cancellation that comes together with an event.
        async with asyncio.timeout(self.options.timeout):
            return await anext(events, None)

    async def _events(self, reply: httpx.Response) -> AsyncGenerator[str, None]:
        """Yields the data of each server-sent event. Comments that only keep the connection open are left out."""
        is_stream, unread = "event-stream" in reply.headers.get("content-type", ""), b""
        async for block in reply.aiter_bytes():
            if reply.num_bytes_downloaded > _MOST_BYTES:
                raise AnswerCutOff(self._said("did not end its answer"))
            unread += block
            if is_stream:
                *lines, unread = unread.split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        yield line[5:].decode(errors="replace").strip()
        if not is_stream:
            yield unread.decode(errors="replace")

    def _choices(self, data: str) -> list[_Choice]:
        try:
            chunk = msgspec.json.decode(data, type=_Chunk)
        except ValueError:
            what = f"sent something that is not a chat completion ({self._server.quoted(data)})"
            raise ModelFailed(self._said(what, _ADVICE[404])) from None
        if chunk.error:
            raise ModelFailed(self._said(f"failed ({self._server.quoted(msgspec.json.encode(chunk.error))})"))
        return chunk.choices or []

    def _said(self, what: str, advice: str = "") -> str:
        return f"The language model at {self._server.origin} {what}. {advice}".strip()
