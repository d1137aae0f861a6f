import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.runtime.limits import Limits
from index.store import Store
from tests.index import support
from tests.servers import eventually


def request(body):
    content = json.dumps(body).encode()
    return b"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (
        len(content),
        content,
    )


def waiting(server):
    return sum(server.model.scheduler.queue_depths().values())


def test_500_requests_at_once_all_succeed(start_process):
    port = start_process().base_url.port

    async def one(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(request({"input": f"text {number}"}))
        status = await reader.readline()
        writer.close()
        return status

    async def flood():
        return await asyncio.gather(*map(one, range(500)))

    assert set(asyncio.run(flood())) == {b"HTTP/1.1 200 OK\r\n"}


def test_a_client_that_hangs_up_costs_no_more_work(server):
    before = server.embedder.embedded
    server.embedder.gate.clear()
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as connection:
        connection.sendall(request({"input": [f"text {n} " * 50 for n in range(100)]}))
        eventually(lambda: waiting(server))
    eventually(lambda: 'status="499"' in server.get("/metrics").text and not server.model.scheduler._running)
    assert (waiting(server), server.embedder.embedded) == (0, before)


def test_searches_and_health_pass_bulk_work_until_too_many_wait(start_server):
    server = start_server(limits=Limits(waiting=2))
    server.add("c", {"text": "tides"})
    server.embedder.gate.clear()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(server.add, "c", *({"text": f"first {n} " * 90} for n in range(9)))
        held = eventually(lambda: waiting(server))
        assert len(server.search("c", "tides")) == 1
        pool.submit(server.add, "c", *({"text": f"second {n} " * 90} for n in range(9)))
        eventually(lambda: waiting(server) > max(held, 9))
        busy, health = server.get("/collections"), server.get("/health")
        server.embedder.gate.set()
    assert (busy.status_code, busy.headers["retry-after"], health.status_code) == (429, "1", 200)


@pytest.mark.slow
def test_replacing_everything_ten_times_costs_no_room_and_no_recall(tmp_path, walking):
    def load(folder, seeds):
        store = Store(folder)
        for seed in seeds:
            vectors = support.clustered(1500, seed)
            support.put(store, [support.item(n, vector, f"{seed} {n}") for n, vector in enumerate(vectors)])
        nodes = len(support.graph_of(store))
        queries = support.clustered(30, 99)
        found = [set(support.ids(store, q)) & set(support.ids(store, q, exact=True)) for q in queries]
        store.close()
        return (
            nodes,
            sum(p.stat().st_size for p in folder.rglob("*") if p.is_file()),
            np.mean(list(map(len, found))),
        )

    nodes, size, found = load(tmp_path / "fresh", [10])
    worn_nodes, worn_size, worn_found = load(tmp_path / "worn", range(11))
    assert worn_nodes <= 1.5 * nodes
    assert worn_size <= 1.5 * size
    assert worn_found >= found >= 9.9
