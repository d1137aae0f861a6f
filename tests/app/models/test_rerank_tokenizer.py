import pytest
from tokenizers import Tokenizer

from app.models.embedder.download_progress import follow
from app.models.embedder.options import RERANK_REVISIONS
from app.models.reranker.cross_encoder import CROSS_ENCODER
from app.models.reranker.tokenizer import RerankTokenizer

TEXTS = [
    "",
    " The boiler's  pressure\tis 1.5 bar.\n",
    "Größe der Waschmaschinentür; ﬁ ½ Ⅷ",
    "锅炉的压力太低了，请检查阀门。",
    "Давление в котле; ضغط الغلاية; หม้อต้มน้ำ",
    "unknown \U00013000\U00013001 glyphs\0 🙂",
]


@pytest.mark.parametrize("model", RERANK_REVISIONS)
def test_it_gives_the_ids_of_the_whole_vocabulary(model):
    follow(CROSS_ENCODER.download(model))
    path = CROSS_ENCODER.folder(model) / "tokenizer.json"
    small, whole = RerankTokenizer(path), Tokenizer.from_file(str(path))
    assert small.empty_pair() == whole.encode("", "").ids
    assert list(map(small.ids, TEXTS)) == [whole.encode(t, add_special_tokens=False).ids for t in TEXTS]
    assert not set(small.ids("a <s> b </s> [SEP]")) & set(small.empty_pair())
