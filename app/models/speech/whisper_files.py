"""Where a Whisper model's files and graphs are."""

from pathlib import Path

from app.models.embedder.safetensors import Tensors
from app.models.embedder.side_models import Config, SideModel
from app.models.recogniser_options import SPEECH_REVISIONS

WHISPER = SideModel(
    "speech",
    ["whisper"],
    SPEECH_REVISIONS,
    Path(__file__).with_name("whisper_graphs.py"),
    "Speech is not transcribed",
    ["generation_config.json"],
)


def folders(model: str, cache: Path) -> tuple[Path, Path]:
    """Returns the folder of the model's files, and the folder of its graphs."""
    folder = WHISPER.folder(model)
    return folder, WHISPER.graphs(folder, cache, _write)


def _write(graphs: Path, weights: Tensors, config: Config) -> None:
    from app.models.speech.whisper_graphs import write_decoder, write_encoder

    write_encoder(graphs / "encoder", weights, config)
    write_decoder(graphs / "decoder", weights, config)
