"""Fills the collection `demo` from the bundled samples."""

import asyncio
import json
import logging
from functools import partial
from typing import Any

from app.ingest.accept import Accepted
from app.ingest.add import add
from app.ingest.items import Submitted
from app.models.inference.content import FIELDS, Attachment
from app.service import Service
from index.errors import CrossfindError
from index.queue import jobs
from index.resources import bundled

log = logging.getLogger(__name__)

COLLECTION = "demo"
_POLL_SECONDS = 0.25


def _submitted(sample: dict[str, Any]) -> Submitted:
    folder = bundled("app", "assets") / "samples"
    media = [Attachment(field, folder / sample[field], field) for field in FIELDS if field in sample]
    return Submitted(sample["id"], sample.get("title"), sample.get("text"), sample["metadata"], media)


def _count_when_ended(service: Service, job_id: str) -> int | None:
    with service.store.database.read() as db:
        job = jobs.get(db, job_id)
        return None if job.is_open else len(jobs.stored_ids(db, job))


async def load_demo(service: Service) -> None:
    """Adds the samples as a job, so that keyword search finds the notes at once, and each sample appears once it is embedded."""
    samples = json.loads(
        await service.pools.decoding.run((bundled("app", "assets") / "samples" / "samples.json").read_bytes)
    )
    try:
        modalities = (await service.model.ready(patience=None)).embedder.info.modalities
        submissions = [
            (sample["id"], partial(_submitted, sample))
            for sample in samples
            if all(field in modalities for field in FIELDS if field in sample)
        ]
        with service.staging() as staging:
            accepted = await service.pools.decoding.run(
                partial(Accepted, submissions, staging, service.limits, skip=False)
            )
            job = (await add(service, COLLECTION, accepted, wait=False)).job
        assert job
        while (count := await service.pools.reads.run(_count_when_ended, service, job.id)) is None:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
    except CrossfindError as error:
        if service.model.scheduler:
            log.warning("The demo was not loaded: %s", error.message)
    else:
        log.info("The collection %r has its %d samples", COLLECTION, count)
