"""The latest LoadModel, kept on disk. LocalAI does not repeat it for a backend that has restarted."""

import logging
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

log = logging.getLogger(__name__)


class LoadRequest(msgspec.Struct, frozen=True):
    model: str
    model_file: str
    threads: int
    options: list[str]

    @classmethod
    def of(cls, message: Any) -> "LoadRequest":
        return cls(message.Model, message.ModelFile, message.Threads, list(message.Options))


class LastLoad:
    """Saves the latest load request.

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
