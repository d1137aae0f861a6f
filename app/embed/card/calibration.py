"""Records what each exported graph is fed for real inputs. The compiler sets its ranges from that."""

import io
import shutil
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from app.embed.card import bundle
from app.embed.card.towers import CardAudio, CardText, CardVision
from app.embed.devices.cpu import CpuRunner
from app.embed.devices.runner import Feed
from app.embed.embedder import Lane
from app.embed.gemma.checkpoint import TokenTable
from app.embed.gemma.embedder import Choice, GemmaEmbedder, Parts
from app.embed.inputs import Input, Truncation
from index.vectors import Floats

_FOLDER = "calibration"


class _Recorder:
    """Runs an exported graph, and keeps an archive for each of its inputs, paired by file name."""

    def __init__(self, folder: Path, name: str, threads: int) -> None:
        self.name = name
        self.archives: dict[str, str] = {}
        self._folder = folder
        self._runner = CpuRunner(lambda: folder / f"{name}.onnx", threads, background=False)
        self._count = 0
        # The second axis of a graph's first input is its length.
        self.size: int = (
            onnx.load(folder / f"{name}.onnx").graph.input[0].type.tensor_type.shape.dim[1].dim_value
        )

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
    """Returns each graph's archives, by input."""
    shutil.rmtree(folder / _FOLDER, ignore_errors=True)
    (folder / _FOLDER).mkdir()
    texts, stages, (audio,) = (
        [_Recorder(folder, name, threads) for name in names]
        for names in (manifest.text, manifest.vision, [manifest.audio])
    )
    table = TokenTable(folder / bundle.TOKEN_TABLE)
    text = CardText("cpu", {recorder.size: recorder for recorder in texts}, table)
    parts = Parts(
        manifest.model,
        manifest.revision,
        manifest.prompts,
        folder / bundle.TOKENIZER,
        table,
        Choice(text),
        Choice(CardVision("cpu", stages, stages[0].size, np.load(folder / bundle.POSITION_TABLE))),
        Choice(CardAudio("cpu", audio, audio.size)),
    )
    embedder = GemmaEmbedder(parts, bulk_workers=1, batch_tokens=1)

    def rows(item: Input, limit: int = text.max_tokens) -> Floats:
        return embedder.rows(
            embedder.preparer.prepare(replace(item, truncation=Truncation(limit))).payload, Lane()
        )

    sequences = list(map(rows, samples))
    # Each text graph also sees a sequence with no padding at all.
    prose = "\n\n".join(segment for item in samples for segment in item.segments if isinstance(segment, str))
    longest = Input((prose * (1 + 8 * text.max_tokens // len(prose)),), embedder.info.prompt("document"))
    for recorder in texts:
        for sequence in [*sequences, rows(longest, recorder.size)]:
            if len(sequence) <= recorder.size:
                recorder.record(text.feed(sequence, recorder.size))
    return {recorder.name: recorder.archives for recorder in [*texts, *stages, audio]}
