"""The published bundle's own runtime, `Eg2`, as an Embedder.

It cuts what is too long and has prompts of its own, so inputs are measured and prompted here first.
"""

import atexit
import importlib.util
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from app.embed.card.bundle import Bundle
from app.embed.devices.axcl import WHEEL, quietly
from app.embed.devices.card_access import CardAbsent, Ownership, Turns
from app.embed.embedder import Lane, ModelInfo, Prepared
from app.embed.gemma import mel, spec
from app.embed.gemma.embedder import GemmaEmbedder, Parts
from app.embed.gemma.sequence import Sequencer, TokenSequence
from app.embed.inputs import Input, Picture, Sound, Video
from index.errors import DeviceFault, InvalidInput, SetupError
from index.vectors import Floats

log = logging.getLogger(__name__)

_MAX_TOKENS, _MAX_FRAMES = 1024, 1120
_MODALITIES = ("text", "image", "video", "audio")


class _ScriptSequencer(Sequencer):
    """What the script can take becomes its arguments. The rest stays a sequence, for the CPU."""

    def prepare(self, item: Input) -> Prepared:
        prepared = super().prepare(item)
        sequence: TokenSequence = prepared.payload
        if prepared.tokens > _MAX_TOKENS or any(
            m.mel is not None and len(m.mel) > _MAX_FRAMES for m in sequence.media
        ):
            return prepared  # The sequencer has let it through, so the CPU is there.
        texts = [segment for segment in item.segments if isinstance(segment, str)]
        has_video = any(isinstance(segment, Video) for segment in item.segments)
        if not has_video and not self.has_control_tokens(item.prefix + "".join(texts)):
            return replace(prepared, payload=self._arguments(item, sequence))
        if self._max_frames is None:  # The CPU is there.
            return prepared
        raise InvalidInput(
            f"The bundle's own runtime cannot take {'a video' if has_video else 'text with control tokens'}. "
            "Run `crossfind doctor --device cpu` once, which downloads the weights that the CPU needs for it."
        )

    def _arguments(self, item: Input, sequence: TokenSequence) -> dict[str, Any]:
        marks = {Picture: "<|image|>", Sound: "<|audio|>"}
        text: str | None = item.prefix + "".join(
            s if isinstance(s, str) else marks[type(s)] for s in item.segments
        )
        if not sequence.media and item.truncation:
            text = self.text_of(sequence)
        elif len(item.segments) == len(sequence.media) == 1:
            text = None
        # Pictures are at their final size already, which keeps a queue of them small.
        images = [Image.fromarray(medium.pixels) for medium in sequence.media if medium.pixels is not None]
        sounds = [segment.samples for segment in item.segments if isinstance(segment, Sound)]
        return {"text": text, "images": images, "audios": sounds}


class HostScriptEmbedder:
    bulk_workers = 2
    batch_tokens = 128

    def __init__(self, bundle: Bundle, cpu: Parts | None, *, text_only: bool) -> None:
        self._towers = ("text",) if text_only else ("text", "vision", "audio")
        self._bundle = bundle
        self._cpu = cpu and GemmaEmbedder(cpu, bulk_workers=1, batch_tokens=self.batch_tokens)
        max_tokens = spec.MAX_TOKENS if cpu else _MAX_TOKENS
        self.info = ModelInfo(
            *bundle.identity,
            spec.DIMENSIONS,
            ("text",) if text_only else _MODALITIES,
            max_tokens,
            (spec.IMAGE_BUDGET,),
        )
        # A video's frames have a smaller budget than the script's one, so they can only go to the CPU.
        measured = replace(self.info, image_budgets=(spec.FRAME_BUDGET, spec.IMAGE_BUDGET))
        self.preparer = _ScriptSequencer(bundle.tokenizer, measured, None if cpu else _MAX_FRAMES)
        self._turns = Turns()
        self._ownership = Ownership(0)
        self._runtime: Any = None
        atexit.register(self.close)
        try:
            self._runtime = self._open()
        except BaseException:
            self.close()
            raise

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> Floats:
        return np.stack(
            [
                self._cpu.embed([prepared], lane)[0]
                if self._cpu and isinstance(prepared.payload, TokenSequence)
                else self._encode(prepared.payload, lane)
                for prepared in batch
            ]
        )

    def status(self) -> dict[str, Any]:
        limits: dict[str, dict[str, Any]] = {
            "text": {"max_tokens": _MAX_TOKENS},
            "vision": {"max_tokens": spec.IMAGE_BUDGET},
            "audio": {
                "max_tokens": mel.token_count(_MAX_FRAMES),
                "max_seconds": _MAX_FRAMES / mel.FRAMES_PER_SECOND,
            },
        }
        overflow = (
            {name: {"overflow": tower} for name, tower in self._cpu.status()["towers"].items()}
            if self._cpu
            else {}
        )
        towers = {
            name: {"device": "axcl", **limit, **overflow.get(name, {})} for name, limit in limits.items()
        }
        return {"device": "axcl", "runtime": "eg2_host.py", "towers": towers}

    def close(self) -> None:
        with self._turns.take(urgent=True):
            self._drop_runtime()
            self._ownership.release()
        atexit.unregister(self.close)

    def _encode(self, arguments: dict[str, Any], lane: Lane) -> Floats:
        with self._turns.take(urgent=lane.urgent):
            lane.check()
            try:
                self._runtime = self._runtime or self._open()
                answer = self._runtime.encode(**arguments, prompt=None, dim=self.info.width)
                vector = np.asarray(answer, np.float32).reshape(self.info.width)
                if np.isfinite(vector).all():
                    return vector
                cause = "it returned NaN or infinity"
            except Exception as error:
                cause = str(error).rstrip(".")
            log.error("The card failed: %s. The bundle's runtime will be reloaded.", cause)
            self._drop_runtime()
        raise DeviceFault(f"The card failed: {cause}. If it keeps failing, check axcl-smi and dmesg.")

    def _open(self) -> Any:
        script = self._bundle.host_script
        module_spec = importlib.util.spec_from_file_location("eg2_host", script)
        assert script and module_spec and module_spec.loader
        if str(script.parent) not in sys.path:
            sys.path.append(str(script.parent))  # For the modules beside it.
        try:
            with quietly():
                module = sys.modules["eg2_host"] = importlib.util.module_from_spec(module_spec)
                module_spec.loader.exec_module(module)
                return module.Eg2(str(self._bundle.folder), load=self._towers)
        except ModuleNotFoundError as error:
            wanted = WHEEL if error.name == "axengine" else f"(the package that has {error.name})"
            raise CardAbsent(
                f"{script} needs {error.name}. Run: {sys.executable} -m pip install {wanted}"
            ) from None
        except FileNotFoundError as error:
            raise SetupError(
                f"The bundle lacks {error.filename or error}. Download all of it again."
            ) from None
        except Exception as error:
            raise CardAbsent(
                f"{script} cannot start ({error}). Check the driver and the card with axcl-smi."
            ) from None

    def _drop_runtime(self) -> None:
        runtime, self._runtime = self._runtime, None
        if runtime:
            with suppress(Exception):  # A dead card has nothing left to free.
                runtime.close()
