"""The speech models' files."""

from dataclasses import replace
from pathlib import Path

from app.models.embedder.options import SPEECH_REVISIONS
from app.models.embedder.side_models import SideModel

_HERE = Path(__file__).parent
_EMBEDDER = _HERE.parent / "embedder"

# Either kind of model. Both have the same files.
SPEECH = SideModel(
    "speech",
    ["parakeet_tdt", "whisper"],
    SPEECH_REVISIONS,
    _HERE / "whisper_graphs.py",
    "Speech is not transcribed",
    ["generation_config.json"],
)
WHISPER = replace(
    SPEECH,
    types=["whisper"],
    revisions={name: revision for name, revision in SPEECH_REVISIONS.items() if "whisper" in name},
)
PARAKEET = replace(
    SPEECH,
    types=["parakeet_tdt"],
    definition=_HERE / "parakeet_graphs.py",
    more_definitions=[
        *(_EMBEDDER / "gemma" / f"{name}.py" for name in ("fused", "kernel_graph", "onnx_graph")),
        _EMBEDDER / "kernels" / "program.py",
        *sorted((_EMBEDDER / "kernels" / "c").glob("*.[ch]")),
    ],
)


def is_parakeet(model: str) -> bool:
    """Raises NotDownloaded for a model that can only be told by its files."""
    if model in SPEECH_REVISIONS:
        return model not in WHISPER.revisions
    return SPEECH.contents(SPEECH.folder(model))[1]["model_type"] in PARAKEET.types
