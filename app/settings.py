"""How a server is set up."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path

from app.models.embedder.options import RERANK_MODEL, ModelOptions, Vocabulary
from app.models.language_model import LanguageModelOptions
from app.runtime.credentials import check_key
from app.runtime.hours import Hours
from app.runtime.limits import Limits
from index.errors import SetupError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class ServerSettings:
    data: Path
    host: str = "127.0.0.1"
    port: int = 8010
    api_key: str | None = field(default=None, repr=False)
    read_key: str | None = field(default=None, repr=False)
    allow_remote: bool = False
    cors_origins: tuple[str, ...] = ()
    local_files: Path | None = None  # Media may be paths under this folder.
    watch: tuple[tuple[str, Path], ...] = ()  # Pairs of a collection's name and an absolute path.
    include_secrets: bool = False
    thumbnail_bytes: int = 256 << 20
    tls_cert: Path | None = None
    tls_key: Path | None = None
    index_memory: int = 1 << 30
    demo: bool = False
    token_vocabulary: Vocabulary | None = None
    backup_dir: Path | None = None
    backup_keep: int = 7
    index_hours: Hours | None = None
    rerank_model: str = RERANK_MODEL
    model: ModelOptions = field(default_factory=ModelOptions)
    language_model: LanguageModelOptions = field(default_factory=LanguageModelOptions)
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        for name, key in (("--api-key", self.api_key), ("--read-key", self.read_key)):
            if key is not None:
                check_key(key, name)
        if self.read_key and self.api_key in (None, self.read_key):
            raise SetupError(
                "--read-key needs a different --api-key beside it, for writing. Give both flags, with two different keys."
            )
        if not self.language_model.url and (self.language_model.model or self.language_model.key):
            raise SetupError("--llm-model and --llm-key need --llm-url.")
        if self.tls_key and not self.tls_cert:
            raise SetupError("--tls-key needs --tls-cert.")
        if is_loopback(self.host):
            return
        if not self.api_key and not self.allow_remote:
            raise SetupError(
                f"--host {self.host} lets other machines in. Set --api-key, or give --allow-remote to let them in without a key."
            )
        if self.local_files and self.local_files == self.local_files.parent:
            raise SetupError(
                "On a network address, --allow-local-files needs a folder, so that clients cannot read every file. Write --allow-local-files DIR."
            )
