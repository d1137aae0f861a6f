"""Writes crossfind's own card bundle: graphs of fixed shape, the host's tables, and all that Pulsar2 needs to compile them."""

import json
import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx

from app.models.embedder.card import bundle
from app.models.embedder.card.calibration import calibrate
from app.models.embedder.gemma import audio, mel, patches, rope, spec, text, vision
from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.graph import Heads, Operand, Shape, Tensor
from app.models.embedder.gemma.onnx_graph import OnnxGraph
from app.models.embedder.gemma.onnx_writer import ints
from app.models.embedder.gemma.spec import NORM_EPSILON
from app.models.embedder.inputs import Input
from index.errors import SetupError
from index.resources import bundled
from index.vectors import Floats

log = logging.getLogger(__name__)

TEXT_GRAPHS = {128: "text_128", 512: "text_512", 1024: "text_1024"}
# A text graph has one slot for this many tokens. Few texts are shorter, with their prompt and their start and end tokens.
TOKENS_A_SLOT = 8
# The layers in each stage, by image budget in tokens. With half the patches, twice the layers keep a query waiting as long.
VISION_STAGES = {
    140: {"vision_140_1": range(8), "vision_140_2": range(8, vision.LAYERS)},
    280: {f"vision_{first // 4 + 1}": range(first, first + 4) for first in range(0, vision.LAYERS, 4)},
}
AUDIO_GRAPH = "audio"
FRAMES = 1152  # The fewest whole blocks that hold a collection's window of 11.2 s.


class StaticGraph(OnnxGraph):
    """The card's form of a graph: fixed shapes, and only operators that Pulsar2 lists for the AX650."""

    opsets = {"": 17}  # noqa: RUF012

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._masks: dict[int | None, Tensor] = {}
        self._length = 0

    def valid_input(self, length: int) -> Tensor:
        """Declares the input that has ones for tokens and zeros for the padding after them. Attention uses it as its mask."""
        self._length = length
        self._masks[None] = self.input("valid", [1, length])
        return self._masks[None]

    def members_input(self, slots: int, length: int) -> Tensor:
        """Declares the input that has a row for each text of a pass, with ones at its tokens.

        A token attends only to its own text.
        """
        self._length = length
        members = self.input("members", [1, slots, length])
        blocks = self.op("MatMul", self.transpose(members, 0, 2, 1), members)
        # Padding attends to itself, since the softmax of an empty row would divide by zero.
        self._masks[None] = self.op("Max", blocks, np.eye(length, dtype=np.float32))
        return members

    def rms_norm(self, x: Tensor, weight: Floats) -> Tensor:
        mean_square = self.op("ReduceMean", self.op("Pow", x, 2.0), axes=[-1])
        return self.mul(self.op("Div", x, self.op("Sqrt", self.add(mean_square, NORM_EPSILON))), weight)

    def gelu(self, x: Tensor) -> Tensor:
        # Beyond 8 in either direction the sigmoid is saturated. Without the clip, the cubic term would use up the 16-bit
        # range.
        near = self.op("Clip", x, -8.0, 8.0)
        inner = self.mul(near, self.add(self.mul(self.mul(near, near), 0.044715), 1.0))
        return self.mul(x, self.op("Sigmoid", self.mul(inner, 2 * math.sqrt(2 / math.pi))))

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int) -> Tensor:
        half = size // 2
        by_head = self.reshape(x, 1, -1, heads, size)
        low, high = self.slice(by_head, 3, 0, half), self.slice(by_head, 3, half, size)
        cos, sin = self.reshape(cos, 1, -1, 1, half), self.reshape(sin, 1, -1, 1, half)
        turned = (
            self.op("Sub", self.mul(low, cos), self.mul(high, sin)),
            self.add(self.mul(high, cos), self.mul(low, sin)),
        )
        return self.reshape(self.op("Concat", *turned, axis=3), 1, -1, heads * size)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads) -> Tensor:
        length, size = self._length, heads.size

        def by_head(x: Tensor, *order: int) -> Tensor:
            return self.transpose(self.reshape(x, 1, length, -1, size), *order)

        # The query heads that share a key head are stacked, so that the keys need no copies.
        stacked = self.reshape(by_head(queries, 0, 2, 1, 3), 1, heads.keys, -1, size)
        scores = self.reshape(
            self.op("MatMul", stacked, by_head(keys, 0, 2, 3, 1)), 1, heads.queries, length, length
        )
        weights = self.reshape(
            self.masked_softmax(scores, self._allowed(heads.window)), 1, heads.keys, -1, length
        )
        attended = self.reshape(
            self.op("MatMul", weights, by_head(values, 0, 2, 1, 3)), 1, heads.queries, length, size
        )
        return self.reshape(self.transpose(attended, 0, 2, 1, 3), 1, length, -1)

    def masked_softmax(self, scores: Tensor, allowed: Operand) -> Tensor:
        """Masks by multiplying, since adding a huge negative number would leave 16 bits no precision for the real scores.

        A masked score is first set to its row's lowest, so that it cannot push the other weights down to zero.
        """
        lowered = self.mul(self.op("Sub", scores, self.op("ReduceMin", scores, axes=[-1])), allowed)
        weights = self.mul(self.op("Softmax", lowered, axis=-1), allowed)
        return self.op("Div", weights, self.op("ReduceSum", weights, ints(-1)))

    def save(self, name: str, value: Tensor, shape: Shape) -> None:
        """Writes the graph and its weights as one file, with the shape of every tensor recorded."""
        super().save(name, value, shape)
        model = onnx.shape_inference.infer_shapes(
            onnx.load(self._path, load_external_data=False), strict_mode=True
        )
        onnx.load_external_data_for_model(model, str(self._path.parent))
        self._path.write_bytes(model.SerializeToString())
        self._weights.unlink()

    def _allowed(self, window: int | None) -> Tensor:
        if window is None or window >= self._length:
            return self._masks[None]
        if window not in self._masks:
            distances = np.abs(np.subtract.outer(np.arange(self._length), np.arange(self._length)))
            band = self.mul(self._masks[None], (distances <= window).astype(np.float32))
            # Padding that is far from any token attends to itself, since the softmax of an empty row would divide by zero.
            self._masks[window] = self.op("Max", band, np.eye(self._length, dtype=np.float32))
        return self._masks[window]


def export_bundle(checkpoint: Checkpoint, folder: Path, samples: Sequence[Input], threads: int) -> None:
    table = checkpoint.token_table()
    if table.stored.dtype != np.uint16:
        raise SetupError("A bundle's token table is bfloat16, but this checkpoint's is not.")
    if any(folder.glob("*.axmodel")):
        raise SetupError(
            f"{folder} has compiled graphs, which would no longer match. Export to a new folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    # The manifest is written last, so that an unfinished export is not taken for a bundle.
    (folder / bundle.MANIFEST).unlink(missing_ok=True)
    for length, name in TEXT_GRAPHS.items():
        _write_text(_start(folder, name), checkpoint, length)
    for budget, stages in VISION_STAGES.items():
        for name, layers in stages.items():
            _write_vision(_start(folder, name), checkpoint, budget, layers)
    _write_audio(_start(folder, AUDIO_GRAPH), checkpoint)

    table.stored.tofile(folder / bundle.TOKEN_TABLE)
    np.save(folder / bundle.POSITION_TABLE, checkpoint.position_table(spec.IMAGE_BUDGET * patches.POOL))
    shutil.copyfile(checkpoint.folder / "tokenizer.json", folder / bundle.TOKENIZER)
    shutil.copyfile(bundled("app", "assets") / "axcl" / "build.sh", folder / "build.sh")
    (folder / "build.sh").chmod(0o755)

    manifest = new_manifest(checkpoint.name, checkpoint.revision, checkpoint.prompts)
    log.info("Running %d inputs for calibration", len(samples))
    for name, archives in calibrate(folder, manifest, samples, threads).items():
        (folder / f"{name}.json").write_text(json.dumps(_compiler_config(archives), indent=2) + "\n")
    (folder / bundle.MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def new_manifest(model: str, revision: str, prompts: dict[str, str]) -> bundle.Manifest:
    small, large = (list(stages) for stages in VISION_STAGES.values())
    texts = list(TEXT_GRAPHS.values())
    return bundle.Manifest(bundle.FORMAT_VERSION, model, revision, prompts, texts, large, AUDIO_GRAPH, small)


def _start(folder: Path, name: str) -> StaticGraph:
    log.info("Writing %s.onnx", name)
    return StaticGraph(folder / f"{name}.onnx")


def _write_text(g: StaticGraph, checkpoint: Checkpoint, length: int) -> None:
    """Writes a text graph that embeds several texts in one pass.

    Positions run on from one text to the next, as rotary attention depends only on their differences.
    """
    slots = length // TOKENS_A_SLOT
    rows, members = g.input("inputs_embeds", [1, length, spec.WIDTH]), g.members_input(slots, length)
    rotations = {name: g.constant(table) for name, table in rope.text_rotations(np.arange(length)).items()}
    x = text.encode(g, checkpoint, rows, rotations)
    counts = g.op("Max", g.op("ReduceSum", members, ints(-1)), 1.0)  # An empty slot gives zeros.
    means = g.reshape(g.op("MatMul", g.op("Div", members, counts), x), slots, spec.WIDTH)
    g.save("embedding", text.project(g, checkpoint, means), [slots, spec.DIMENSIONS[-1]])


def _write_vision(g: StaticGraph, checkpoint: Checkpoint, budget: int, layers: range) -> None:
    size = budget * patches.PATCHES_PER_TOKEN
    hidden = [1, size, vision.WIDTH]
    x = vision.embed_patches(g, checkpoint, size) if layers.start == 0 else g.input("hidden", hidden)
    g.valid_input(size)
    x = vision.encode(g, checkpoint, x, size, layers)
    if layers.stop < vision.LAYERS:
        g.save("encoded", x, hidden)
    else:
        g.save("soft_tokens", vision.soft_tokens(g, checkpoint, x), [1, budget, spec.WIDTH])


def _write_audio(g: StaticGraph, checkpoint: Checkpoint) -> None:
    frames, valid = g.input("mel", [1, FRAMES, mel.BINS]), g.input("valid", [1, FRAMES // 2])
    x = audio.encode(g, checkpoint, frames, valid, g.constant(mel.attention_mask(FRAMES)))
    g.save("soft_tokens", x, [1, mel.token_count(FRAMES), spec.WIDTH])


def _compiler_config(archives: dict[str, str]) -> dict[str, object]:
    """The settings that Axera uses for Gemma 4's towers: 16-bit activations, with smoothing."""
    everywhere = {"start_tensor_names": ["DEFAULT"], "end_tensor_names": ["DEFAULT"]}
    return {
        "model_type": "ONNX",
        "npu_mode": "NPU3",
        "quant": {
            "input_configs": [
                {
                    "tensor_name": name,
                    "calibration_dataset": archive,
                    "calibration_format": "Numpy",
                    "calibration_size": -1,
                }
                for name, archive in archives.items()
            ],
            "layer_configs": [everywhere | {"data_type": "U16"}],
            "calibration_method": "MinMax",
            "conv_bias_data_type": "FP32",
            "enable_smooth_quant": True,
            "disable_auto_refine_scale": True,
            "precision_analysis": True,
            "precision_analysis_method": "EndToEnd",
        },
        "input_processors": [{"tensor_name": "DEFAULT", "src_dtype": "FP32"}],
        "compiler": {"check": 0},
    }
