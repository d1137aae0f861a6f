"""Any sentence-transformers model, as an Embedder."""

import hashlib
import logging
import math
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from tokenizers import Tokenizer

from app.models.embedder.download_progress import Download, Steps, follow
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import open_checkpoint
from app.models.embedder.hub_cache import model_folder, stored_bytes
from app.models.embedder.hub_secrets import cause_of, censor_hub_log
from app.models.embedder.inputs import IMAGE_BUDGETS, Input, Picture, Segment, Sound, Truncation
from app.models.embedder.interface import Lane, ModelInfo, Prepared
from app.models.embedder.options import ModelOptions
from index.errors import InvalidInput, SetupError, TooLong, shown
from index.vectors import Floats

log = logging.getLogger(__name__)

_LONGEST_TOKEN = 200  # Characters. WordPiece makes one token of a word of any length, so this is generous.
_MODALITIES = ("text", "image", "video", "audio")
_SECONDS_BETWEEN_LOOKS = 0.5


def _best_device() -> str:
    present = {"cuda": torch.cuda, "xpu": torch.xpu, "mps": torch.backends.mps}
    return next((name for name, kind in present.items() if kind.is_available()), "cpu")


def _load(options: ModelOptions) -> Any:
    settings = {
        "revision": spec.REVISION if options.model == spec.MODEL else None,
        "device": _best_device() if options.device == "auto" else options.device,
        "trust_remote_code": options.trust_remote_code,
        "model_kwargs": {"dtype": torch.float32},  # Some models overflow in float16.
    }
    # The cached copy is tried first, so that a later start needs no network, and keeps the revision that made its vectors.
    with suppress(Exception):
        return SentenceTransformer(options.model, local_files_only=True, **settings).eval()
    censor_hub_log()
    disable_progress_bars("huggingface_hub")  # They would garble crossfind's own progress bar.
    loaded: Future[Any] = Future()

    def download_and_load() -> None:
        try:
            loaded.set_result(SentenceTransformer(options.model, **settings).eval())
        except BaseException as error:
            loaded.set_exception(error)

    threading.Thread(target=download_and_load, name="download", daemon=True).start()
    try:
        follow(_growth(options.model, loaded))
        return loaded.result()
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise SetupError(
                f"{options.model} runs code of its own. Read it, then give --trust-remote-code."
            ) from None
        cause = cause_of(error)
        raise SetupError(
            f"Cannot load {options.model} on {settings['device']} ({cause}). Check --model and --device."
        ) from None


def _growth(model: str, loaded: Future[Any]) -> Steps:
    """Yields a download's progress from the size of the model's cache folder, as sentence-transformers reports none."""
    blobs = model_folder(model) / "blobs"
    before = stored_bytes(blobs.glob("*"))
    while not wait([loaded], _SECONDS_BETWEEN_LOOKS).done:
        if (size := stored_bytes(blobs.glob("*"))) > before:
            yield Download(model, "embedding", size, None)
    loaded.result()


def _identity(name: str) -> tuple[str, str]:
    """Returns a model's name and revision. The revision is a hub model's commit, or a hash of samples of a folder's weights."""
    if not Path(name).is_dir():
        found = (try_to_load_from_cache(name, file) for file in ("modules.json", "config.json"))
        return name, next((Path(path).parent.name for path in found if isinstance(path, str)), "unknown")
    digest = hashlib.sha256()
    for path in sorted(p for p in Path(name).rglob("*") if p.suffix in (".safetensors", ".bin")):
        with path.open("rb") as file:
            for offset in range(0, path.stat().st_size, 1 << 20):
                file.seek(offset)
                digest.update(file.read(1024))
    return Path(name).resolve().name, digest.hexdigest()[:40]


def _describe(model: Any, options: ModelOptions) -> ModelInfo:
    config = getattr(model.transformers_model, "config", None)
    modalities = ("text",) if options.text_only else tuple(filter(model.supports, _MODALITIES))
    # EmbeddingGemma 2 keeps the identity that it has on the CPU and the card, as its vectors are in the same space.
    if getattr(config, "model_type", None) == spec.MODEL_TYPE:
        known = open_checkpoint(options.model)
        return ModelInfo(
            known.name,
            known.revision,
            known.prompts,
            spec.DIMENSIONS,
            modalities,
            spec.MAX_TOKENS,
            IMAGE_BUDGETS,
        )
    width = model.get_embedding_dimension()
    sizes = tuple(
        sorted(
            {width, *(size for size in getattr(config, "matryoshka_dimensions", None) or () if size < width)}
        )
    )
    prompts = dict(model.prompts)
    prompts["document"] = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), "")
    longest = int(min(model.max_seq_length or math.inf, spec.MAX_TOKENS))
    return ModelInfo(*_identity(options.model), prompts, sizes, modalities, longest)


class TransformersEmbedder:
    bulk_workers = 1  # One call uses every core.
    batch_tokens = 1024

    def __init__(self, options: ModelOptions) -> None:
        torch.set_num_threads(options.threads)
        self._options = options
        self._model = _load(options)
        self.info = _describe(self._model, options)
        self._task = {"task": options.model_task} if options.model_task else {}
        # Calls must not overlap, because each one sets up the model's tokenizer again.
        self._processing = threading.Lock()
        tokenizer = getattr(self._model.tokenizer, "backend_tokenizer", self._model.tokenizer)
        if not isinstance(tokenizer, Tokenizer):
            raise SetupError(
                f"{options.model} has no tokenizer.json, which splitting needs. Choose another --model."
            )
        self._tokenizer = Tokenizer.from_str(tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        log.info("Using sentence-transformers on %s", self._model.device)

    @property
    def preparer(self) -> "TransformersEmbedder":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as its options. Preprocessing is the model's own code, so another process must load the model for itself."""
        return TransformersEmbedder, (replace(self._options, device="cpu"),)

    def token_ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode_batch([text], add_special_tokens=False)[0].ids)

    def token_starts(self, text: str) -> list[int]:
        return [
            start for start, _ in self._tokenizer.encode_batch([text], add_special_tokens=False)[0].offsets
        ]

    def prepare(self, item: Input) -> Prepared:
        has_media = not all(isinstance(segment, str) for segment in item.segments)
        if has_media:
            payload = features = self._media_features(item)
        else:
            text = "".join(map(str, item.segments))
            text = self._truncated(text, item.prefix, item.truncation) if item.truncation else text
            if len(text) > _LONGEST_TOKEN * self.info.max_tokens:
                raise self.info.too_long(f"at least {len(text) // _LONGEST_TOKEN}")
            payload, features = (item.prefix, text), self._features([text], item.prefix)
        tokens = _count(features)
        if tokens > self.info.max_tokens:
            raise self.info.too_long(str(tokens))
        if item.truncation and tokens > item.truncation.tokens:
            raise TooLong(
                f"The input has {tokens} tokens, and cannot be truncated to {item.truncation.tokens}."
            )
        digest = hashlib.sha256(item.prefix.encode())
        for tensor in filter(torch.is_tensor, features.values()):
            digest.update(tensor.contiguous().numpy().tobytes())
        return Prepared(digest.digest(), tokens, has_media, payload)

    def embed(self, batch: Sequence[Prepared], lane: Lane) -> Floats:
        rows = []
        for prompt, run in groupby(
            batch, lambda prepared: None if prepared.has_media else prepared.payload[0]
        ):
            payloads = [prepared.payload for prepared in run]
            for features in (
                payloads if prompt is None else [self._features([text for _, text in payloads], prompt)]
            ):
                lane.check()
                with torch.inference_mode():
                    outputs = self._model(batch_to_device(dict(features), self._model.device), **self._task)
                rows.append(outputs["sentence_embedding"].float().cpu().numpy())
        return np.concatenate(rows)

    def status(self) -> dict[str, Any]:
        tower = {
            "device": str(self._model.device),
            "max_tokens": self.info.max_tokens,
            "precision": "float32",
        }
        names = {"text": "text", "image": "vision", "audio": "audio"}
        towers = {name: tower for modality, name in names.items() if modality in self.info.modalities}
        return {"device": tower["device"], "runtime": "sentence-transformers", "towers": towers}

    def close(self) -> None:
        pass

    def _features(self, inputs: list[Any], prompt: str, **media: dict[str, Any]) -> Any:
        whole = {"text": {"truncation": False, "verbose": False}, "audio": {"truncation": False}}
        try:
            with self._processing:
                return self._model.preprocess(
                    inputs, prompt=prompt or None, processing_kwargs=whole | media, **self._task
                )
        except ValueError as error:
            raise InvalidInput(f"{self.info.name} cannot take this input: {shown(str(error))}.") from error

    def _truncated(self, text: str, prompt: str, truncation: Truncation) -> str:
        keeps_start, enough = truncation.side == "right", _LONGEST_TOKEN * truncation.tokens
        text = text[:enough] if keeps_start else text[-enough:]
        starts = [*self.token_starts(text), len(text)]
        # A cut word may tokenise differently, so each cut is checked with the model's own token count.
        for kept in range(min(len(starts) - 1, truncation.tokens), 0, -1):
            cut = text[: starts[kept]] if keeps_start else text[starts[-kept - 1] :]
            if _count(self._features([cut], prompt)) <= truncation.tokens:
                return cut
        return ""

    def _media_features(self, item: Input) -> Any:
        parts = list(map(_part, item.segments))
        for part in parts:
            self.info.check_modality(part["type"])
        settings: dict[str, dict[str, Any]] = {
            "video": {"do_sample_frames": False}
        }  # The frames are sampled already.
        for segment, part in zip(item.segments, parts, strict=True):
            if self.info.image_budgets and (budget := getattr(segment, "budget", None)):
                settings.setdefault(part["type"], {})["max_soft_tokens"] = budget
        if "message" in self._model.modalities:
            return self._features([[{"role": "user", "content": parts}]], item.prefix, **settings)
        by_kind = {part["type"]: part[part["type"]] for part in parts}
        if len(by_kind) < len(parts):
            raise InvalidInput(f"{self.info.name} takes one text and one medium of each kind in an input.")
        return self._features([by_kind], item.prefix, **settings)


def _part(segment: Segment) -> dict[str, Any]:
    if isinstance(segment, str):
        return {"type": "text", "text": segment}
    if isinstance(segment, Picture):
        return {"type": "image", "image": segment.pixels}
    if isinstance(segment, Sound):
        return {"type": "audio", "audio": segment.samples}
    return {"type": "video", "video": np.stack([np.asarray(frame) for frame in segment.frames])}


def _count(features: Any) -> int:
    if "attention_mask" in features:
        return int(features["attention_mask"].sum())
    return int(features["input_ids"].numel()) if "input_ids" in features else 1
