"""What EmbeddingGemma 2's cosines mean, so that `auto` can compare hits of different modalities. docs/search.md has the method."""

import json
from functools import cache

import numpy as np

from app.models.embedder.gemma import spec
from index.ranking.query import Calibration, Level
from index.records.types import Space
from index.resources import bundled

# Of 92 COCO photos, about 93% of the pairs with alike captions are nearer than this, and about 1% of the unrelated pairs.
# The same holds for a photo and a caption.
_FAIR_FOR_PICTURE = 0.71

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
    return Calibration(np.array(typical, np.float32), tuple(_LEVELS.values()), _FAIR_FOR_PICTURE)


def calibration_of(space: Space) -> Calibration | None:
    is_gemma = space.model == spec.MODEL or space.revision == spec.REVISION
    return _gemma() if is_gemma and space.dimensions == spec.DIMENSIONS else None
