"""What a collection with work in progress should hold, and how a server is compared with that."""

import base64
import hashlib
import io
import json
import os
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from app.models.embedder.inputs import Input, Picture
from index.errors import InvalidInput
from index.vectors import unit
from tests.files import photo, saved
from tests.servers import encoded, eventually
from tests.trust import plain_model as plain
from tests.trust.counting import CountingEmbedder
from tests.trust.plain_model import NAME

# A damaged picture has a sound header. A refused one is whole, but the model rejects it until a retry.
KINDS = (*plain.KINDS, "damaged", "refused")
OPEN = ("queued", "running")


class StrictEmbedder(CountingEmbedder):
    """Each model gives other vectors. No two keys are equal, so the scheduler's memory hides no repeat."""

    def __init__(self, refused, *arguments):
        super().__init__(*arguments)
        self.refused = refused

    def prepare(self, item):
        if any(isinstance(s, Picture) and s.pixels.tobytes() in self.refused for s in item.segments):
            raise InvalidInput("The model rejects this picture.")
        prepared = super().prepare(item)
        return replace(prepared, key=os.urandom(32), payload=np.roll(prepared.payload, len(self.info.name)))


@dataclass(frozen=True)
class Content:
    number: int
    kind: str

    def item(self, item_id, group):
        item = plain.new_item("content", self.number, self.kind if self.kind in plain.KINDS else "image")
        if self.kind == "damaged":
            item["image"] = encoded(saved(photo(size=(64, 64 + self.number)), "JPEG")[:-200])
        return item | {"id": item_id, "metadata": {"group": group}}

    @property
    def picture(self):
        return Image.open(io.BytesIO(base64.b64decode(self.item("", 0)["image"])))


@dataclass
class Stored:
    content: Content
    item: dict  # As it was sent, with its metadata patched since.
    is_kept: bool

    @property
    def sha256(self):
        return (
            hashlib.sha256(base64.b64decode(self.item["image"])).hexdigest() if "image" in self.item else None
        )


@dataclass
class AddJob:
    members: set  # Those that have been neither deleted nor replaced since.
    new: set
    refused: set
    sent: set
    has_own_counts: bool = True  # Nothing else has touched its items.

    def waits_for(self, state):
        return self.members - {*state["ids"], *(failure["id"] for failure in state["failed"])}


@dataclass
class Seen:
    """One moment of a server."""

    collection: dict
    jobs: dict
    items: dict
    lines: dict  # Of the export.

    @classmethod
    def on(cls, server):
        """The worker goes on meanwhile, so this reads until nothing has changed from first to last."""

        def read():
            collection = server.ok("GET", f"/collections/{NAME}")
            jobs = {job["id"]: job for job in server.ok("GET", "/jobs")["jobs"]}
            for timed in (collection["pending"], *jobs.values()):
                del timed["eta_s"]
            del collection["indexes"]
            return collection, jobs

        def attempt():
            before, items = read(), server.items(NAME, parts=None)
            _, *lines = map(json.loads, server.get(f"/collections/{NAME}/export").content.splitlines())
            return before == read() and cls(*before, items, {line["id"]: line for line in lines})

        return eventually(attempt)

    def with_status(self, status):
        return {item_id for item_id, item in self.items.items() if item["status"] == status}

    def vectors(self, item_id):
        parts = self.lines[item_id].get("parts") or ()
        return [np.frombuffer(base64.b64decode(part["vector"]), "<f4") for part in parts if "vector" in part]

    @property
    def is_reindexing(self):
        return any(job["kind"] == "reindex" and job["status"] in OPEN for job in self.jobs.values())


def assert_items_match(seen, model, is_doomed):
    assert set(seen.items) == set(seen.lines) == set(model)
    for item_id, stored in model.items():
        item, line = seen.items[item_id], seen.lines[item_id]
        assert item["metadata"] == line["metadata"] == stored.item["metadata"]
        assert item["text"] == line.get("text") == stored.item.get("text")
        assert item["status"] in ("pending", "failed" if is_doomed(stored.content) else "ready"), (
            stored.content,
            item["error"],
        )
        assert bool(item["error"]) == (item["status"] == "failed")
        parts = line.get("parts") or ()
        assert item["part_count"] == len(parts)
        assert (item["status"] == "ready") == (0 < len(parts) == len(seen.vectors(item_id)))
        if stored.sha256 and (stored.is_kept or item["status"] == "ready"):
            assert line.get("media", {}) == ({stored.sha256: stored.item["image"]} if stored.is_kept else {})
        if parts and item["text"]:
            assert {word for part in parts for word in part["text"].split()} == set(item["text"].split())
            assert (len(parts) > 1) == (len(item["text"].split()) > seen.collection["chunk_tokens"])


def assert_vectors_match(seen, model, embedder):
    """`embedder` is the collection's model. A given vector gives way to its text's under another model."""
    for item_id, stored in model.items():
        for part in (part for part in seen.lines[item_id].get("parts") or () if "vector" in part):
            segment = part.get("text") or Picture(stored.content.picture)
            right = [embedder.prepare(Input((segment,), embedder.info.document_prompt(None))).payload]
            if "vector" in stored.item:
                right.append(np.frombuffer(base64.b64decode(stored.item["vector"]), "<f4"))
            vector = np.frombuffer(base64.b64decode(part["vector"]), "<f4")
            assert max(unit(each) @ vector for each in right) > 0.9999


def assert_counts_match(seen):
    collection, pending = seen.collection, [seen.items[item_id] for item_id in seen.with_status("pending")]
    assert (collection["count"], collection["failed"]) == (len(seen.items), len(seen.with_status("failed")))
    unread = sum(not item["part_count"] for item in pending)
    unembedded = sum(item["part_count"] - len(seen.vectors(item["id"])) for item in pending)
    if not seen.is_reindexing:  # Its work is counted too, and no item shows it.
        assert (collection["pending"]["read"], collection["pending"]["embed"]) == (unread, unembedded)


def assert_job_matches(seen, state, job):
    failed = {failure["id"] for failure in state["failed"]}
    assert job.refused <= failed
    assert set(state["ids"]) | failed <= job.sent
    assert set(state["ids"]) & job.members <= seen.with_status("ready")
    assert state["done"] <= state["total"]
    if state["status"] == "cancelled":
        return
    assert job.waits_for(state) <= seen.with_status("pending")
    assert state["status"] in (OPEN if job.waits_for(state) else ("done",))
    assert state["status"] != "done" or state["done"] == state["total"]
    if job.has_own_counts:
        assert state["done"] == sum(len(seen.vectors(item_id)) for item_id in job.members)
        waiting = (seen.items[item_id] for item_id in job.waits_for(state))
        parts = [
            item["part_count"] and item["part_count"] - len(seen.vectors(item["id"])) for item in waiting
        ]
        assert not all(parts) or state["total"] == state["done"] + sum(parts)  # An unread item's are a guess.


def assert_media_match(server, seen, model):
    """An original that is not kept stays while its item, or a reindex, may need it."""
    ready = seen.with_status("ready")
    needed = {stored.sha256 for i, stored in model.items() if stored.is_kept or i not in ready} - {None}
    named = {stored.sha256 for stored in model.values()} if seen.is_reindexing else needed

    def on_disk():
        return {path.name for path in server.data.glob("media/*/*")}

    # That of an item which has finished since may have gone.
    finished_since = {stored.sha256 for i, stored in model.items() if not stored.is_kept and i not in ready}
    if missing := needed - on_disk():
        assert missing <= finished_since
        assert missing <= {model[item_id].sha256 for item_id in server.items(NAME, status="ready")}
    eventually(lambda: on_disk() <= named, 20)
