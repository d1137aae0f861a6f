"""Which model to run, and where."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from app.models.embedder.gemma import spec
from app.runtime.threads import cores

Vocabulary = Literal["cl100k_base", "model"]  # Whose token ids a client sends.


@dataclass(frozen=True)
class ModelOptions:
    model: str = spec.MODEL
    device: str = "auto"
    assets: Path | None = None
    bundle_script: str = "auto"
    precision: str = "auto"
    kernels: str = "auto"
    text_only: bool = False
    threads: int = field(default_factory=cores)
    cache: Path = field(default_factory=partial(user_cache_path, "crossfind"))
    runtime: str = "auto"
    trust_remote_code: bool = False
    model_task: str | None = None
    ray_address: str | None = None
    replicas: int | None = None
    card_process: bool = False  # Whether a child process owns the card, as it does for every command.
