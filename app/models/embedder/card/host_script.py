"""The published bundle's own runtime, `Eg2`, as an Embedder.

The bundle's eg2_server.py is the only record of how to call it, so every call here is one that it makes too.
`Eg2` cuts what is too long, so inputs are measured here first.
"""

import atexit
import hashlib
import importlib.util
import logging
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from app.models.embedder.card.bundle import Bundle
from app.models.embedder.devices.axcl import WHEEL, quietly
from app.models.embedder.devices.card_access import CardAbsent, Ownership, Turns
from app.models.embedder.gemma import mel, spec
from app.models.embedder.gemma.embedder import GemmaEmbedder, Parts
from app.models.embedder.gemma.sequence import Layout, Sequencer, TokenSequence
from app.models.embedder.inputs import SAMPLE_RATE, Input, Picture, Sound, Video
from app.models.embedder.interface import Lane, ModelInfo, Prepared
from index.errors import DeviceFault, InvalidInput, SetupError
from index.vectors import Floats

log = logging.getLogger(__name__)

_MAX_TOKENS, _MAX_FRAMES = 1024, 1120
_MODALITIES = ("text", "image", "video", "audio")
# The task names that `Eg2` knows.
_TASKS = ("query", "document", "sts", "classification", "clustering", "code")
_PLACEHOLDERS = {Picture: "<|image|>", Sound: "<|audio|>"}


@dataclass(frozen=True)
class _Call:
    """The arguments of `Eg2.encode`."""

    text: str
    prompt: str | None = None
    images: tuple[Image.Image, ...] = ()
    audios: tuple[Floats, ...] = ()

    def key(self) -> bytes:
        sizes = [image.size for image in self.images], [len(samples) for samples in self.audios]
        digest = hashlib.sha256(repr((self.text, self.prompt, sizes)).encode())
        for image in self.images:
            digest.update(image.tobytes())
        for samples in self.audios:
            digest.update(samples.tobytes())
        return digest.digest()

    def known_good(self) -> "_Call":
        """Returns a call that uses the same towers, and that a working card is sure to answer."""
        images = (Image.new("RGB", (480, 480), "grey"),) if self.images else ()
        audios = (np.asarray(np.sin(np.arange(SAMPLE_RATE) / 8) / 4, np.float32),) if self.audios else ()
        return _Call("ready", None, images, audios)


class _ScriptSequencer(Sequencer):
    """Prepares an input as the script's arguments if the script can take it, and otherwise as a token sequence for the CPU."""

    def fit(self, budget: int | None, *, is_frame: bool) -> Callable[[Image.Image], Image.Image] | None:
        """Returns a resizer only for video frames, which never go to the script. The script resizes pictures itself."""
        return super().fit(budget, is_frame=True) if is_frame else None

    def prepare(self, item: Input) -> Prepared:
        layout = self.layout(item)
        frames = [mel.frame_count(len(s.samples)) for s in item.segments if isinstance(s, Sound)]
        if len(layout.ids) > _MAX_TOKENS or max(frames, default=0) > _MAX_FRAMES:
            # `layout` accepts an input this long only if the CPU model is available.
            return super().prepare(item)
        texts = [item.prefix, *(segment for segment in item.segments if isinstance(segment, str))]
        has_video = any(isinstance(segment, Video) for segment in item.segments)
        has_stray_placeholder = any(mark in "".join(texts) for mark in _PLACEHOLDERS.values())
        # There is no frame limit only if the CPU model is available.
        if (has_video or has_stray_placeholder) and self._max_frames is None:
            return super().prepare(item)
        if has_video or (has_stray_placeholder and layout.media):
            raise InvalidInput(
                "The bundle's own runtime cannot take "
                f"{'a video' if has_video else 'a placeholder that stands for no medium'}. "
                "Run `crossfind models download` for the weights that the CPU needs for it, and restart."
            )
        call = self._call(item, layout)
        runs = re.split(r"<\|(?:image|audio)\|>", call.text) if layout.media else [call.text]
        runs[0] = item.prefix + runs[0] if call.prompt else runs[0]
        tokens = len(layout.ids) - sum(map(self.control_token_surplus, runs))
        return Prepared(call.key(), tokens, bool(layout.media), call)

    def _call(self, item: Input, layout: Layout) -> _Call:
        if not layout.media and item.truncation and len(layout.ids) == item.truncation.tokens:
            return _Call(self.text_of(layout.ids[1:-1]))
        text = ""
        for segment in item.segments:
            if isinstance(segment, str):
                text += segment
            elif not isinstance(segment, Video) and not segment.appended and len(item.segments) > 1:
                text += _PLACEHOLDERS[type(segment)]
        # Any other prompt, such as a collection's, is put into the text, so that the input is the same as on the CPU.
        prompt = item.task if item.prefix and item.task in _TASKS else None
        return _Call(
            text if prompt else item.prefix + text,
            prompt,
            tuple(segment.pixels for segment in item.segments if isinstance(segment, Picture)),
            tuple(segment.samples for segment in item.segments if isinstance(segment, Sound)),
        )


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
        # Video frames use a smaller budget than the only one that the script has, so they can only go to the CPU.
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
        towers = {name: {"device": "axcl", **limits[name], **overflow.get(name, {})} for name in self._towers}
        return {"device": "axcl", "runtime": "eg2_host.py", "towers": towers}

    def close(self) -> None:
        with self._turns.take(urgent=True):
            self._drop_runtime()
            self._ownership.release()
        atexit.unregister(self.close)

    def _encode(self, call: _Call, lane: Lane) -> Floats:
        with self._turns.take(urgent=lane.urgent):
            lane.check()
            try:
                self._runtime = self._runtime or self._open()
                with suppress(Exception):
                    return self._vector(call)
                self._vector(call.known_good())
            except Exception as error:
                cause = str(error).rstrip(".")
                log.error("The card failed: %s. The bundle's runtime will be reloaded.", cause)
                self._drop_runtime()
                raise DeviceFault(
                    f"The card failed: {cause}. If it keeps failing, check axcl-smi and dmesg."
                ) from None
            try:
                # The known-good call worked, so the input gets one more try in case the fault was temporary.
                return self._vector(call)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"[:300].rstrip(".")
                raise InvalidInput(f"The bundle's own runtime cannot embed this input ({cause}).") from None

    def _vector(self, call: _Call) -> Floats:
        # Copies, as `Eg2` may change what it is given, and a call may be repeated.
        media = {
            "images": [image.copy() for image in call.images],
            "audios": [samples.copy() for samples in call.audios],
        }
        answer = self._runtime.encode(
            text=call.text, **(media if any(media.values()) else {}), prompt=call.prompt, dim=self.info.width
        )
        vector = np.asarray(answer, np.float32).reshape(self.info.width)
        if not np.isfinite(vector).all() or not vector.any():
            raise ValueError("it returned NaN, infinity or only zeros")
        return vector

    def _open(self) -> Any:
        script = self._bundle.host_script
        module_spec = importlib.util.spec_from_file_location("eg2_host", script)
        assert script and module_spec and module_spec.loader
        if str(script.parent) not in sys.path:
            sys.path.append(str(script.parent))  # So that the script can import the modules beside it.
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
