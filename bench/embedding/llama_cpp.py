"""llama.cpp's server as a contender, with the settings that make it fastest on a few cores."""

import base64
import io
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from PIL import Image

from app.models.embedder.gemma import patches, spec
from app.runtime.threads import cores
from bench.embedding.contenders import Contender, OverHttp, Turn
from bench.embedding.workloads import Input, Workload
from bench.server import HOST, free_port, running

_FLAGS = "--embeddings --offline --no-ui --no-warmup --fit off --no-cache-prompt --cache-ram 0"
_TEXT_FLAGS = "--parallel 4 --batch-size 1024 --ubatch-size 1024 --ctx-size 4096"
# It shrinks a picture to half of a batch.
_MEDIA_FLAGS = "--parallel 1 --batch-size 1024 --ubatch-size 1024 --ctx-size 1024"
_TRIAL_SECONDS = 2.0


@dataclass(frozen=True)
class Files:
    server: Path
    texts: Sequence[Path]  # The same tower, in different types of weights.
    media: Sequence[Path]


@dataclass(frozen=True)
class Settings:
    text: Path
    media: Path | None  # Text has a server with no other tower, so that a start reads as little as ours.
    flash_attention: str

    def __str__(self) -> str:
        names = " and ".join(path.name for path in (self.text, self.media) if path)
        return f"{names}, flash attention {self.flash_attention}"


class LlamaCpp:
    """Which settings are fastest depends on the CPU and the input, so each workload's warm-up tries them all."""

    def __init__(self, files: Files, prompts: Mapping[str, str]) -> None:
        self._files, self._prompts = files, prompts
        self.chosen: dict[Workload, Settings] = {}

    @contextmanager
    def launch(self) -> Iterator[Contender]:
        with ExitStack() as processes:
            server = cache(lambda settings: processes.enter_context(self._serving(settings)))

            def embed(workload: Workload, inputs: list[Input]) -> Turn:
                if workload not in self.chosen:
                    trial = partial(self._trial, workload, inputs)
                    self.chosen[workload] = min(self._choices(isinstance(inputs[0], str)), key=trial)
                return server(self.chosen[workload]).embed(workload, inputs)

            yield SimpleNamespace(embed=embed)

    def _choices(self, is_text: bool) -> list[Settings]:
        media = [None] if is_text else self._files.media
        return [Settings(*each) for each in product(self._files.texts, media, ("on", "off"))]

    def _trial(self, workload: Workload, inputs: list[Input], settings: Settings) -> float:
        """llama.cpp remembers no result, so a short trial is repeated."""
        start, times = time.perf_counter(), []
        with self._serving(settings) as server:
            while sum(times) < _TRIAL_SECONDS:
                times.append(server.embed(workload, inputs).seconds)
                if workload.from_launch:
                    times = [time.perf_counter() - start]
                    break
        print(f"{workload.label}, trial: {settings} {min(times):.3f} s", file=sys.stderr)
        return min(times)

    @contextmanager
    def _serving(self, settings: Settings) -> Iterator[OverHttp]:
        port = free_port()
        command = [self._files.server.absolute(), "--model", settings.text, "--host", HOST, "--port", port]
        command += ["--threads", cores(), "--flash-attn", settings.flash_attention, *_FLAGS.split()]
        command += (_MEDIA_FLAGS if settings.media else _TEXT_FLAGS).split()
        if settings.media:
            command += ["--mmproj", settings.media, "--image-max-tokens", spec.IMAGE_BUDGET]
        with running(command, port, "/health"):
            yield OverHttp(port, self._fields)

    def _fields(self, workload: Workload, inputs: list[Input]) -> dict[str, Any]:
        prompt = self._prompts[workload.prompt_name] if workload.prompt_name else ""
        return {"input": [prompt + each if isinstance(each, str) else _content(each) for each in inputs]}


def _content(medium: dict[str, str]) -> dict[str, Any]:
    if "audio" in medium:
        return {
            "content": [{"type": "input_audio", "input_audio": {"data": medium["audio"], "format": "wav"}}]
        }
    # llama.cpp does not enlarge a small picture to the model's grid, and would embed fewer tokens.
    with Image.open(io.BytesIO(base64.b64decode(medium["image"]))) as image:
        pixels = patches.fitted(image.convert("RGB"), spec.IMAGE_BUDGET)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"content": [{"type": "image_url", "image_url": {"url": url}}]}


def version(files: Files) -> str:
    said = subprocess.run([files.server.absolute(), "--version"], capture_output=True, text=True, check=True)
    return "llama.cpp " + (said.stdout + said.stderr).partition("version: ")[2].partition("\n")[0]
