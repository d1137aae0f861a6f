"""Finding near neighbours among many vectors, against a comparison of every pair."""

import numpy as np

from index.ranking.near_pairs import near_pairs
from index.vectors import unit
from tests.index.support import clustered


def test_nearly_every_near_pair_is_found_and_no_other():
    vectors = unit(clustered(5000), 128)
    noise = unit(np.random.default_rng(1).normal(size=(500, 128)).astype(np.float32))
    vectors = np.concatenate([vectors, unit(vectors[:500] + 0.3 * noise)]).astype(np.float16)
    exact = vectors.astype(np.float32) @ vectors.astype(np.float32).T - np.eye(len(vectors), dtype=np.float32)
    wanted = set(map(tuple, np.argwhere(exact >= 0.94).tolist()))
    found = set(map(tuple, near_pairs(vectors, 0.94).tolist()))
    assert len(wanted) >= 1000
    assert found <= wanted and len(found) >= 0.99 * len(wanted)


def test_equal_vectors_give_a_bounded_number_of_pairs():
    pairs = near_pairs(np.tile(unit(clustered(1), 128), (3000, 1)).astype(np.float16), 0.94)
    assert len(np.unique(pairs[:, 0])) == 3000 and len(pairs) <= 16 * 3000


def test_no_vectors_and_one_vector_have_no_pairs():
    for count in (0, 1):
        assert near_pairs(np.ones((count, 128), np.float16), 0.94).shape == (0, 2)
