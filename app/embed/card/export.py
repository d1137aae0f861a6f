"""Writes our own bundle: graphs of fixed shape, the host's tables, and all that Pulsar2 needs to compile them."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from app.embed.card import bundle
from app.embed.card.calibration import calibrate
from app.embed.card.static import StaticGraph
from app.embed.gemma import audio, mel, patches, spec, text, vision
from app.embed.gemma.checkpoint import Checkpoint
from app.embed.gemma.graph import ints
from app.embed.inputs import Input
from index.errors import SetupError
from index.resources import bundled

log = logging.getLogger(__name__)

TEXT_GRAPHS = {128: "text_128", 512: "text_512", 1024: "text_1024"}
VISION_STAGES = {f"vision_{first // 4 + 1}": range(first, first + 4) for first in range(0, vision.LAYERS, 4)}
AUDIO_GRAPH = "audio"
PATCHES = spec.IMAGE_BUDGET * patches.PATCHES_PER_TOKEN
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
    (folder / bundle.MANIFEST).unlink(missing_ok=True)  # It comes last, so that half an export is no bundle.
    for length, name in TEXT_GRAPHS.items():
        _write_text(_start(folder, name), checkpoint, length)
    for name, layers in VISION_STAGES.items():
        _write_vision(_start(folder, name), checkpoint, layers)
    _write_audio(_start(folder, AUDIO_GRAPH), checkpoint)

    table.stored.tofile(folder / bundle.TOKEN_TABLE)
    np.save(folder / bundle.POSITION_TABLE, checkpoint.position_table(spec.IMAGE_BUDGET * patches.POOL))
    shutil.copyfile(checkpoint.folder / "tokenizer.json", folder / bundle.TOKENIZER)
    shutil.copyfile(bundled("app", "assets") / "axcl" / "build.sh", folder / "build.sh")
    (folder / "build.sh").chmod(0o755)

    manifest = bundle.Manifest(
        bundle.FORMAT_VERSION,
        checkpoint.name,
        checkpoint.revision,
        checkpoint.prompts,
        list(TEXT_GRAPHS.values()),
        list(VISION_STAGES),
        AUDIO_GRAPH,
    )
    log.info("Running %d inputs for calibration", len(samples))
    for name, archives in calibrate(folder, manifest, samples, threads).items():
        (folder / f"{name}.json").write_text(json.dumps(_compiler_config(archives), indent=2) + "\n")
    (folder / bundle.MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def _start(folder: Path, name: str) -> StaticGraph:
    log.info("Writing %s.onnx", name)
    return StaticGraph(folder / f"{name}.onnx")


def _write_text(g: StaticGraph, checkpoint: Checkpoint, length: int) -> None:
    """With the published bundle's signature."""
    rows, valid = g.input("inputs_embeds", [1, length, spec.WIDTH]), g.valid_input(length)
    x = text.encode(g, checkpoint, rows, np.arange(length, dtype=np.float32).reshape(1, -1, 1))
    shares = g.op("Div", valid, g.op("ReduceSum", valid, ints(-1)))
    mean = g.op("MatMul", shares, g.reshape(x, length, spec.WIDTH))
    g.save("embedding", text.project(g, checkpoint, mean), [1, spec.DIMENSIONS[-1]])


def _write_vision(g: StaticGraph, checkpoint: Checkpoint, layers: range) -> None:
    hidden = [1, PATCHES, vision.WIDTH]
    x = vision.embed_patches(g, checkpoint, PATCHES) if layers.start == 0 else g.input("hidden", hidden)
    g.valid_input(PATCHES)
    x = vision.encode(g, checkpoint, x, PATCHES, layers)
    if layers.stop < vision.LAYERS:
        g.save("encoded", x, hidden)
    else:
        g.save("soft_tokens", vision.soft_tokens(g, checkpoint, x), [1, spec.IMAGE_BUDGET, spec.WIDTH])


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
