"""The fake model, made to show what it has been paid for."""

import hashlib
import math
import time
from dataclasses import replace

from app.models.embedder.inputs import Picture, Sound, Video
from index.vectors import unit
from tests.fakes import FakeEmbedder


def _exact(segment):
    if isinstance(segment, Picture):
        return segment.pixels.tobytes(), segment.budget
    if isinstance(segment, Video):
        return [frame.tobytes() for frame in segment.frames], segment.budget
    return segment.samples.tobytes() if isinstance(segment, Sound) else segment


class CountingEmbedder(FakeEmbedder):
    """`made` lists the unit vectors that it has computed. Bulk work waits once there are `allowance` of them.

    An input's key comes from the input, as the real model's does, and so is the same on every processor.
    """

    bulk_workers = 1

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.made = []
        self.allowance = math.inf

    def prepare(self, item):
        exact = repr([item.prefix, item.truncation, *map(_exact, item.segments)])
        return replace(super().prepare(item), key=hashlib.sha256(exact.encode()).digest())

    def embed(self, batch, lane):
        while not lane.urgent and len(self.made) >= self.allowance:
            lane.check()
            time.sleep(0.01)
        vectors = super().embed(batch, lane)
        self.made += map(unit, vectors)
        return vectors
