import pytest

from tests.trust.file_model import Library


@pytest.mark.parametrize("seed", [0, 1])
def test_every_item_shows_the_edits_that_a_plain_model_expects(tmp_path, seed):
    library = Library(tmp_path, seed)
    try:
        library.run(steps=60)
    finally:
        library.server.kill()
