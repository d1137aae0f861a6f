"""Keeps the CPU's graphs between starts."""

import functools
import hashlib
import logging
import shutil
from pathlib import Path

from filelock import FileLock

from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.precision import Arithmetic
from app.models.embedder.kernels import compiler
from index.errors import SetupError
from index.resources import bundled
from index.storage import durable

log = logging.getLogger(__name__)

_DEFINITIONS = (
    "audio",
    "balances",
    "cpu_graphs",
    "fused",
    "graph",
    "int8",
    "kernel_graph",
    "mel",
    "onnx_graph",
    "onnx_writer",
    "rope",
    "spec",
    "text",
    "transformer",
    "vision",
    "../kernels/program",
)


@functools.cache
def _definitions_digest() -> str:
    """Hashes the code that writes graphs, for the cache folder's name, so that an upgrade never runs a stale graph."""
    sources = [Path(__file__).parent / f"{module}.py" for module in _DEFINITIONS]
    sources += sorted((bundled("app", "assets") / "balances").glob("*.npy"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + compiler.digest().encode()).hexdigest()[
        :12
    ]


def cached_graph(cache: Path, checkpoint: Checkpoint, tower: str, arithmetic: Arithmetic) -> Path:
    home = cache / "graphs" / checkpoint.fingerprint[:16]
    folder = home / f"{tower}-{arithmetic.kernels or arithmetic.precision}-{_definitions_digest()}"
    if not _is_whole(folder):
        try:
            home.mkdir(parents=True, exist_ok=True)
            with FileLock(home / f"{tower}.lock"):
                if not _is_whole(folder):
                    _build(checkpoint, tower, arithmetic, folder)
        except OSError as error:
            raise SetupError(
                f"Cannot write the {tower} graph to the cache folder ({error.strerror}). "
                "Free some space, or choose another folder with --cache."
            ) from error
    return folder / "graph"


def _sizes(folder: Path) -> str:
    return " ".join(str((folder / name).stat().st_size) for name in ("graph", "graph.weights"))


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / "sizes").read_text() == _sizes(folder)
    except OSError:
        return False


def _build(checkpoint: Checkpoint, tower: str, arithmetic: Arithmetic, folder: Path) -> None:
    from app.models.embedder.gemma.cpu_graphs import write_graph  # A warm start need not import the writers.

    log.info("Writing the %s graph in %s; this happens once", tower, arithmetic.precision)
    kind = folder.name.rpartition("-")[0]
    for other in folder.parent.glob(f"{tower}-*-*"):
        if other.name.startswith(f"{kind}-") or not other.name.endswith(_definitions_digest()):
            shutil.rmtree(other)
    unfinished = folder.with_name(f"{kind}-unfinished")
    unfinished.mkdir()
    write_graph(checkpoint, tower, arithmetic, unfinished / "graph")
    (unfinished / "sizes").write_text(_sizes(unfinished))
    for file in unfinished.iterdir():
        durable.sync(file)
    durable.publish(unfinished, folder)
