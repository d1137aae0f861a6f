"""Starts an installed crossfind away from the checkout, and uses each kind of file that it ships.

Usage: smoke.py PATH_TO_CROSSFIND. Needs only the standard library.
"""

import json
import os
import pathlib
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from typing import Any

SLOWNESS = 10 if "QEMU_CPU" in os.environ else 1
START_SECONDS = 600 * SLOWNESS  # A first start downloads the model.
NOTES = {
    "bread": "Knead the dough, let it rise, and bake it in a hot oven.",
    "moon": "The Moon circles the Earth about once a month.",
}
HELLO_WORLD_IDS = [15339, 1917]  # In cl100k_base.

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # Loopback needs no proxy.


def fetch(url: str, body: object = None, key: str | None = None) -> bytes:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    if key:
        request.add_header("Authorization", f"Bearer {key}")
    with _opener.open(request, timeout=120 * SLOWNESS) as reply:
        return bytes(reply.read())


def post(url: str, body: object, key: str | None = None) -> Any:
    return json.loads(fetch(url, body, key))


def expect(holds: object, failure: str) -> None:
    if not holds:
        sys.exit(failure)


def check_kernels(towers: dict[str, Any]) -> None:
    print(f"The server's towers: {json.dumps(towers)}")
    flags = set(pathlib.Path("/proc/cpuinfo").read_text().split())
    has_kernels = os.environ["QEMU_CPU"] != "cortex-a72" if SLOWNESS > 1 else flags & {"avx2", "asimddp"}
    expect(towers["text"]["kernels"] or not has_kernels, "The install lacks its compiled kernels.")


def wait_until_healthy(server: subprocess.Popen[bytes], url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        expect(server.poll() is None, f"The server exited with status {server.returncode}.")
        expect(time.monotonic() < deadline, f"The server was not healthy after {START_SECONDS} s.")
        try:
            check_kernels(json.loads(fetch(f"{url}/health"))["towers"])
            return
        except OSError:  # Refused until it listens, then 503 until the model has run.
            time.sleep(0.2)


def check_search(url: str) -> None:
    post(f"{url}/collections/notes/add", {"items": [{"id": key, "text": NOTES[key]} for key in NOTES]})
    for query, wanted in (("how to make a loaf", "bread"), ("lunar orbit", "moon")):
        hits = post(f"{url}/collections/notes/search", {"query": query})["results"]
        expect(hits and hits[0]["id"] == wanted, f"{query!r} should find {wanted!r} first, not {hits}.")


def check_pages(url: str) -> None:
    for page in ("/", "/schema"):
        files = re.findall(r'"(/static/[^"]+)"', fetch(url + page).decode())
        expect(files, f"{page} names no static file.")
        for file in files:
            expect(fetch(url + file), f"{file} is empty.")


def check_token_ids(url: str) -> None:
    from_ids, from_text = (
        post(f"{url}/v1/embeddings", {"input": given, "model": "text-embedding-ada-002"})["data"][0][
            "embedding"
        ]
        for given in (HELLO_WORLD_IDS, "hello world")
    )
    cosine = sum(a * b for a, b in zip(from_ids, from_text, strict=True))
    expect(cosine > 0.9999, f"Token ids and their text should embed alike, but the cosine is {cosine}.")


def main(crossfind: str) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        command = [crossfind, "serve", "--port", str(port), "--data", f"{folder}/data"]
        server = subprocess.Popen(command, cwd=folder)
        try:
            wait_until_healthy(server, url)
            check_search(url)
            check_pages(url)
            check_token_ids(url)
        except urllib.error.HTTPError as error:
            sys.exit(f"{error.url} gave {error.code}: {error.read().decode()}")
        finally:
            server.terminate()
            try:
                server.wait(30 * SLOWNESS)
            except subprocess.TimeoutExpired:
                server.kill()
                sys.exit("The server did not stop when asked.")
    print("The installed package serves and searches.")


if __name__ == "__main__":
    main(sys.argv[1])
