"""Has an OpenAI-compatible server transcribe speech. Some servers give no times, so stretches are short, and each is one phrase."""

from __future__ import annotations

import io
import time
import wave
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from app.runtime.remote_server import RemoteServer
from index.errors import SetupError
from index.records.types import TimedText

if TYPE_CHECKING:
    import httpx

    from app.models.speech.stretches import Stretch

_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 180  # A server may load its model at the first request.
_MOST_ANSWER_BYTES = 1 << 20
_ADVICE = {
    400: "Check --speech-model, and give the collection a language if the server needs one.",
    401: "Check --speech-key.",
    403: "Check --speech-key.",
    404: "Check --speech-url and --speech-model.",
}


class _Answer(msgspec.Struct):
    text: str


class RemoteSpeech:
    workers = 1
    longest_seconds = 15

    def __init__(self, url: str, model: str, key: str | None) -> None:
        self._server, self._model = RemoteServer("--speech", url, key, "/audio/transcriptions"), model

    @cached_property
    def _client(self) -> httpx.Client:
        import httpx

        timeout = httpx.Timeout(_ANSWER_SECONDS, connect=_CONNECT_SECONDS)
        return httpx.Client(timeout=timeout, **self._server.client_settings)

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        form = {"model": self._model, "response_format": "json"} | (
            {"language": language} if language else {}
        )
        status, body = self._post(form, _as_wav(stretch))
        if status != 200:
            raise self._fault(f"answered {status} ({self._server.quoted(body)})", _ADVICE.get(status, ""))
        try:
            text = " ".join(msgspec.json.decode(body, type=_Answer).text.split())
        except ValueError:
            raise self._fault(
                f"answered with no transcript ({self._server.quoted(body)})", _ADVICE[404]
            ) from None
        if not any(map(str.isalnum, text)):
            return []
        return [TimedText(*stretch.recording_times(0, stretch.seconds), text)]

    def close(self) -> None:
        if client := self.__dict__.get("_client"):
            client.close()

    def _post(self, form: dict[str, str], sound: bytes) -> tuple[int, bytes]:
        import httpx

        body, deadline = b"", time.monotonic() + _ANSWER_SECONDS
        files = {"file": ("speech.wav", sound, "audio/wav")}
        try:
            with self._client.stream("POST", self._server.url, data=form, files=files) as response:
                for block in response.iter_bytes():
                    if len(body := body + block) > _MOST_ANSWER_BYTES:
                        raise self._fault("sent an answer that is too long for a transcript", _ADVICE[404])
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                return response.status_code, body
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise self._fault(f"did not answer within {_ANSWER_SECONDS} seconds") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise self._fault(f"cannot be reached ({self._server.quoted(str(error))})") from None

    def _fault(self, what: str, advice: str = "") -> SetupError:
        return SetupError(
            f"The speech server at {self._server.origin} {what}. {advice or 'Transcription goes on when it works again.'}"
        )


def _as_wav(stretch: Stretch) -> bytes:
    from app.models.speech.stretches import RATE

    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, len(stretch.samples), "NONE", ""))
        writer.writeframes((stretch.samples.clip(-1, 1) * 32767).round().astype("<i2").tobytes())
    return file.getvalue()
