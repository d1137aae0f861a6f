"""/ask against a real llama.cpp server. docs/ask.md says how to get the program and a small model."""

import os

import httpx
import pytest

from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from app.models.language_model import LanguageModel, LanguageModelOptions
from bench.server import running
from crossfind_client import AnswerFailed, Client
from tests.servers import free_port

PROGRAM, MODEL = map(os.environ.get, ("LLAMA_SERVER", "LLAMA_GGUF"))
pytestmark = pytest.mark.skipif(not (PROGRAM and MODEL), reason="Needs LLAMA_SERVER and LLAMA_GGUF")
TEXTS = {
    "The MOT certificate": "The MOT certificate of the blue car expires on 14 March 2027, at mileage 84,213.",
    "Техосмотр": "Техосмотр синей машины действителен до четырнадцатого марта, после чего его нужно пройти снова.",
    "车检证书": "车检证书将于三月十四日到期，之后必须重新办理车辆检验手续。",
}


@pytest.fixture(scope="module")
def url():
    port = free_port()
    flags = "--ctx-size 1536 --parallel 1 --temp 0 --n-predict 60 --api-key secret --offline"
    with running(
        [PROGRAM, "--model", MODEL, "--host", "127.0.0.1", "--port", port, *flags.split()], port, "/health"
    ):
        yield f"http://127.0.0.1:{port}"


def answered(server, question):
    """So small a model may ramble until it is stopped."""
    pieces = []
    with Client(server.url) as client:
        try:
            answer = client.ask("c", question, on_text=pieces.append)
        except AnswerFailed as error:
            if error.code != "llm_cut_off":
                raise
            answer = error.partial
    assert (answer.kind, len(pieces) > 1, "".join(pieces)) == ("model", True, answer.answer)


def start(start_server, url, text, **options):
    server = start_server(
        load=lambda: load_embedder(ModelOptions()),
        language_model=LanguageModelOptions(url, **{"key": "secret"} | options),
    )
    server.add("c", *({"text": f"{n}. " + f"{text} " * 12} for n in range(10)))
    return server


@pytest.mark.parametrize("question", TEXTS)
def test_the_prompt_fits_by_the_model_s_own_count(start_server, url, question, monkeypatch):
    sent, answer = [], LanguageModel.answer
    monkeypatch.setattr(
        LanguageModel, "answer", lambda self, messages: sent.append(messages) or answer(self, messages)
    )
    answered(start(start_server, url, TEXTS[question], prompt_tokens=1100), question)
    request, key = {"messages": sent[0], "max_tokens": 1}, {"Authorization": "Bearer secret"}
    reply = httpx.post(f"{url}/v1/chat/completions", json=request, headers=key, trust_env=False, timeout=600)
    assert 550 < reply.json()["usage"]["prompt_tokens"] <= 1100


def test_a_prompt_over_the_context_is_sent_again_shorter(start_server, url):
    question, text = next(iter(TEXTS.items()))
    answered(start(start_server, url, text, prompt_tokens=3000), question)


def test_a_wrong_key_is_named(start_server, url):
    question, text = next(iter(TEXTS.items()))
    with pytest.raises(AnswerFailed, match="--llm-key"):
        answered(start(start_server, url, text, key="wrong"), question)
