import pytest

from tests.app.sync.random_tree import RandomTree


@pytest.mark.parametrize("seed", [0, 1])
def test_the_collection_agrees_with_a_model_of_the_tree(root, tmp_path, seed):
    RandomTree(root, tmp_path / "data", seed).run(rounds=8)
