"""Real servers on loopback, in a thread or in a process of their own."""

import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import httpx
import uvicorn.server

from app.api import server
from app.api.listener import listen
from app.models.inference.model import ModelHost
from app.settings import ServerSettings
from index.storage import durable
from index.storage.database import Database
from index.store import DATABASE_NAME, Store
from tests.fakes import FakeEmbedder, FakeRecogniser

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "assets" / "samples"

# uvicorn sleeps for a tenth of a second twice as it stops, which would add minutes to the suite.
uvicorn.server.asyncio = SimpleNamespace(
    **vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
)


def encoded(content):
    return base64.b64encode(content if isinstance(content, bytes) else Path(content).read_bytes()).decode()


def eventually(condition, seconds=60):
    """Returns the condition's first true value. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Client(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=600, trust_env=False, verify=False)
        self.url = url

    def ok(self, method, path, body=None, **options):
        reply = self.request(method, path, json=body, **options)
        assert reply.status_code in (200, 202), reply.text
        return reply.json()

    def refused(self, status, method, path, body=None, **options):
        reply = self.request(method, path, json=body, **options)
        assert reply.status_code == status, reply.text[:500]
        assert set(reply.json()["error"]) == {"message", "type", "param", "code"}
        return reply.json()["error"]

    def add(self, name, *items, **fields):
        return self.ok("POST", f"/collections/{name}/add", {"items": list(items), **fields})

    def upload(self, name, filename, content, **fields):
        if own := {field: fields.pop(field) for field in ("id", "keep_metadata_from") if field in fields}:
            fields["items"] = json.dumps([{"filename": filename, **own}])
        return self.ok("POST", f"/collections/{name}/add", files={"file": (filename, content)}, data=fields)

    def items(self, name, **fields):
        """By id, with their parts."""
        reply = self.ok("POST", f"/collections/{name}/get", {"limit": 1000, "parts": [0, 10**6], **fields})
        return {item["id"]: item for item in reply["items"]}

    def search(self, name, query=None, **fields):
        return self.ok("POST", f"/collections/{name}/search", {"query": query, **fields})["results"]

    def queue(self, name, *items):
        """Starts a job."""
        return self.ok("POST", f"/collections/{name}/add?wait=false", {"items": list(items)})["job"]

    def pending(self, name):
        return self.ok("GET", f"/collections/{name}")["pending"]

    def idle(self, name):
        """Waits until nothing is left to read, embed or annotate."""
        eventually(lambda: not any(map(self.pending(name).get, ("read", "embed", "annotate"))), 300)

    def finished(self, job):
        return eventually(
            lambda: (s := self.ok("GET", f"/jobs/{job}"))["status"] not in ("queued", "running") and s
        )


# Building the routes and migrating a new database take nine tenths of a start. So a stopped server's routes go to the next
# server, and a new data folder begins with a copy of an empty database.
_idle_routes = []


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        Database(path := Path(folder, DATABASE_NAME)).close()
        return path.read_bytes()


def prepared(data):
    """Returns the data folder, with an empty database if the folder is new."""
    if not data.exists():
        durable.make_folder(data)
        (data / DATABASE_NAME).write_bytes(_empty_database())
    return data


class ThreadServer(Client):
    """`embedder` is the fake one unless `load` is given."""

    def __init__(self, data, embedder=None, load=None, wait=True, recogniser=None, **settings):
        self.data = data
        self.embedder = embedder or FakeEmbedder()
        self.recogniser = recogniser or FakeRecogniser()
        self.settings = ServerSettings(data=data, port=0, **settings)
        self.store = Store(prepared(data), self.settings.index_memory, self.settings.thumbnail_bytes)
        self.model = ModelHost(load or (lambda: self.embedder))
        listener = listen(self.settings)
        scheme = "https" if self.settings.tls_cert else "http"
        super().__init__(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", self.settings.api_key)
        self.service = server.create_service(self.settings, self.store, self.model)
        routes = _idle_routes.pop() if _idle_routes else server.create_routes()
        gate = server.create_app(routes, self.settings, self.service, self.recogniser)
        self.app, self._server = gate.app, server.configure(self.settings, gate)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        if wait:
            self.model.loaded.result()

    def stop(self):
        if self._thread.is_alive():
            self.close()
            self._server.should_exit = True
            self._thread.join()
            self.service.close()
            self.model.close()
            self.store.close()
            _idle_routes.append(self.app)


def crossfind(*arguments, fake=True, module=None):
    return [sys.executable, "-m", module or ("tests.fake_crossfind" if fake else "app"), *map(str, arguments)]


def run(*arguments, fake=True, env=None):
    """Runs a command to its end."""
    command, variables = crossfind(*arguments, fake=fake), os.environ | (env or {})
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=900)


class ProcessServer(Client):
    """`crossfind serve`, which can be signalled and killed. `wrapper` is a command to run it under."""

    def __init__(self, data, *flags, fake=True, key=None, env=None, wrapper=(), module=None):
        self.data = data
        port = free_port()
        super().__init__(f"http://127.0.0.1:{port}", key)
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        command = [
            *wrapper,
            *crossfind("serve", "--data", data, "--port", port, *flags, fake=fake, module=module),
        ]
        self.process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | (env or {}), stdout=self._log, stderr=self._log
        )
        try:
            eventually(self._is_ready, 900)
        except BaseException:
            self.kill()
            raise

    def _is_ready(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.get("/health").status_code == 200
        except httpx.TransportError:
            return False

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.close()
        self.process.terminate()
        return self.process.wait(60)
