"""Computes the vector of a file that is used as a query. The file is read as if it were added, but nothing is stored."""

import threading
from contextlib import aclosing, closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.ingest.embed import Decoders, PartEmbedder
from app.ingest.items import Submitted, items_of
from app.ingest.read import ItemReader
from app.models.inference.model import space_of
from app.runtime.blobs import Blob
from app.service import Service
from index.errors import InvalidInput
from index.records.types import Item, Part, Settings
from index.vectors import Floats, unit

_MOST_PARTS, _MOST_ITEMS = 6, 100  # Kept small, because a client is waiting for the search.


class Example(NamedTuple):
    vector: Floats
    is_sampled: bool  # Whether the vector was made from only some of the file's parts.
    is_picture: bool


async def example(service: Service, file: Blob, filename: str) -> Example:
    scheduler, settings, stop = await service.model.ready(), Settings(), threading.Event()
    info, pool = scheduler.embedder.info, service.pools.example_decoding
    with service.staging() as staging:
        locate = partial(service.locate, staging=staging)
        reader = ItemReader(
            scheduler.embedder, space_of(info), settings, service.limits, locate, stop, info.text_only
        )

        def read() -> list[tuple[Item, Part]]:
            items = items_of(Submitted(file=file, filename=filename), staging, service.limits)
            readable = islice((item for item in items if not item.origin.name_only), _MOST_ITEMS)
            return [(item, part) for item in map(reader.read, readable) for part in item.parts or ()]

        if not (parts := await pool.run(read, on_cancel=stop.set)):
            raise InvalidInput(
                "The file has nothing to search by: no text, picture or sound was found in it. Choose another file.",
                "file",
            )
        spread = np.unique(np.linspace(0, len(parts) - 1, _MOST_PARTS).round().astype(int))
        vectors = []
        with closing(Decoders(locate, service.limits)) as decoders:
            embedder = PartEmbedder(service, scheduler, settings, decoders, pool)
            async with aclosing(embedder.embed([parts[number] for number in spread])) as runs:
                async for run in runs:
                    for outcome in run:
                        if isinstance(outcome.result, BaseException):
                            raise outcome.result
                        vectors.append(outcome.result)
    return Example(
        unit(np.mean(vectors, axis=0)),
        len(parts) > _MOST_PARTS,
        [part.modality for _, part in parts] == ["image"],
    )
