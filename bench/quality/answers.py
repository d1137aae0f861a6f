"""Measures how often the passages that /ask gives to a language model hold the answer."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean

from bench.quality.trials import Options, fill
from bench.server import HOST, Client, serving
from bench.table import markdown

_LANGUAGES, _BUDGETS, _EVERY = ("en", "de", "zh"), (3000, 1100), 6


class _CitesAll(BaseHTTPRequestHandler):
    """A reply that cites every number brings back every passage that was sent."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "All [1-99]"}}]}).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def _recorder() -> Iterator[str]:
    with ThreadingHTTPServer((HOST, 0), _CitesAll) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()


def answers(_: Client, options: Options) -> str:
    """Each of XQuAD's 48 articles is one document. A passage holds the answer if it is of that article, and has its words."""
    sets = {
        language: json.loads((options.data / "xquad" / f"xquad.{language}.json").read_bytes())["data"]
        for language in _LANGUAGES
    }
    rows = {language: [f"XQuAD, {language}"] for language in sets}
    with _recorder() as url, tempfile.TemporaryDirectory() as data:
        for flags in (*(["--llm-url", url, "--llm-prompt-tokens", str(each)] for each in _BUDGETS), []):
            with serving(*flags, data=Path(data)) as server, closing(Client(server.port)) as client:
                for language, articles in sets.items():
                    texts = (
                        "\n\n".join(each["context"] for each in article["paragraphs"]) for article in articles
                    )
                    fill(client, language, [{"id": str(n), "text": text} for n, text in enumerate(texts)])
                    questions = [
                        (str(n), question)
                        for n, article in enumerate(articles)
                        for paragraph in article["paragraphs"]
                        for question in paragraph["qas"]
                    ][::_EVERY]
                    held = []
                    for article_id, question in questions:
                        reply = client.call(
                            "/ask", {"question": question["question"], "collections": [language]}
                        )
                        own = [each["text"] for each in reply["citations"] if each["id"] == article_id]
                        held.append(any(question["answers"][0]["text"] in text for text in own))
                    rows[language].append(f"{mean(held):.1%} of {len(held)}")
    return markdown(
        ["Holds the answer", *(f"A prompt of {each:,} tokens" for each in _BUDGETS), "Quotations"],
        list(rows.values()),
    )
