"""Bundles of tiny graphs. They have the real signatures, and their vectors mean nothing."""

import json
import shutil

import numpy as np

from app.models.embedder.card.export import StaticGraph
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import find_files
from app.models.embedder.gemma.onnx_writer import ints

_RANDOM = np.random.default_rng(0)
PROJECTION = _RANDOM.standard_normal((512, 768)).astype(np.float32)
# The first rows of the token table, as bfloat16. The rest of its file is a hole.
ROWS = (_RANDOM.standard_normal((8192, 512), np.float32).view(np.uint32) >> 16).astype("<u2")

# Records its calls in `calls`, and fails as `fault` says.
HOST_SCRIPT = """
import builtins
import numpy as np

class Eg2:
    def __init__(self, assets, load):
        self.test = builtins.eg2_test
        self.test.opened.append((assets, load))

    def encode(self, text=None, images=None, audios=None, prompt="its own", dim=768):
        self.test.calls.append({"text": text, "images": images, "audios": audios, "prompt": prompt})
        if self.test.fault == "dead":
            raise RuntimeError("The card is gone")
        return np.full(dim, np.nan if self.test.fault else 1, np.float32)

    def close(self):
        self.test.closed += 1
"""


def write_text_graph(path, length, output="embedding"):
    """A token counts three times and padding once, so that a mistake in either shows."""
    g = StaticGraph(path)
    rows, valid = g.input("inputs_embeds", [1, length, 512]), g.input("valid", [1, length])
    total = g.op("MatMul", g.add(g.mul(valid, 2.0), 1.0), g.reshape(rows, length, 512))
    g.save(output, g.op("MatMul", total, PROJECTION), [1, 768])


def _write_packed_graph(path, length):
    g, slots = StaticGraph(path), length // 8
    rows, members = g.input("inputs_embeds", [1, length, 512]), g.input("members", [1, slots, length])
    totals = g.reshape(g.op("MatMul", members, rows), slots, 512)
    g.save("embedding", g.op("MatMul", totals, PROJECTION), [slots, 768])


def _write_vision(folder, name, tokens):
    size = 9 * tokens
    hidden, shared = [1, size, 768], {"cos": [1, size, 32], "sin": [1, size, 32], "valid": [1, size]}
    first, second = {"pixels": hidden, "positions": hidden, **shared}, {"hidden": hidden, **shared}
    _write_media_graph(folder / f"{name}_1.axmodel", first, "encoded", hidden)
    _write_media_graph(folder / f"{name}_2.axmodel", second, "soft_tokens", [1, tokens, 512])


def _write_media_graph(path, inputs, output, shape):
    g = StaticGraph(path)
    first, *_ = (g.input(name, size) for name, size in inputs.items())
    g.save(output, g.op("Expand", g.op("ReduceMean", first), ints(*shape)), shape)


def _write_tables(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(find_files(spec.MODEL, download=True) / "tokenizer.json", folder / "tokenizer.json")
    with (folder / "embed_tokens.bf16.bin").open("wb") as file:
        file.write(ROWS.tobytes())
        file.truncate(spec.VOCABULARY * spec.WIDTH * 2)


def write_published(folder):
    """The names mislead on purpose."""
    assets = folder / "assets"
    _write_tables(assets)
    for name, length in {"a": 1024, "b": 128, "c": 512}.items():
        write_text_graph(assets / f"{name}.axmodel", length)
    write_text_graph(assets / "a_text_l64.axmodel", 64, output="hidden")
    _write_media_graph(assets / "a_vision.axmodel", {"x": [1, 8]}, "embedding", [1, 768])
    return folder


def write_ours(folder):
    """In version 1 of the format: one text a pass, and one vision graph."""
    _write_tables(folder)
    for length in (128, 512, 1024):
        write_text_graph(folder / f"text_{length}.axmodel", length)
    _write_vision(folder, "vision", 280)
    sound = {"mel": [1, 1152, 128], "valid": [1, 576]}
    _write_media_graph(folder / "audio.axmodel", sound, "soft_tokens", [1, 288, 512])
    np.save(folder / "vision_positions.npy", np.zeros((2, 840, 768), np.float32))
    manifest = {
        "crossfind_bundle": 1,
        "model": spec.MODEL,
        "revision": spec.REVISION,
        "prompts": spec.PROMPTS,
    }
    graphs = {
        "text": ["text_128", "text_512", "text_1024"],
        "vision": ["vision_1", "vision_2"],
        "audio": "audio",
    }
    (folder / "manifest.json").write_text(json.dumps(manifest | graphs))
    return folder


def write_packed(folder):
    """In version 2, as export-axcl writes it."""
    write_ours(folder)
    for length in (128, 512, 1024):
        _write_packed_graph(folder / f"text_{length}.axmodel", length)
    _write_vision(folder, "vision_140", 140)
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest |= {"crossfind_bundle": 2, "small_vision": ["vision_140_1", "vision_140_2"]}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
