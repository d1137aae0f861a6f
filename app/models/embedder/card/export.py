"""Writes crossfind's own card bundle: graphs of fixed shape, the host's tables, and all that Pulsar2 needs to compile them."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from app.models.embedder.card import bundle
from app.models.embedder.card.calibration import calibrate
from app.models.embedder.card.static import StaticGraph
from app.models.embedder.gemma import audio, mel, patches, rope, spec, text, vision
from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.onnx_writer import ints
from app.models.embedder.inputs import Input
from index.errors import SetupError
from index.resources import bundled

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
