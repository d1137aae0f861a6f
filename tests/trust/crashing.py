"""Kills a server at random while clients write, and compares what comes back with the plain model."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from subprocess import TimeoutExpired

import httpx

from app.upkeep import repairing
from tests.servers import Client, ProcessServer, ThreadServer, eventually
from tests.trust import plain_model as plain
from tests.trust.plain_model import NAME

WRITERS, IDS_EACH = 3, 560  # Enough that searches walk the graph.


class Writer:
    """Owns its ids, so that its requests have one order. `doubt` is the model if the unanswered one took effect."""

    def __init__(self, number, seed):
        self.random = random.Random(f"{seed} {number}")
        self.ids = [f"{number}-{n}" for n in range(IDS_EACH)]
        self.model = {i: plain.new_item(i, 0, "vector") for i in self.ids}
        self.doubt, self.version, self.touched, self.answered = None, 0, set(), Counter()

    def write_until_killed(self, url):
        with Client(url) as client, suppress(httpx.TransportError):
            while True:
                self.write(client)

    def write(self, client):
        self.version += 1
        action = self.random.choice(["add", "add", "bulk", "job", "delete", "patch"])
        ids = self.random.sample(self.ids, {"bulk": 90, "patch": 1}.get(action, 8))
        self.touched.update(ids[:8])
        if action == "delete":
            self.doubt = plain.deleted(self.model, ids)
            client.ok("POST", f"/collections/{NAME}/delete", {"ids": ids})
        elif action == "patch":
            if ids[0] not in self.model:
                return
            values = {"patch": self.version}
            self.doubt = plain.patched(self.model, ids[0], values)
            reply = client.patch(f"/collections/{NAME}/items/{ids[0]}", json={"metadata": values})
            assert reply.status_code in (200, 404)  # So far, only a job may hold it.
            self.doubt = self.doubt if reply.is_success else self.model
        else:
            kinds = ["vector"] if action == "bulk" else plain.KINDS
            items = [plain.new_item(i, self.version, self.random.choice(kinds)) for i in ids]
            self.doubt = plain.added(self.model, items)
            client.ok("POST", f"/collections/{NAME}/add?wait={action != 'job'}", {"items": items})
        self.model, self.doubt = self.doubt, None
        self.answered[action] += 1

    def compare(self, stored):
        own = {item_id: stored[item_id] for item_id in self.ids if item_id in stored}
        if self.doubt is not None and own == plain.contents(self.doubt):
            self.model = self.doubt
        assert own == plain.contents(self.model)
        self.doubt = None


def crash(folder, rounds, seed):
    """Returns counts of the answered requests, and of where the kills fell."""
    chance, kills = random.Random(seed), Counter()
    writers = [Writer(number, seed) for number in range(WRITERS)]
    server = ThreadServer(folder)
    server.add(NAME, *(item for writer in writers for item in writer.model.values()))
    server.stop()
    for number in range(rounds):
        place = ("timer", "graphs", "timer", "media")[number % 4]
        kills[f"kills by {_write_and_kill(folder, writers, place, chance)}"] += 1
        assert list(repairing.check(folder, repair=False)) == []
        _restart_and_compare(folder, writers, chance, everything=number == rounds - 1)
    return sum((writer.answered for writer in writers), kills)


def _write_and_kill(folder, writers, place, chance):
    doom = {"DOOM": f"{place}:{chance.randint(1, 4 if place == 'graphs' else 12)}"}
    server = ProcessServer(folder, module="tests.trust.doomed_crossfind", env=doom)
    with ThreadPoolExecutor(WRITERS) as pool:
        writing = [pool.submit(writer.write_until_killed, server.url) for writer in writers]
        try:
            server.process.wait(chance.uniform(0.05, 1.5) if place == "timer" else 20)
        except TimeoutExpired:
            place = "timer"
        finally:
            server.kill()
            server.close()
    for result in writing:
        result.result()
    return place


def _restart_and_compare(folder, writers, chance, everything):
    server = ThreadServer(folder)
    try:
        eventually(lambda: all(job["status"] == "done" for job in server.ok("GET", "/jobs")["jobs"]))
        items = plain.exported(server)
        sought = set(items) if everything else set(chance.sample(sorted(items), 30))
        for writer in writers:
            writer.compare(plain.stored_contents(items))
            sought |= writer.touched & set(items)
            writer.touched.clear()
        for item_id in sought:
            plain.assert_finds_itself(server, items[item_id])
    finally:
        server.stop()
