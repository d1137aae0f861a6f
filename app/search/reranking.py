"""Puts the best text hits in a new order, by blending their scores with the reranker's."""

import numpy as np

from app.models.reranker.reranker import Reranker
from index.ranking.query import Hit, Query
from index.ranking.relevance import probability

_MOST_RERANKED = 20
# The cross-encoder's weight in the blended score. With a higher weight, `auto` ranks worse.
_RERANK_SHARE, _RERANK_SHARE_IN_AUTO = 0.5, 0.2


def reranked(reranker: Reranker, query: Query, hits: list[Hit]) -> list[Hit]:
    """Returns the hits with the top text hits reordered. Those swap positions and scores among themselves.

    Pictures, sounds and exact matches keep their positions and scores.
    """
    places = [
        place
        for place, hit in enumerate(hits)
        if hit.part.text and hit.part.modality == "text" and not hit.candidate.signals.get("exact")
    ][:_MOST_RERANKED]
    if not places:
        return hits
    texts = ["\n".join(filter(None, (hits[place].item.title, hits[place].part.text))) for place in places]
    logits = np.array([logit for logit, _ in reranker.scores(query.text, texts)])
    standing = [(hits[place].score, hits[place].candidate.relevance) for place in places]
    first = np.array([hits[place].score - hits[place].candidate.signals.get("weak", 0) for place in places])
    share = _RERANK_SHARE_IN_AUTO if query.mode == "auto" else _RERANK_SHARE
    blended = (1 - share) * first / (first.std() or 1) + share * logits / (logits.std() or 1)
    result = list(hits)
    for place, (score, relevance), old in zip(
        places, standing, np.argsort(-blended, kind="stable"), strict=True
    ):
        result[place] = hit = hits[places[old]]
        hit.candidate.rescore("rerank", score)
        hit.candidate.relevance, hit.rerank_score = relevance, float(probability(logits[old]))
    return result
