"""Kills a server again and again while clients write, and compares what comes back with the plain model."""

import itertools
import random
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx

from app.maintenance import folder_check
from tests.servers import Client, ThreadServer
from tests.trust import plain_model as plain
from tests.trust.doomed_server import DoomedServer, open_work

AIMS = ("add job", "graphs", "reindex", "a random time", "switch", "media", "add job", "after a switch")
SWITCH_STATEMENTS = 15  # At least as many as it has, so that the last kill falls at its COMMIT.
_STATES = {
    "add job": "an add job half done",
    "reindex": "a reindex half done",
    "switch": "a reindex ready to switch",
}
# How many statements, or changes to files, may pass before a server kills itself.
_LATEST = {"add job": 200, "reindex": 200, "switch": SWITCH_STATEMENTS, "graphs": 4, "media": 12}
_WRITES_BEFORE_A_SWITCH = 4
_LARGE, _SMALL = "large", "small"  # Searches walk the graph of the one, and the other is quickly reindexed.
_WHOLE_TOKENS, _SPLIT_TOKENS = 1200, 600  # A long text is one part at the first, and several at the second.


class Writer:
    """Owns its ids, so that its requests have one order. `doubt` is the model if the unanswered one took effect."""

    def __init__(self, name, number, seed, ids, kinds):
        self.name, self.random = name, random.Random(f"{seed} {number}")
        self.ids = [f"{number}-{n}" for n in range(ids)]
        self.model = {i: plain.new_item(i, 0, self.random.choice(kinds)) for i in self.ids}
        self.actions = ["add", "job", "job", "delete", "patch", *(["bulk"] if name == _LARGE else [])]
        self.doubt, self.version, self.touched, self.answered = None, 0, set(), Counter()

    def write(self, client):
        self.version += 1
        action = self.random.choice(self.actions)
        ids = self.random.sample(self.ids, {"bulk": 90, "patch": 1}.get(action, 8))
        self.touched.update(ids[:8])
        if action == "delete":
            self.doubt = plain.deleted(self.model, ids)
            reply = client.ok("POST", f"/collections/{self.name}/delete", {"ids": ids})
            assert reply["deleted"] == len(self.model) - len(self.doubt)
        elif action == "patch":
            if ids[0] not in self.model:
                return
            values = {"patch": self.version}
            self.doubt = plain.patched(self.model, ids[0], values)
            client.ok("PATCH", f"/collections/{self.name}/items/{ids[0]}", {"metadata": values})
        else:
            kinds = ["vector"] if action == "bulk" else plain.KINDS
            items = [plain.new_item(i, self.version, self.random.choice(kinds)) for i in ids]
            self.doubt = plain.added(self.model, items)
            client.ok("POST", f"/collections/{self.name}/add?wait={action != 'job'}", {"items": items})
        self.model, self.doubt = self.doubt, None
        self.answered[action] += 1

    def compare(self, items):
        own = plain.stored_contents({item_id: items[item_id] for item_id in self.ids if item_id in items})
        if self.doubt is not None and own == plain.contents(self.doubt):
            self.model = self.doubt
        assert own == plain.contents(self.model)
        self.doubt = None


class Reindexer:
    """Has a collection split its long texts, and then join them, by turns."""

    def __init__(self, name):
        self.name, self.chunk_tokens, self.doubt, self.answered = name, _SPLIT_TOKENS, None, Counter()

    def write(self, client):
        self.doubt = _WHOLE_TOKENS + _SPLIT_TOKENS - self.chunk_tokens
        job = client.ok("POST", f"/collections/{self.name}/reindex", {"chunk_tokens": self.doubt})["job"]
        self.chunk_tokens, self.doubt = self.doubt, None
        self.answered["reindex"] += 1
        while client.ok("GET", f"/jobs/{job}")["status"] != "done":
            time.sleep(0.05)

    def compare(self, collection, items):
        assert collection["chunk_tokens"] in (self.chunk_tokens, self.doubt)
        self.chunk_tokens, self.doubt = collection["chunk_tokens"], None
        for item in items.values():
            is_split = len(item.get("text", "").split()) > self.chunk_tokens
            assert (len(item["parts"]) > 1) == is_split


def crash(folder, rounds, seed):
    """Returns counts of the answered requests, of the kills' aims, and of what they left in the folder."""
    chance = random.Random(seed)
    writers = [Writer(_LARGE, number, seed, 560, ["vector"]) for number in range(3)]
    writers.append(Writer(_SMALL, 3, seed, 24, plain.KINDS))
    kills = [
        (aim, chance.randint(1, _LATEST.get(aim, 1)), _LARGE if number % 49 == 12 else _SMALL)
        for number, aim in zip(range(rounds), itertools.cycle(AIMS))
    ]
    return _crash(folder, writers, kills, chance)


def crash_throughout_a_switch(folder):
    """One kill at each of its statements."""
    kills = [("switch", count, _SMALL) for count in range(1, SWITCH_STATEMENTS + 1)]
    return _crash(folder, [Writer(_SMALL, 0, 0, 12, plain.KINDS)], kills, random.Random(0), writes=False)


def _crash(folder, writers, kills, chance, writes=True):
    """Each kill is its aim, the number of the event to die at, and the collection to reindex if the aim needs one."""
    reindexers, counts = {writer.name: Reindexer(writer.name) for writer in writers}, Counter()
    _fill(folder, writers)
    server = DoomedServer(folder)
    try:
        for number, (aim, count, reindexed) in enumerate(kills, 1):
            clients = list(writers) if writes else []
            if aim in ("reindex", "switch", "after a switch", "a random time"):
                clients.append(reindexers[reindexed])
            server.doom(aim, count)
            _write_and_kill(server, clients, aim, chance)
            counts[f"kills aimed at: {aim}"] += 1
            states = _open_work_in(folder)
            assert aim not in _STATES or _STATES[aim] in states
            counts.update(f"kills that left: {state}" for state in states)
            counts["kills that left: any of those"] += bool(states)
            assert list(folder_check.check(folder, repair=False)) == []
            server = DoomedServer(folder)
            _compare(server, writers, reindexers, chance, everything=number == len(kills))
    finally:
        server.kill()
    answered = sum((client.answered for client in [*writers, *reindexers.values()]), Counter())
    return counts + Counter({f"answered: {action}": count for action, count in answered.items()})


def _fill(folder, writers):
    server = ThreadServer(folder)
    for writer in writers:
        server.ok("PUT", f"/collections/{writer.name}", {"chunk_tokens": _SPLIT_TOKENS})
        server.add(writer.name, *writer.model.values())
    server.stop()


def _write_and_kill(server, clients, aim, chance):
    def write_until_killed(client):
        with Client(server.url) as connection, suppress(httpx.TransportError):
            # A reindex switches only once it has caught up with the writes.
            for _ in range(_WRITES_BEFORE_A_SWITCH) if "switch" in aim else itertools.count():
                client.write(connection)

    with ThreadPoolExecutor(len(clients)) as pool:
        writing = [pool.submit(write_until_killed, client) for client in clients]
        try:
            server.process.join(chance.uniform(0.05, 0.8) if aim == "a random time" else 120)
            has_died = server.process.exitcode == -signal.SIGKILL
        finally:
            server.kill()
    for result in writing:
        result.result()
    assert has_died == (aim != "a random time"), aim


def _open_work_in(folder):
    with closing(sqlite3.connect(f"file:{folder / 'crossfind.db'}?mode=ro", uri=True)) as db:
        return open_work(db)


def _compare(server, writers, reindexers, chance, everything):
    for job in server.ok("GET", "/jobs?ids=false")["jobs"]:
        if job["status"] != "done":
            job = server.finished(job["id"])
        assert (job["status"], job["done"], job["failed"]) == ("done", job["total"], [])
    for name, reindexer in reindexers.items():
        items, collection = plain.exported(server, name), server.ok("GET", f"/collections/{name}")
        assert (collection["count"], collection["failed"]) == (len(items), 0)
        assert collection["parts"] == sum(len(item["parts"]) for item in items.values())
        assert all("vector" in part for item in items.values() for part in item["parts"])
        reindexer.compare(collection, items)
        sampled = min(len(items), 30 if name == _LARGE else 4)
        sought = set(items) if everything else set(chance.sample(sorted(items), sampled))
        own = [writer for writer in writers if writer.name == name]
        for writer in own:
            writer.compare(items)
            sought |= writer.touched & set(items)
            writer.touched.clear()
        assert len(items) == sum(len(writer.model) for writer in own)
        plain.assert_find_themselves(server, [items[item_id] for item_id in sought], name)
