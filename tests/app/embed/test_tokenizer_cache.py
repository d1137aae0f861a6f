import pytest
from tokenizers import Tokenizer, models

from app.embed.gemma import spec
from app.embed.gemma.checkpoint import find_files
from app.embed.gemma.tokenizer_cache import compact_tokenizer


def saved(folder, left, right):
    Tokenizer(models.BPE({left: 0, right: 1, left + right: 2}, [(left, right)])).save(str(folder / "t.json"))
    return folder / "t.json"


def test_the_copy_is_the_models_tokenizer(tmp_path):
    original = find_files(spec.MODEL, download=True) / "tokenizer.json"
    copy = compact_tokenizer(tmp_path, original)
    assert copy.stat().st_size < original.stat().st_size / 2
    same = Tokenizer.from_file(str(copy)).to_str() == Tokenizer.from_file(str(original)).to_str()
    assert same  # Compared apart, as a diff of this size would take minutes.


def test_a_changed_file_gets_a_copy_of_its_own(tmp_path):
    for left in "ab":
        copy = compact_tokenizer(tmp_path, saved(tmp_path, left, "z"))
        assert copy.parent.name == "tokenizers"
        assert Tokenizer.from_file(str(copy)).encode(f"{left}z").ids == [2]


@pytest.mark.parametrize("left", [" ", "#version"])
def test_merges_that_would_be_misread_are_left_alone(tmp_path, left):
    original = saved(tmp_path, left, "z")
    assert compact_tokenizer(tmp_path, original) == original


def test_a_damaged_file_or_an_unwritable_cache_gives_the_original(tmp_path):
    original = saved(tmp_path, "a", "z")
    assert compact_tokenizer(original / "not a folder", original) == original
    original.write_text('{"model": {"mer')
    assert compact_tokenizer(tmp_path, original) == original
