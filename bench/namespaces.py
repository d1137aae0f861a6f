"""Runs Ray across two network namespaces, breaks it in mid-job, and checks that no item is lost or doubled.

Needs root, `ip` and the extra `ray`. The namespaces reach only each other, and are removed at the end.
Ray and the server are real. The model is the tests' fake one, slowed down.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from app.models.embedder import loader
from bench.table import markdown
from tests.fakes import FakeEmbedder
from tests.servers import ROOT, Client, ProcessServer, ThreadServer, eventually

FRONT, WORKER = "192.0.2.1", "192.0.2.2"  # Reserved for examples, so no real host has them.
LINK = "veth0"
ITEMS = 1000
_RAY = str(Path(sys.executable).with_name("ray"))
_ITEM_SECONDS = 0.01
_START_SECONDS = 400
_RUN_SECONDS = 1800


def _mark_of(pid: int) -> Path:
    """It exists once that replica has had a batch. The home folder is the run's own."""
    return Path.home() / f"embedded-{pid}"


class SlowEmbedder(FakeEmbedder):
    bulk_workers = 1

    def __init__(self, _: object = None) -> None:
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        return SlowEmbedder, ()  # It is sent to the front node as the preparer, and holds a lock.

    def embed(self, batch: Any, lane: Any) -> Any:
        _mark_of(os.getpid()).touch()
        time.sleep(_ITEM_SECONDS * len(batch))
        return super().embed(batch, lane)


def ip(*arguments: str) -> str:
    return subprocess.run(["ip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def processes_in(namespace: str) -> list[psutil.Process]:
    pids = set(map(int, ip("netns", "pids", namespace).split()))
    return [process for process in psutil.process_iter(["cmdline"]) if process.pid in pids]


def kill_all_in(namespace: str) -> None:
    while processes := processes_in(namespace):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.1)


@contextmanager
def linked_namespaces() -> Iterator[tuple[str, str]]:
    front, worker = (f"crossfind-{os.getpid()}-{role}" for role in ("front", "worker"))
    with ExitStack() as stack:
        for name in (front, worker):
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            stack.callback(kill_all_in, name)
        ip("-n", front, "link", "add", LINK, "type", "veth", "peer", "name", LINK, "netns", worker)
        for name, address in ((front, FRONT), (worker, WORKER)):
            ip("-n", name, "address", "add", f"{address}/30", "dev", LINK)
            for link in ("lo", LINK):
                ip("-n", name, "link", "set", link, "up")
        yield front, worker


class Cluster:
    """Used from the front namespace, which holds Ray's head."""

    def __init__(self, worker: str, folder: Path, front_cpus: int) -> None:
        self._worker = worker
        subprocess.run([_RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}/ray"]
        self._start_node([], FRONT, front_cpus, *head, "--disable-usage-stats")
        self.start_worker()

    def start_worker(self) -> None:
        self._start_node(["ip", "netns", "exec", self._worker], WORKER, 1, f"--address={FRONT}:6379")

    def replicas(self) -> list[psutil.Process]:
        return self._named("ServeReplica")

    def is_worker_used(self, server: Client) -> bool:
        """Until it is, a replica on the front node would take the whole job, and a fault would prove nothing."""
        server.ok("POST", "/v1/embeddings", {"input": str(time.time_ns())})
        return any(_mark_of(replica.pid).exists() for replica in self.replicas())

    def kill_replica(self) -> None:
        self.replicas()[0].kill()

    def kill_worker(self) -> None:
        kill_all_in(self._worker)
        time.sleep(5)
        self.start_worker()

    def cut_link(self, seconds: int) -> None:
        ip("-n", self._worker, "link", "set", LINK, "down")
        time.sleep(seconds)
        ip("-n", self._worker, "link", "set", LINK, "up")
        # A node that Ray has given up on exits, and is left to its service manager to start again.
        with suppress(AssertionError):
            eventually(lambda: not self._named("raylet/raylet"), 20)
        if not self._named("raylet/raylet"):
            self.kill_worker()

    def _named(self, name: str) -> list[psutil.Process]:
        return [p for p in processes_in(self._worker) if name in "".join((p.info["cmdline"] or [])[:1])]

    def _start_node(self, wrapper: list[str], address: str, cpus: int, *flags: str) -> None:
        command = [*wrapper, _RAY, "start", *flags]
        command += [
            f"--node-ip-address={address}",
            f"--num-cpus={cpus}",
            f"--object-store-memory={100 << 20}",
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=180)


def stored(server: Client, name: str) -> list[tuple[Any, ...]]:
    return [(i["id"], i["text"], i["status"], i["part_count"]) for i in server.items(name).values()]


def vectors(server: Client, name: str) -> list[tuple[str, Any]]:
    hits = server.ok("POST", f"/collections/{name}/sample", {"limit": ITEMS})["results"]
    return sorted((hit["id"], hit["vector"]) for hit in hits)


def trial(server: Client, alone: Client, name: str, fault: Callable[[], None]) -> float:
    """Compares a job that meets the fault with one on a server alone. Gives the seconds from the fault to its end."""
    items = [{"id": f"{n:04}", "text": f"Crate {n} of {name} holds {n * 7} apples."} for n in range(ITEMS)]
    job = server.queue(name, *items)

    def progress() -> Any:
        return server.ok("GET", f"/jobs/{job}?ids=false")

    done = eventually(lambda: progress()["done"], _START_SECONDS)
    assert done < ITEMS / 2, "The job ran ahead of the fault"
    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        faulting = pool.submit(fault)
        while progress()["status"] == "running" and not (faulting.done() and faulting.exception()):
            time.sleep(0.2)
        seconds = time.monotonic() - started
        faulting.result()

    alone.add(name, *items)
    ended = server.finished(job)
    assert (ended["status"], ended["failed"]) == ("done", []), ended["failed"][:3]
    assert ended["ids"] == [item["id"] for item in items]
    assert server.ok("GET", f"/collections/{name}")["count"] == ITEMS
    assert stored(server, name) == [(item["id"], item["text"], "ready", 1) for item in items]
    found, wanted = vectors(server, name), vectors(alone, name)
    assert [id_ for id_, _ in found] == ended["ids"]
    np.testing.assert_allclose([v for _, v in found], [v for _, v in wanted], atol=1e-6)
    return seconds


def run_trials(worker: str, folder: Path, front_cpus: int, outage: int) -> None:
    cluster = Cluster(worker, folder, front_cpus)
    flags = "--ray-address", f"{FRONT}:6379"
    server = ProcessServer(folder / "front", *flags, module="bench.namespaces")
    alone = ThreadServer(folder / "alone")
    faults = {
        "None": lambda: None,
        "Replica killed": cluster.kill_replica,
        "Worker killed, and started again": cluster.kill_worker,
        "Link cut for 10 s": lambda: cluster.cut_link(10),
        f"Link cut again, for {outage} s": lambda: cluster.cut_link(outage),
    }
    rows = []
    try:
        for number, (title, fault) in enumerate(faults.items()):
            eventually(lambda: cluster.is_worker_used(server), _START_SECONDS)
            retries = server.log().count("goes to another")
            seconds = trial(server, alone, f"trial{number}", fault)
            rows.append([title, str(server.log().count("goes to another") - retries), f"{seconds:.0f}"])
            print(*rows[-1], sep=", ", file=sys.stderr)
        assert "Traceback" not in server.log()
        assert server.stop() == 0
    except BaseException:
        print(server.log(), file=sys.stderr)
        raise
    print(markdown(["Fault", "Batches sent again", "Seconds to the job's end"], rows))
    print(f"\nIn each job, all {ITEMS:,} items are ready once, with the right vector.")


def serve() -> None:
    from app.cli.main import main as crossfind
    from app.models.embedder.cluster.front import ClusterEmbedder
    from bench import namespaces  # The replicas cannot import a class of __main__.

    loader.load_embedder = lambda options: ClusterEmbedder(namespaces.SlowEmbedder, options)
    crossfind()


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.namespaces", description=__doc__)
    parser.add_argument("--front-replica", action="store_true", help="put a second replica on the front node")
    parser.add_argument("--outage", type=int, default=90, metavar="SECONDS", help="of the long cut, to 600")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 0 < options.outage <= 600:
        parser.error("--outage is from 1 to 600 seconds")
    if options.inside:
        worker, folder = options.inside
        run_trials(worker, Path(folder), int(options.front_replica), options.outage)
        return
    if os.geteuid() or not shutil.which("ip"):
        sys.exit("Making network namespaces needs root, and `ip` from iproute2.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the namespaces are removed.
    # Nothing else is passed on: a proxy or a key of the caller's has no meaning inside.
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "RAY_USAGE_STATS_ENABLED": "0"}
    with tempfile.TemporaryDirectory() as folder, linked_namespaces() as (front, worker):
        command = ["ip", "netns", "exec", front, sys.executable, "-m", "bench.namespaces", *sys.argv[1:]]
        command += ["--inside", worker, folder]
        done = subprocess.run(command, cwd=ROOT, env=variables | {"HOME": folder}, timeout=_RUN_SECONDS)
    sys.exit(done.returncode)


if __name__ == "__main__":
    serve() if sys.argv[1:2] == ["serve"] else main()
