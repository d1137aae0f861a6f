"""What EmbeddingGemma 2's cosines mean. docs/search.md says how this was measured."""

import json
from functools import cache

import numpy as np

from app.models.embedder.gemma import spec
from index.ranking.query import Calibration, Level
from index.records.types import Space
from index.resources import bundled

# Short and vague texts lie near every query. Subtracting part of the typical query vector (centring) evens that out. Pictures
# show no such bias, and rank better without centring.
_LEVELS = {
    "text": Level(centring=0.5, fair=0.415),
    "image": Level(centring=0, fair=0.68),
    "audio": Level(centring=0.5, fair=0.405),
    "video": Level(centring=0, fair=0.68),
}


@cache
def _gemma() -> Calibration:
    typical = json.loads((bundled("app", "assets") / "calibration" / "typical_query.json").read_bytes())
    return Calibration(np.array(typical, np.float32), tuple(_LEVELS.values()))


def calibration_of(space: Space) -> Calibration | None:
    is_gemma = space.model == spec.MODEL or space.revision == spec.REVISION
    return _gemma() if is_gemma and space.dimensions == spec.DIMENSIONS else None
