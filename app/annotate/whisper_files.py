"""Finds or downloads a Whisper model, and keeps its graphs between starts."""

import hashlib
import json
import shutil
from pathlib import Path

from filelock import FileLock

from app import memory
from app.annotate.options import SPEECH_MODEL, SPEECH_REVISIONS
from app.embed.safetensors import Tensors
from index.errors import SetupError
from index.storage import durable

_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
_DEFINITIONS = ("whisper_graphs.py", "../embed/gemma/int8.py", "../embed/gemma/onnx_writer.py")


def model_folder(model: str) -> Path:
    """The network is used only for files that are not cached."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import try_to_load_from_cache

    from app.embed.gemma.download import download_file

    revision = SPEECH_REVISIONS.get(model)
    try:
        for name in _FILES:
            cached = try_to_load_from_cache(model, name, revision=revision)
            path = cached if isinstance(cached, str) else download_file(model, name, revision)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise SetupError(
            f"Speech is not transcribed until {model} can be downloaded ({cause}). "
            "Check the network, or give --speech-model a folder."
        ) from error
    return Path(path).parent


def graph_folder(folder: Path, cache: Path) -> Path:
    try:
        weights, config = Tensors(folder / _FILES[3]), json.loads((folder / _FILES[0]).read_bytes())
        if config["model_type"] != "whisper" or not all((folder / name).is_file() for name in _FILES):
            raise KeyError(", ".join(_FILES))
    except (OSError, ValueError, KeyError) as error:
        raise SetupError(
            f"--speech-model must be a whole copy of a Whisper model, such as {SPEECH_MODEL} ({error})."
        ) from error
    sources = b"".join((Path(__file__).parent / name).read_bytes() for name in _DEFINITIONS)
    home = cache / "speech" / weights.fingerprint()[:16]
    graphs = home / hashlib.sha256(sources).hexdigest()[:12]
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_suffix(".lock")):
            if not graphs.is_dir():
                shutil.rmtree(home, ignore_errors=True)
                _write(weights, config, graphs)
    except OSError as error:
        raise SetupError(
            f"Cannot write the speech model's graphs to the cache folder ({error.strerror}). "
            "Free some space, or choose another folder with --cache."
        ) from error
    return graphs


def _write(weights: Tensors, config: dict[str, object], graphs: Path) -> None:
    from app.annotate.whisper_graphs import write_decoder, write_encoder

    (unfinished := graphs.with_name("unfinished")).mkdir(parents=True)
    write_encoder(unfinished / "encoder", weights, config)
    write_decoder(unfinished / "decoder", weights, config)
    for file in unfinished.iterdir():
        durable.sync(file)
    durable.publish(unfinished, graphs)
    memory.trim()
