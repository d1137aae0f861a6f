"""Scores texts against a query with a cross-encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from app.models.embedder.options import RERANK_REVISIONS
from app.models.embedder.safetensors import Tensors, widened
from app.models.embedder.side_models import Config, SideModel, open_session
from app.models.reranker.tokenizer import RerankTokenizer
from app.runtime import memory
from index.errors import TooLong

_TOKENS, _QUERY_TOKENS, _OVERLAP = 512, 256, 48
_LONGEST_QUERY = 1 << 16  # Characters. A longer one is refused without being tokenised.
# For each model type: the prefix of its encoder's weights, its head's two layers, and the index of its first position.
_LAYOUTS = {
    "bert": ("bert", ("bert.pooler.dense", "classifier"), 0),
    "xlm-roberta": ("roberta", ("classifier.dense", "classifier.out_proj"), 2),
}
CROSS_ENCODER = SideModel(
    "rerank", list(_LAYOUTS), RERANK_REVISIONS, Path(__file__).with_name("graph.py"), "Nothing is reranked"
)


def _write(graphs: Path, weights: Tensors, config: Config) -> None:
    from app.models.reranker.graph import write_graph

    write_graph(graphs / "encoder", weights, config, *_LAYOUTS[config["model_type"]][:2])


class CrossEncoder:
    def __init__(self, model: str, cache: Path, threads: int) -> None:
        folder = CROSS_ENCODER.folder(model)
        self._session = open_session(CROSS_ENCODER.graphs(folder, cache, _write) / "encoder", threads)
        weights, config = CROSS_ENCODER.contents(folder)
        body, _, first_position = _LAYOUTS[config["model_type"]]
        offset, stored_type = weights.place(f"{body}.embeddings.word_embeddings.weight")
        shape = config["vocab_size"], config["hidden_size"]
        self._words = np.memmap(weights.path, stored_type, "r", offset, shape)
        self._positions = weights[f"{body}.embeddings.position_embeddings.weight"][first_position:]
        self._types = weights[f"{body}.embeddings.token_type_embeddings.weight"]
        self._tokenizer = RerankTokenizer(folder / "tokenizer.json")
        memory.trim()
        pair = self._tokenizer.empty_pair()
        self._start, self._between, self._end = pair[:1], pair[1:-1], pair[-1:]

    def scores(self, query: str, texts: Sequence[str]) -> list[tuple[float, int]]:
        """Returns each text's logit, and the number of tokens read for it. A long text gets the score of its best passage."""
        if len(query) > _LONGEST_QUERY or len(asked := self._tokenizer.ids(query)) > _QUERY_TOKENS:
            raise TooLong(
                f"A query that is reranked may have at most {_QUERY_TOKENS} tokens. Shorten it.", "query"
            )
        opening = self._start + asked + self._between
        room = _TOKENS - len(opening) - 1
        scores = []
        for ids in map(self._tokenizer.ids, texts):
            starts = range(0, max(1, len(ids) - _OVERLAP), room - _OVERLAP)
            passages = [ids[start : start + room] + self._end for start in starts]
            best = max(self._logit(opening, passage) for passage in passages)
            scores.append((best, sum(len(opening) + len(passage) for passage in passages)))
        return scores

    def _logit(self, opening: list[int], passage: list[int]) -> float:
        embeddings = widened(self._words[opening + passage]) + self._positions[: len(opening) + len(passage)]
        embeddings[: len(opening)] += self._types[0]
        embeddings[len(opening) :] += self._types[-1]
        return float(self._session.run(None, {"embeddings": embeddings[None]})[0].item())
