"""Keeps the CPU's graphs between starts."""

import hashlib
import logging
import shutil
from pathlib import Path

from filelock import FileLock

from app.embed.gemma.checkpoint import Checkpoint
from index.errors import SetupError
from index.storage import durable

log = logging.getLogger(__name__)

_DEFINITIONS = (
    "audio",
    "cpu_graphs",
    "fused",
    "graph",
    "int8",
    "mel",
    "rope",
    "spec",
    "text",
    "transformer",
    "vision",
)


def _definitions_digest() -> str:
    """Changes with the code that writes graphs, so that an upgrade never runs a stale one."""
    sources = (Path(__file__).with_name(f"{module}.py").read_bytes() for module in _DEFINITIONS)
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def cached_graph(cache: Path, checkpoint: Checkpoint, tower: str, precision: str) -> Path:
    home = cache / "graphs" / checkpoint.fingerprint[:16]
    folder = home / f"{tower}-{precision}-{_definitions_digest()}"
    if not _is_whole(folder):
        try:
            home.mkdir(parents=True, exist_ok=True)
            with FileLock(home / f"{tower}.lock"):
                if not _is_whole(folder):
                    _build(checkpoint, tower, precision, folder)
        except OSError as error:
            raise SetupError(
                f"Cannot write the {tower} graph to the cache folder ({error.strerror}). "
                "Free some space, or choose another folder with --cache."
            ) from error
    return folder / "graph.onnx"


def _sizes(folder: Path) -> str:
    return " ".join(str((folder / name).stat().st_size) for name in ("graph.onnx", "graph.weights"))


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / "sizes").read_text() == _sizes(folder)
    except OSError:
        return False


def _build(checkpoint: Checkpoint, tower: str, precision: str, folder: Path) -> None:
    from app.embed.gemma.cpu_graphs import WRITERS  # A warm start need not import onnx.

    log.info("Writing the %s graph in %s; this happens once", tower, precision)
    for stale in folder.parent.glob(f"{tower}-{precision}-*"):
        shutil.rmtree(stale)
    unfinished = folder.with_name(f"{tower}-{precision}-unfinished")
    unfinished.mkdir()
    WRITERS[tower](checkpoint, unfinished / "graph.onnx", precision)
    (unfinished / "sizes").write_text(_sizes(unfinished))
    for file in unfinished.iterdir():
        durable.sync(file)
    durable.publish(unfinished, folder)
