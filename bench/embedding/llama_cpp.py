"""llama.cpp's server as a contender, with the settings that make it fastest on a few cores."""

import base64
import io
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from app.models.embedder.gemma import patches, spec
from app.runtime.threads import cores
from bench.embedding.contenders import Contender, OverHttp, Turn
from bench.embedding.workloads import Input, Workload
from bench.server import HOST, free_port, running

_FLAGS = "--embeddings --offline --no-ui --no-warmup --fit off --no-cache-prompt --cache-ram 0"
_TEXT_FLAGS = "--parallel 4 --batch-size 1024 --ubatch-size 1024 --ctx-size 4096 --flash-attn on"
# It shrinks a picture to half of a batch.
_MEDIA_FLAGS = "--parallel 1 --batch-size 1024 --ubatch-size 1024 --ctx-size 1024 --flash-attn on"


@dataclass(frozen=True)
class Files:
    server: Path
    text: Path
    media: Path


class LlamaCpp:
    """Text and media have a server each, started on first use. So a start reads only the text tower, as ours does."""

    def __init__(self, files: Files, prompts: Mapping[str, str], processes: ExitStack) -> None:
        self._files, self._prompts, self._processes = files, prompts, processes
        self._servers: dict[bool, OverHttp] = {}

    def embed(self, workload: Workload, inputs: list[Input]) -> Turn:
        is_text = isinstance(inputs[0], str)
        if is_text not in self._servers:
            self._servers[is_text] = self._start(is_text)
        return self._servers[is_text].embed(workload, inputs)

    def _start(self, is_text: bool) -> OverHttp:
        port, files = free_port(), self._files
        command = [files.server.absolute(), "--model", files.text, "--host", HOST, "--port", port]
        command += [
            "--threads",
            cores(),
            *_FLAGS.split(),
            *(_TEXT_FLAGS if is_text else _MEDIA_FLAGS).split(),
        ]
        if not is_text:
            command += ["--mmproj", files.media, "--image-max-tokens", spec.IMAGE_BUDGET]
        self._processes.enter_context(running(command, port, "/health"))
        return OverHttp(port, self._fields)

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


@contextmanager
def launch(files: Files, prompts: Mapping[str, str]) -> Iterator[Contender]:
    with ExitStack() as processes:
        yield LlamaCpp(files, prompts, processes)


def version(files: Files) -> str:
    said = subprocess.run([files.server.absolute(), "--version"], capture_output=True, text=True, check=True)
    return "llama.cpp " + (said.stdout + said.stderr).partition("version: ")[2].partition("\n")[0]
