"""Which model to run, and where."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from app.embed.gemma import spec
from app.threads import cores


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
