"""Chooses and opens the embedder that the options ask for."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from app.embed.embedder import Embedder
from app.embed.gemma import spec
from app.threads import cores


@dataclass(frozen=True)
class ModelOptions:
    model: str = spec.MODEL
    device: str = "auto"
    assets: Path | None = None
    precision: str = "auto"
    text_only: bool = False
    threads: int = field(default_factory=cores)
    cache: Path = field(default_factory=partial(user_cache_path, "crossfind"))


def load_embedder(options: ModelOptions) -> Embedder:
    from app.embed.gemma.checkpoint import Checkpoint, find_files
    from app.embed.gemma.cpu_towers import CpuAudio, CpuText, CpuVision
    from app.embed.gemma.embedder import Choice, GemmaEmbedder, Parts
    from app.embed.gemma.graph_cache import cached_graph

    folder = find_files(options.model, download=True)
    assert folder
    checkpoint = Checkpoint(folder, options.model)
    text, vision, audio = (
        tower(partial(cached_graph, options.cache, checkpoint, name), options.threads)
        for name, tower in (("text", CpuText), ("vision", CpuVision), ("audio", CpuAudio))
    )
    parts = Parts(
        checkpoint.name,
        checkpoint.revision,
        checkpoint.prompts,
        folder / "tokenizer.json",
        checkpoint.token_table(),
        Choice(text),
        Choice(vision),
        Choice(audio),
    )
    return GemmaEmbedder(parts, bulk_workers=options.threads, batch_tokens=256)
