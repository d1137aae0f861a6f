"""Which models to run, and where."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path

from app.models.embedder.gemma import spec
from app.runtime.threads import cores

Vocabulary = Literal["cl100k_base", "model"]  # Whose token ids a client sends.

SPEECH_MODEL = "nvidia/parakeet-tdt-0.6b-v3"
SERVED_SPEECH_MODEL = "whisper-1"  # The name that OpenAI uses, which many other servers accept.
SECOND_SPEECH_MODEL = "openai/whisper-small"
SPEECH_REVISIONS = {
    SPEECH_MODEL: "541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
    SECOND_SPEECH_MODEL: "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
}

RERANK_MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
RERANK_REVISIONS = {
    RERANK_MODEL: "1427fd652930e4ba29e8149678df786c240d8825",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}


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


@dataclass(frozen=True)
class SpeechOptions:
    model: str = SPEECH_MODEL  # With a `url`, the name that the server knows its model by.
    second_model: str | None = SECOND_SPEECH_MODEL  # For the languages that Parakeet does not know.
    url: str | None = field(default=None, repr=False)  # It may hold a password.
    key: str | None = field(default=None, repr=False)


def speech_options(flags: Mapping[str, Any]) -> SpeechOptions:
    url, second = flags.get("speech_url") or None, flags.get("second_speech_model") or SECOND_SPEECH_MODEL
    model = flags["speech_model"] or (SERVED_SPEECH_MODEL if url else SPEECH_MODEL)
    return SpeechOptions(model, None if second == "none" else second, url, flags.get("speech_key") or None)
