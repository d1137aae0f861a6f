"""The speech and rerank models: finding their files, caching their graphs between starts, and opening the graphs."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from app.models.embedder.download_progress import NotDownloaded, Steps
from app.models.embedder.hub_cache import cached_folder
from app.models.embedder.hub_secrets import cause_of, check_endpoint
from app.models.embedder.safetensors import Tensors
from app.runtime import memory
from index.errors import SetupError
from index.storage import durable

Config = dict[str, Any]

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_WRITERS = [Path(__file__).parent / "gemma" / name for name in ("int8.py", "onnx_writer.py")]


@dataclass(frozen=True)
class SideModel:
    name: str  # As in its flag, --NAME-model.
    types: Sequence[str]  # The values of `model_type` that its graphs are written for.
    revisions: Mapping[str, str]  # By hub id. The first is the default.
    definition: Path  # The source file that writes its graphs.
    consequence: str  # What does not work without the model, for error messages.
    more_files: Sequence[str] = ()
    more_definitions: Sequence[Path] = ()  # Other source files that its graphs depend on.

    def folder(self, model: str) -> Path:
        if folder := self.cached(model):
            return folder
        raise NotDownloaded(f"{self.consequence} until {model} has been downloaded.", param=model)

    def download(self, model: str) -> Steps:
        """Downloads the model's files. The network is used only for files that are not cached."""
        if self.cached(model):
            return
        check_endpoint()
        from app.models.embedder.gemma.download import download_files

        try:
            yield from download_files(
                model, self.name, (*self.more_files, *_FILES), self.revisions.get(model)
            )
        except Exception as error:
            raise SetupError(
                f"{self.consequence} until {model} can be downloaded ({cause_of(error)}). "
                f"Check the network, or give --{self.name}-model a folder."
            ) from None

    def cached(self, model: str) -> Path | None:
        return cached_folder(model, (*self.more_files, *_FILES), self.revisions.get(model))

    def contents(self, folder: Path) -> tuple[Tensors, Config]:
        files = (*self.more_files, *_FILES)
        try:
            weights, config = Tensors(folder / _FILES[2]), json.loads((folder / _FILES[0]).read_bytes())
            if config["model_type"] not in self.types or not all((folder / n).is_file() for n in files):
                raise KeyError(", ".join(files))
        except (OSError, ValueError, KeyError) as error:
            raise self._unusable(error) from error
        return weights, config

    def graphs(
        self, folder: Path, cache: Path, write: Callable[[Path, Tensors, Config], None], kind: str = ""
    ) -> Path:
        """Returns the folder of the model's cached graphs, which `write` fills the first time. Each `kind` is kept apart."""
        weights, config = self.contents(folder)
        sources = b"".join(path.read_bytes() for path in (self.definition, *self.more_definitions, *_WRITERS))
        home = cache / self.name / (weights.fingerprint()[:16] + kind)
        graphs = home / hashlib.sha256(sources).hexdigest()[:12]
        try:
            home.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(home.with_suffix(".lock")):
                if not graphs.is_dir():
                    shutil.rmtree(home, ignore_errors=True)
                    (unfinished := home / "unfinished").mkdir(parents=True)
                    write(unfinished, weights, config)
                    for file in unfinished.iterdir():
                        durable.sync(file)
                    durable.publish(unfinished, graphs)
                    memory.trim()
        except KeyError as error:
            raise self._unusable(error) from error
        except OSError as error:
            raise SetupError(
                f"Cannot write the {self.name} model's graphs to the cache folder ({error.strerror}). "
                "Free some space, or choose another folder with --cache."
            ) from error
        return graphs

    def _unusable(self, error: Exception) -> SetupError:
        example = next(iter(self.revisions))
        return SetupError(f"--{self.name}-model must be a whole copy of a model like {example} ({error}).")


def open_session(graph: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.enable_cpu_mem_arena = False  # The arena would keep the memory of the largest input.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The OCR text detector produces many denormal floats, which would take a third of its time.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
