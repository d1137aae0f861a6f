"""Embeds the reference inputs as a request would, and compares the vectors with the reference's."""

import time
from contextlib import closing
from dataclasses import dataclass, replace

from app.models.embedder.reference import Case
from app.models.embedder.scheduler import Scheduler
from app.models.inference.content import FIELDS, Attachment, arranged
from app.models.inference.pipeline import Recipe, embed
from app.runtime.limits import Limits
from app.runtime.threads import Pools
from index.errors import DeviceFault, InvalidInput

MIN_COSINE = 0.999


@dataclass(frozen=True)
class Finding:
    name: str
    modality: str
    tokens: int
    cosine: float | None = None
    ms: float | None = None
    skipped: str | None = None  # Why this set-up does not take the input.
    error: str | None = None

    @property
    def failed(self) -> bool:
        return self.error is not None or (self.cosine is not None and self.cosine < MIN_COSINE)


def modality_of(case: Case) -> str:
    present = [field for field in ("text", *FIELDS) if getattr(case, field) not in (None, ())]
    return present[0] if len(present) == 1 else "mixed"


def is_quick(case: Case) -> bool:
    """Whether the case is quick to embed. Such a case also fits on the card, so that the card itself is checked."""
    return case.tokens <= 1024 and (case.image_tokens or 0) <= 280


async def verify(scheduler: Scheduler, case: Case) -> Finding:
    finding = Finding(case.name, modality_of(case), case.tokens)
    media = [Attachment(field, blob, field) for field in FIELDS for blob in getattr(case, field)]
    info = scheduler.embedder.info
    started = time.perf_counter()
    try:
        info.check_image_budget(case.image_tokens)
        recipe = Recipe(info.prompt(case.task), case.image_tokens, is_query=True)
        with closing(Pools()) as pools:
            vectors, tokens = await embed(
                scheduler, pools, Limits(), {"input": arranged(case.text, media)}, recipe
            )
    except InvalidInput as refusal:
        return replace(finding, skipped=refusal.message)
    except DeviceFault as fault:
        return replace(finding, error=fault.message)
    finding = replace(
        finding, cosine=float(vectors[0] @ case.vector), ms=1000 * (time.perf_counter() - started)
    )
    return (
        finding
        if tokens == case.tokens
        else replace(finding, error=f"It took {tokens} tokens, not {case.tokens}.")
    )
