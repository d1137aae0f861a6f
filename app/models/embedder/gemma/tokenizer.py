"""Opens the model's tokenizer."""

from pathlib import Path

from app.models.embedder.gemma.bpe import Bpe
from app.models.embedder.gemma.tokenizer_cache import TABLES_SUFFIX, read_tables
from app.models.embedder.gemma.vocabulary import vocabulary_of
from app.runtime import memory
from index.errors import SetupError


class LibraryTokenizer:
    """Uses the tokenizers library, for a tokenizer file that needs features that `Bpe` lacks, such as added words."""

    def __init__(self, file: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(file))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # "<eos>" in a user's text is plain text, and not a control token.
        self._tokenizer.encode_special_tokens = True
        self.controls = [token.content for token in self._tokenizer.get_added_tokens_decoder().values()]

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._tokenizer.encode_special_tokens = True  # Pickling loses this setting.
        memory.trim()

    def ids(self, text: str) -> list[int]:
        (encoding,) = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)
        return list(encoding.ids)

    def starts(self, text: str) -> list[int]:
        # Only the batch calls release the GIL.
        (encoding,) = self._tokenizer.encode_batch([text], add_special_tokens=False)
        return [start for start, _ in encoding.offsets]

    def text(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))


def open_tokenizer(file: Path) -> Bpe | LibraryTokenizer:
    """`file` is a tokenizer.json, or what `compact_tokenizer` made of one."""
    try:
        vocabulary = read_tables(file) if file.suffix == TABLES_SUFFIX else vocabulary_of(file.read_bytes())
        tokenizer = Bpe(vocabulary) if vocabulary else LibraryTokenizer(file)
    except Exception as error:
        raise SetupError(f"Cannot read {file} ({error}). Download it again.") from error
    memory.trim()
    return tokenizer
