"""Fills the collection `demo` from the bundled samples."""

import json
import logging
from functools import partial
from typing import Any

from app.inference.content import FIELDS, Attachment
from app.ingest.adding import add, check_items
from app.ingest.drafts import Submitted
from app.service import Service
from app.threads import DECODING
from index.errors import CrossfindError
from index.resources import bundled

log = logging.getLogger(__name__)

COLLECTION = "demo"


def _submitted(sample: dict[str, Any]) -> Submitted:
    folder = bundled("app", "assets") / "samples"
    media = [Attachment(field, folder / sample[field], field) for field in FIELDS if field in sample]
    return Submitted(sample["id"], sample.get("title"), sample.get("text"), sample["metadata"], media)


async def load_demo(service: Service) -> None:
    """One at a time, so that each can be found as soon as it is embedded."""
    samples = json.loads(
        await DECODING.run((bundled("app", "assets") / "samples" / "samples.json").read_bytes)
    )
    try:
        modalities = (await service.model.ready(patience=None)).embedder.info.modalities
        samples = [
            sample for sample in samples if all(field in modalities for field in FIELDS if field in sample)
        ]
        for sample in samples:
            with service.staging() as staging:
                items = [(sample["id"], partial(_submitted, sample))]
                checked = await DECODING.run(partial(check_items, service, items, staging, skip=False))
                await add(service, COLLECTION, checked, staging, skip=False)
    except CrossfindError as error:
        if service.model.scheduler:
            log.warning("The demo was not loaded: %s", error.message)
    else:
        log.info("The collection %r has its %d samples", COLLECTION, len(samples))
