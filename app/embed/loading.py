"""Chooses and opens the embedder that the options ask for."""

from app.embed.embedder import Embedder
from app.embed.gemma.checkpoint import open_checkpoint
from app.embed.gemma.cpu_towers import cpu_parts
from app.embed.gemma.embedder import GemmaEmbedder
from app.embed.options import ModelOptions
from index.errors import SetupError

_CPU_BATCH_TOKENS = 256


def load_embedder(options: ModelOptions) -> Embedder:
    if options.device not in ("auto", "cpu"):
        raise SetupError(f"There is no device {options.device!r}. Use auto or cpu.")
    parts = cpu_parts(open_checkpoint(options.model), options)
    return GemmaEmbedder(parts, bulk_workers=options.threads, batch_tokens=_CPU_BATCH_TOKENS)
