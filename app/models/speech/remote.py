"""Has an OpenAI-compatible server transcribe speech. Some servers give no times, so stretches are short, and each is one phrase."""

from __future__ import annotations

import io
import time
import wave
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from index.errors import SetupError
from index.records.types import TimedText

if TYPE_CHECKING:
    import httpx

    from app.models.speech.stretches import Stretch

_ROUTE = "/audio/transcriptions"
_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 180  # A server may load its model at the first request.
_MOST_ANSWER_BYTES, _MOST_QUOTED_CHARACTERS = 1 << 20, 200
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
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        # The value is not quoted in these errors, as it may hold a password.
        if not is_valid or not url.isprintable() or "@" in parts.path + parts.query + parts.fragment:
            raise SetupError("--speech-url must be an address such as http://localhost:8080/v1.")
        if key and not (key.isascii() and key.isprintable() and " " not in key):
            raise SetupError("--speech-key may hold only ASCII letters, digits and punctuation.")
        base = parts.path.rstrip("/").removesuffix(_ROUTE)
        is_whole = base != parts.path.rstrip("/")
        # With no version in the path, "/v1" is added, unless the path names the route itself.
        if not is_whole and not any(step[:1] == "v" and step[1:2].isdigit() for step in base.split("/")):
            base += "/v1"
        self._url = parts._replace(path=base + _ROUTE, fragment="").geturl()
        self._name = f"The speech server at {parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._model, self._key = model, key
        self._secrets = [secret for secret in (key, parts.password, parts.query) if secret]

    @cached_property
    def _client(self) -> httpx.Client:
        import httpx

        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        return httpx.Client(headers=headers, timeout=httpx.Timeout(_ANSWER_SECONDS, connect=_CONNECT_SECONDS))

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        form = {"model": self._model, "response_format": "json"} | (
            {"language": language} if language else {}
        )
        status, body = self._post(form, _as_wav(stretch))
        if status != 200:
            raise self._fault(f"answered {status} ({self._quoted(body)})", _ADVICE.get(status, ""))
        try:
            text = " ".join(msgspec.json.decode(body, type=_Answer).text.split())
        except ValueError:
            raise self._fault(f"answered with no transcript ({self._quoted(body)})", _ADVICE[404]) from None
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
            with self._client.stream("POST", self._url, data=form, files=files) as response:
                for block in response.iter_bytes():
                    if len(body := body + block) > _MOST_ANSWER_BYTES:
                        raise self._fault("sent an answer that is too long for a transcript", _ADVICE[404])
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                return response.status_code, body
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise self._fault(f"did not answer within {_ANSWER_SECONDS} seconds") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise self._fault(f"cannot be reached ({self._quoted(str(error).encode())})") from None

    def _quoted(self, body: bytes) -> str:
        """A server may repeat the key in its error."""
        text = body.decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return (
            "".join(filter(str.isprintable, " ".join(text.split())))[:_MOST_QUOTED_CHARACTERS]
            or "nothing more"
        )

    def _fault(self, what: str, advice: str = "") -> SetupError:
        return SetupError(f"{self._name} {what}. {advice or 'Transcription goes on when it works again.'}")


def _as_wav(stretch: Stretch) -> bytes:
    from app.models.speech.stretches import RATE

    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, len(stretch.samples), "NONE", ""))
        writer.writeframes((stretch.samples.clip(-1, 1) * 32767).round().astype("<i2").tobytes())
    return file.getvalue()
