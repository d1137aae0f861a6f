"""Builds the container image, and uses it as a NAS would: under an unknown user id, with a read-only folder.

Needs only the standard library, and docker, podman or buildah. The container downloads the model.
"""

import argparse
import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
from collections.abc import Callable
from pathlib import Path
from typing import Any

import smoke
from smoke import expect

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "assets/samples"
IMAGE = "localhost/crossfind:test"
USER = "23456:23456"  # In no passwd file, so it has no home.
# A folder that the image has. buildah removes a mount point of its own making when any one command ends.
MOUNT = "/mnt"
GRACE_SECONDS = 120  # As in compose.yaml.


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class EngineContainer:
    """A container of docker's or podman's, with a health check and volumes of its own."""

    def __init__(self, engine: str, options: list[str], port: int) -> None:
        self.engine = engine
        limits = ["--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
        self.id = output(engine, "create", *options, *limits, "-p", f"127.0.0.1:{port}:{port}", IMAGE)

    def _inspect(self) -> Any:
        return json.loads(output(self.engine, "inspect", self.id))[0]

    def start(self) -> None:
        output(self.engine, "start", self.id)

    def is_running(self) -> bool:
        return bool(self._inspect()["State"]["Running"])

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.engine, "exec", self.id, *command], capture_output=True, text=True)

    def health_check(self) -> str:
        return str(self._inspect()["Config"]["Healthcheck"]["Test"][1])

    def log(self) -> str:
        logs = subprocess.run([self.engine, "logs", self.id], capture_output=True, text=True)
        return logs.stdout + logs.stderr

    def stop(self) -> int:
        output(self.engine, "stop", "-t", str(GRACE_SECONDS), self.id)
        return int(self._inspect()["State"]["ExitCode"])

    def remove(self) -> None:
        output(self.engine, "rm", "--force", "--volumes", self.id)


class BuildahContainer:
    """buildah has no daemon: it runs one command at a time, on the host's network, and keeps the volumes between them."""

    def __init__(self, options: list[str], log: Path) -> None:
        self.id, self._log = output("buildah", "from", IMAGE), log
        self._run = ["buildah", "run", "--network", "host", *options, self.id, "--"]
        self._config = json.loads(output("buildah", "inspect", "--type", "image", IMAGE))["Docker"]["config"]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("ab") as log:
            command = [*self._run, *self._config["Entrypoint"], *self._config["Cmd"]]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self._run, *command], capture_output=True, text=True)

    def health_check(self) -> str:
        return str(self._config["Healthcheck"]["Test"][1])

    def log(self) -> str:
        return self._log.read_text()

    def stop(self) -> int:
        """An engine signals the entry point, which here is a descendant of buildah's process."""
        assert self._process
        waiting = [self._process.pid]
        while Path(f"/proc/{waiting[0]}/comm").read_text().strip() != self._config["Entrypoint"][0]:
            for children in Path(f"/proc/{waiting.pop(0)}/task").glob("*/children"):
                waiting += map(int, children.read_text().split())
        os.kill(waiting[0], signal.SIGTERM)
        return self._process.wait(GRACE_SECONDS)

    def remove(self) -> None:
        if self.is_running():
            self.stop()
        output("buildah", "rm", self.id)


Container = EngineContainer | BuildahContainer


def wait_for(container: Container, what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + smoke.START_SECONDS
    while not holds():
        expect(container.is_running(), f"The container ended before {what}.")
        expect(time.monotonic() < deadline, f"{smoke.START_SECONDS} s passed before {what}.")
        time.sleep(2)


def start(container: Container) -> str:
    """Returns the server's key."""
    container.start()
    health_check = container.health_check()
    wait_for(
        container, "its health check passed", lambda: container.run("sh", "-c", health_check).returncode == 0
    )
    shown = container.run("crossfind", "keys", "show")
    expect(shown.returncode == 0, f"crossfind keys show failed: {shown.stderr}")
    return shown.stdout.strip()


def best_hit(url: str, key: str, collection: str, query: str) -> str | None:
    hits = smoke.post(f"{url}/collections/{collection}/search", {"query": query}, key)["results"]
    return hits[0]["id"] if hits else None


def check_contents(container: Container, url: str, key: str) -> None:
    compilers = container.run(
        "sh", "-c", "for name in cc gcc c++ g++ clang ld; do command -v $name; done"
    ).stdout
    expect(not compilers, f"The image holds {compilers.split()}.")
    expect(container.run("id", "-u").stdout.strip() == USER.partition(":")[0], "It runs as another user.")
    expect(container.run("touch", f"{MOUNT}/new").returncode, "The watched folder is not read-only.")
    smoke.check_kernels(json.loads(smoke.fetch(f"{url}/health", key=key))["towers"])
    try:
        smoke.fetch(f"{url}/collections")
        sys.exit("The server answers without a key.")
    except urllib.error.HTTPError as error:
        expect(error.code == 401, f"A request without a key gave {error.code}.")
    expect("crossfind keys show" in container.log(), "The log does not say how to read the key.")
    expect(key not in container.log(), "The log holds the key.")


def check_searches(container: Container, url: str, key: str) -> None:
    for query, wanted in (("a tabby kitten", "cat"), ("how to make a loaf", "bread")):
        found = best_hit(url, key, "added", query)
        expect(found == wanted, f"{query!r} should find {wanted!r} first, not {found!r}.")
    for query, wanted in (
        ("a spacecraft on its launch pad", f"{MOUNT}/a.jpg"),
        ("lunar orbit", f"{MOUNT}/b.txt"),
    ):
        wait_for(
            container,
            f"{query!r} found {wanted}",
            lambda query=query, wanted=wanted: best_hit(url, key, "library", query) == wanted,
        )


def check(container: Container, url: str) -> None:
    key = start(container)
    check_contents(container, url, key)
    picture = base64.b64encode((SAMPLES / "cat.jpg").read_bytes()).decode()
    items = [{"id": "cat", "image": picture}, {"id": "bread", "text": smoke.NOTES["bread"]}]
    smoke.post(f"{url}/collections/added/add", {"items": items}, key)
    check_searches(container, url, key)
    # 143 is SIGTERM, which the server raises again once it has finished. An engine's SIGKILL gives 137.
    expect((status := container.stop()) in (0, 143), f"The container stopped with status {status}.")

    print("== A second start, on the same volumes")
    expect(start(container) == key, "The key changed.")
    check_searches(container, url, key)
    expect("Traceback" not in container.log(), "The log holds a traceback.")


def find_engine() -> str:
    for engine in ("docker", "podman", "buildah"):
        # A docker client may be there without its daemon.
        if shutil.which(engine) and subprocess.run([engine, "info"], capture_output=True).returncode == 0:
            return engine
    sys.exit(
        "None of docker, podman and buildah works here. Install one, or name it with --engine to see its error."
    )


def main() -> None:
    parser = argparse.ArgumentParser("make test-image", description=__doc__)
    parser.add_argument("--engine", choices=["docker", "podman", "buildah"])
    parser.add_argument("--base", help="Another Debian image to build on.")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    engine = given.engine or find_engine()

    print(f"== Building with {engine}")
    build = [engine, "build", "-t", IMAGE]
    build += [] if engine == "docker" else ["--format", "docker"]  # Their own format has no health check.
    build += ["--build-arg", f"BASE={given.base}"] if given.base else []
    expect(subprocess.run([*build, ROOT]).returncode == 0, "The image did not build.")

    print(f"== A first start, as user {USER}")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "folder")
        folder.mkdir()
        shutil.copy(SAMPLES / "rocket.jpg", folder / "a.jpg")
        (folder / "b.txt").write_text(smoke.NOTES["moon"])
        for path in (folder, *folder.iterdir()):
            path.chmod(0o777)  # So that only the mount forbids writing.
        # How the hub is reached from here, but not where the host keeps its models.
        hub = {
            name: value for name, value in os.environ.items() if name.startswith(("HF_HUB_", "HF_ENDPOINT"))
        }
        variables = hub | {"CROSSFIND_PORT": port, "CROSSFIND_WATCH": MOUNT}
        variables.pop("HF_HUB_CACHE", None)
        options = ["--user", USER, "-v", f"{folder}:{MOUNT}:ro,z"]
        options += [f"--env={name}={value}" for name, value in variables.items()]
        container = (
            BuildahContainer(options, Path(scratch, "log"))
            if engine == "buildah"
            else EngineContainer(engine, options, port)
        )
        try:
            check(container, f"http://127.0.0.1:{port}")
        except urllib.error.HTTPError as error:
            sys.exit(f"{error.url} gave {error.code}: {error.read().decode()}")
        finally:
            print(container.log())
            container.remove()
    print("The image serves, searches, stops and starts again.")


if __name__ == "__main__":
    main()
