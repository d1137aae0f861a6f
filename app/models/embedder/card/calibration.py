"""Records each exported graph's input tensors for real samples. The compiler sets its quantisation ranges from them."""

import io
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import onnx

from app.models.embedder.card import bundle
from app.models.embedder.card.towers import CardAudio, CardText, CardVision, TextGraph, plan_passes
from app.models.embedder.devices.cpu import OnnxRunner
from app.models.embedder.devices.runner import Feed
from app.models.embedder.gemma import patches
from app.models.embedder.gemma.checkpoint import TokenTable
from app.models.embedder.gemma.embedder import Choice, GemmaEmbedder, Parts
from app.models.embedder.inputs import Input, Picture, Truncation
from app.models.embedder.interface import Lane
from index.vectors import Floats

_FOLDER = "calibration"
_SHORT_TOKENS = 16


class _Recorder:
    """Runs an exported graph, and saves each input tensor in a tar archive of its own. One run's entries share a file name."""

    def __init__(self, folder: Path, name: str, threads: int) -> None:
        self.name = name
        self.archives: dict[str, str] = {}
        self._folder = folder
        self._runner = OnnxRunner(lambda: folder / f"{name}.onnx", threads, background=False)
        self._count = 0
        inputs = onnx.load(folder / f"{name}.onnx").graph.input
        # The second axis of the first input is the graph's length. The second axis of `members` is a text graph's number of
        # slots.
        self.sizes: dict[str, int] = {
            tensor.name: tensor.type.tensor_type.shape.dim[1].dim_value for tensor in inputs
        }
        self.size = self.sizes[inputs[0].name]

    def record(self, feed: Feed) -> None:
        for tensor, array in feed.items():
            self.archives[tensor] = f"{_FOLDER}/{self.name}.{tensor}.tar"
            content = io.BytesIO()
            np.save(content, np.ascontiguousarray(array))
            entry = tarfile.TarInfo(f"{self._count:04d}.npy")
            entry.size = content.tell()
            content.seek(0)
            with tarfile.open(self._folder / self.archives[tensor], "a") as archive:
                archive.addfile(entry, content)
        self._count += 1

    def run(self, feed: Feed, lane: Lane) -> Feed:
        self.record(feed)
        return self._runner.run(feed, lane)


def calibrate(
    folder: Path, manifest: bundle.Manifest, samples: Sequence[Input], threads: int
) -> dict[str, dict[str, str]]:
    """Runs the samples through the graphs, and returns the paths of the recorded archives, by graph and then by input."""
    shutil.rmtree(folder / _FOLDER, ignore_errors=True)
    (folder / _FOLDER).mkdir()
    texts, (audio,), *visions = (
        [_Recorder(folder, name, threads) for name in names]
        for names in (manifest.text, [manifest.audio], *manifest.vision_graphs)
    )
    table, positions = TokenTable(folder / bundle.TOKEN_TABLE), np.load(folder / bundle.POSITION_TABLE)
    text = CardText("cpu", {graph.size: TextGraph(graph, graph.sizes["members"]) for graph in texts}, table)
    parts = Parts(
        manifest.model,
        manifest.revision,
        manifest.prompts,
        folder / bundle.TOKENIZER,
        table,
        Choice(text),
        Choice(CardVision("cpu", {stages[0].size: stages for stages in visions}, positions)),
        Choice(CardAudio("cpu", audio, audio.size)),
    )
    embedder = GemmaEmbedder(parts, bulk_workers=1, batch_tokens=1)

    def rows(item: Input, limit: int = text.max_tokens) -> Floats:
        return embedder.rows(
            embedder.preparer.prepare(replace(item, truncation=Truncation(limit))).payload, Lane()
        )

    sequences = list(map(rows, samples))
    segments = [segment for item in samples for segment in item.segments]
    prose = "\n\n".join(segment for segment in segments if isinstance(segment, str))
    longest = Input((prose * (1 + 8 * text.max_tokens // len(prose)),), embedder.info.prompt("document"))
    short = [rows(item, _SHORT_TOKENS) for item in samples if all(isinstance(s, str) for s in item.segments)]
    for recorder in texts:
        for together in _text_passes(recorder, sequences, short, rows(longest, recorder.size)):
            recorder.record(text.feed(together, recorder.size))

    picture = next(segment for segment in segments if isinstance(segment, Picture))
    for stages in visions:
        if not stages[0].archives:  # No picture had this graph's size.
            tower = CardVision("cpu", {stages[0].size: stages}, positions)
            tower.run(patches.fitted(picture.pixels, tower.max_tokens), Lane())
    return {recorder.name: recorder.archives for recorder in chain(texts, *visions, [audio])}


def _text_passes(
    graph: _Recorder, sequences: list[Floats], short: list[Floats], longest: Floats
) -> Iterator[list[Floats]]:
    """Yields the passes to record: each sequence alone, the sequences packed together, many short texts, and one with no
    padding.
    """
    fitting = [sequence for sequence in sequences if len(sequence) <= graph.size]
    yield from ([sequence] for sequence in fitting)
    for packed in plan_passes(list(map(len, fitting)), {graph.size: graph.sizes["members"]}):
        if len(packed.texts) > 1:
            yield [fitting[text] for text in packed.texts]
    yield list(islice(cycle(short), graph.size // _SHORT_TOKENS))
    yield [longest]
