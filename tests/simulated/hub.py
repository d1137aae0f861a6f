"""A hub on loopback that serves copies of real models, and can hold a model's weights back."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from app.models.embedder.download_progress import follow
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import find_files
from app.models.embedder.hub_cache import model_folder
from app.models.reranker.cross_encoder import CROSS_ENCODER
from app.models.speech.files import WHISPER

SPEECH, RERANKER = "openai/whisper-tiny", "cross-encoder/ms-marco-MiniLM-L6-v2"
SMALL_MODELS = ("--speech-model", SPEECH, "--rerank-model", RERANKER)
HELD_AT = 20_000_000


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        model, _, rest = self.path[1:].partition("/resolve/")
        folder = self.server.folders.get(model)
        file = folder and folder / rest.partition("/")[2]
        if not (file and file.is_file()):
            self.send_error(404)
            return None
        self.send_response(200)
        self.send_header("X-Repo-Commit", folder.name)
        self.send_header("ETag", f'"{file.readlink().name}"')  # The cache names a file by its tag.
        self.send_header("Content-Length", str(file.stat().st_size))
        self.end_headers()
        return file

    def do_GET(self):
        if not (file := self.do_HEAD()):
            return
        self.server.sent.append(self.path)
        with file.open("rb") as content:
            while block := content.read(1_000_000):
                self.wfile.write(block)
                if content.tell() == HELD_AT and file.name == "model.safetensors":
                    self.server.goes_on.wait()


class Hub(ThreadingHTTPServer):
    """`variables` point a process at it, with an empty cache. Clear `goes_on` to hold weights at HELD_AT."""

    def __init__(self, home):
        self.folders = {spec.MODEL: find_files(spec.MODEL, download=True)}
        for side, model in ((WHISPER, SPEECH), (CROSS_ENCODER, RERANKER)):
            follow(side.download(model))
            self.folders[model] = side.folder(model)
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cache, self.sent, self.goes_on = home / "hub", [], threading.Event()
        self.goes_on.set()
        self.variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(self.cache),
            "HF_HUB_OFFLINE": "0",
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def lend_embedder(self):
        """Puts the embedding model in the cache, which spares a test 1.5 GB."""
        self.cache.mkdir(parents=True)
        (self.cache / model_folder(spec.MODEL).name).symlink_to(model_folder(spec.MODEL))

    def handle_error(self, *_):
        """A client that is stopped hangs up."""

    def __exit__(self, *_):
        self.goes_on.set()
        self.shutdown()
        self.server_close()
