"""The tokenizer from flat tables, against the tokenizers library on the model's own file."""

import json
import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.models.embedder.gemma import spec
from app.models.embedder.gemma.bpe import Bpe
from app.models.embedder.gemma.checkpoint import find_files
from app.models.embedder.gemma.tokenizer import LibraryTokenizer, open_tokenizer
from app.models.embedder.gemma.tokenizer_cache import compact_tokenizer
from index.errors import SetupError
from tests.servers import ROOT

AWKWARD = [
    *" ▁\n\t\r\0></a=-.0é\u0301語\U0010fffd",
    "<eos>",
    "<|image|>",
    "<0x41>",
    "<table>",
    "> </",
    " the",
]


@pytest.fixture(scope="module")
def original():
    return find_files(spec.MODEL, download=True) / "tokenizer.json"


@pytest.fixture(scope="module")
def content(original):
    return json.loads(original.read_bytes())


@pytest.fixture(scope="module")
def both(original, tmp_path_factory):
    ours = open_tokenizer(compact_tokenizer(tmp_path_factory.mktemp("cache"), original))
    assert isinstance(ours, Bpe)
    return ours, LibraryTokenizer(original)


def assert_same(both, text):
    ours, library = both
    # Compared apart, as a diff of a long text's tokens would take minutes.
    same = ours.ids(text) == library.ids(text) and ours.starts(text) == library.starts(text)
    assert same, text[:200]


def test_tokens_of_the_vocabulary_end_to_end(both, content):
    tokens = random.Random(0).sample(list(content["model"]["vocab"]), 40_000)
    assert_same(both, "".join(tokens))
    assert_same(both, " ".join(tokens[:10_000]))


def test_prose_and_code(both):
    for path in [ROOT / "README.md", *(ROOT / "assets" / "web").glob("*.js")]:
        assert_same(both, path.read_text())


@pytest.mark.parametrize("repeated", [" ", "\n", "\t", "a", "=", "ab", "> "])
def test_runs_where_merges_tie(both, repeated):
    for count in [*range(70), 1000]:
        assert_same(both, f"x{repeated * count}y")


@settings(max_examples=500, deadline=None)
@given(parts=st.lists(st.sampled_from(AWKWARD) | st.text()))
def test_any_text(both, parts):
    assert_same(both, "".join(parts))


@settings(max_examples=500, deadline=None)
@given(ids=st.lists(st.integers(0, 500) | st.integers(0, spec.VOCABULARY + 1)))
def test_any_ids_give_the_same_text(both, ids):
    ours, library = both
    assert ours.text(ids) == library.text(ids)


def test_bytes_give_their_character_back_and_the_controls_agree(both):
    ours, library = both
    assert len(ours.ids("\U0010fffd")) == 4
    assert ours.text(ours.ids("a \U0010fffd b")) == "a \U0010fffd b"
    assert sorted(ours.controls) == sorted(library.controls)


@pytest.fixture
def small(content, tmp_path):
    """Saves the model's file with a vocabulary of bytes, a, b and one merge."""

    def saved(merge=("a", "b"), model=(), **fields):
        tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), "<unk>", "<eos>", "a", "b", "".join(merge)]
        vocabulary = {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": [merge]}
        changed = {
            "model": content["model"] | vocabulary | dict(model),
            "added_tokens": [content["added_tokens"][1] | {"id": 257}],
        }
        (tmp_path / "tokenizer.json").write_text(json.dumps(content | changed | fields))
        return tmp_path / "tokenizer.json"

    return saved


def test_a_changed_file_gets_tables_of_its_own(tmp_path, small):
    for merge in [("a", "b"), ("b", "a")]:
        tables = compact_tokenizer(tmp_path, small(merge))
        assert tables.parent.name == "tokenizers"
        assert open_tokenizer(tables).ids("".join(merge)) == [260]


def test_damaged_tables_are_made_again(tmp_path, small):
    tables = compact_tokenizer(tmp_path, small())
    tables.write_bytes(tables.read_bytes()[:-1])
    assert open_tokenizer(compact_tokenizer(tmp_path, small())).ids("ab") == [260]


def test_with_an_unwritable_cache_the_tables_are_made_in_memory(small):
    original = small()
    assert compact_tokenizer(original / "not a folder", original) == original
    assert isinstance(open_tokenizer(original), Bpe)


def test_a_file_that_asks_for_more_goes_to_the_library(tmp_path, small, content):
    word = content["added_tokens"][1] | {"id": 261, "content": "ba", "special": False}
    for change, text, ids in [
        ({"normalizer": {"type": "Lowercase"}}, "AB", [260]),
        ({"added_tokens": [word]}, "ba", [261]),
        ({"model": {"byte_fallback": False}}, "zz", [256]),
        ({"model": {"merges": [], "ignore_merges": True}}, "ab", [260]),
        ({"model": {"merges": ["a b"]}}, "ab", [260]),
        ({"merge": ("<0x7A>", "a")}, "za", [260]),
    ]:
        tokenizer = open_tokenizer(compact_tokenizer(tmp_path, small(**change)))
        assert (type(tokenizer), tokenizer.ids(text)) == (LibraryTokenizer, ids)


@pytest.mark.parametrize("opened", [open_tokenizer, LibraryTokenizer])
def test_a_pickled_tokenizer_needs_no_file_and_spells_out_control_tokens(small, opened):
    file = small()
    pickled = pickle.dumps(opened(file))
    file.unlink()
    assert pickle.loads(pickled).ids("ab<eos>") == [260, *b"<eos>"]


def test_a_damaged_file_is_reported(tmp_path, small):
    original = small()
    original.write_text('{"model": {"mer')
    with pytest.raises(SetupError, match=r"tokenizer\.json .* Download it again"):
        open_tokenizer(compact_tokenizer(tmp_path, original))
