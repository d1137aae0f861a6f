"""Remakes text.npy and vision.npy, which app/models/embedder/gemma/balances.py reads. Run it after changing a tower.

The float32 towers run on the demo's notes and photos. No reference input is among them.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from app.models.embedder.gemma import patches, spec
from app.models.embedder.gemma.checkpoint import open_checkpoint
from app.models.embedder.gemma.cpu_graphs import WRITERS
from app.models.embedder.gemma.cpu_towers import CpuText, CpuVision, GraphSource, cpu_parts
from app.models.embedder.gemma.fused import FusedGraph, PackedGraph
from app.models.embedder.gemma.precision import Arithmetic
from app.models.embedder.interface import Lane
from app.models.embedder.options import ModelOptions

HERE = Path(__file__).parent
SAMPLES = HERE.parent / "samples"
PHOTOS = ("brick-wall.jpg", "photographer.jpg", "retina.jpg", "rocket.jpg")
# A channel that is quiet here may be loud elsewhere, so none counts as below this share of the mean.
FLOOR = 0.1


def tapped(base, tower, checkpoint, folder):
    """A graph that gives every linear layer's input and its square, and the size of the weights on each channel."""
    squares = defaultdict(list)

    class Tapped(base):
        def linear(self, x, weight, *, normed=False):
            squares[x].append(np.square(weight).mean(axis=0))
            return super().linear(x, weight)

        def save(self, name, value, shape):
            inputs = self.op("Concat", *squares, axis=2)
            super().save(name, self.op("Concat", inputs, self.mul(inputs, inputs), axis=2), None)

    WRITERS[tower](Tapped(folder / tower, "float32"), checkpoint)
    source = GraphSource(Arithmetic("float32", None), lambda: folder / tower)
    return source, [np.sqrt(np.mean(layers, axis=0)) for layers in squares.values()]


def save(tower, moments, weight_sizes):
    means, mean_squares = np.split(np.mean(moments, axis=0, dtype=np.float64), 2)
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    scales = []
    for deviation, size in zip(
        np.split(deviations, np.cumsum([*map(len, weight_sizes)])[:-1]), weight_sizes, strict=True
    ):
        scale = np.sqrt((deviation + FLOOR * deviation.mean()) / (size + FLOOR * size.mean()))
        scales.append(scale / scale.mean())
    with np.errstate(over="raise"):
        np.save(HERE / f"{tower}.npy", np.stack([means, np.concatenate(scales)]).astype(np.float16))


def main():
    checkpoint, options = open_checkpoint(spec.MODEL), ModelOptions(precision="float32")
    parts, lane = cpu_parts(checkpoint, options), Lane()
    photos = [patches.fitted(Image.open(SAMPLES / name).convert("RGB"), 70) for name in PHOTOS]
    texts = [
        sample["text"] for sample in json.loads((SAMPLES / "samples.json").read_bytes()) if "text" in sample
    ]
    texts += [text[:length] for text, length in zip(texts, range(5, 1000, 4), strict=False)]
    prompts = ["", *sorted(set(spec.PROMPTS.values()))]
    tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
    sequences = [
        parts.table.rows(np.array(tokenizer.encode(prompts[number % len(prompts)] + text).ids))
        for number, text in enumerate(texts)
    ]
    marks = parts.table.rows(np.array([spec.BOS, *spec.IMAGE_MARKS, spec.EOS]))
    sequences += [
        np.vstack([marks[:2], parts.vision.towers[0].run(photo, lane), marks[2:]]) for photo in photos
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, sizes = tapped(PackedGraph, "text", checkpoint, Path(folder))
        text = CpuText(source, options.threads)
        save("text", [text.run([rows], lane)[0] for rows in sequences], sizes)
        source, sizes = tapped(FusedGraph, "vision", checkpoint, Path(folder))
        vision = CpuVision(source, options.threads, checkpoint)
        save("vision", [vision.run(photo, lane).mean(axis=0) for photo in photos], sizes)


if __name__ == "__main__":
    main()
