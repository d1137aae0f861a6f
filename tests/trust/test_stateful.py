"""Random requests and mishaps, after each of which the server must agree with a model of it."""

import random
from collections import Counter
from itertools import count

import numpy as np
import pytest

from app.maintenance import folder_check
from tests.servers import ThreadServer, eventually
from tests.trust import plain_model as plain
from tests.trust import queue_model as expected
from tests.trust.plain_model import NAME
from tests.trust.queue_model import OPEN, AddJob, Content, Seen, Stored, StrictEmbedder
from tests.trust.small_disk import small_disk

PATH = f"/collections/{NAME}"
IDS, GROUPS = "abcdefgh", (0, 1, 2)
MODELS = ("one-model", "another-model")


class Collection:
    """While `is_held`, the model embeds nothing, so the contents in `unpaid` are sure to stay pending."""

    def __init__(self, data, disk, chance):
        self.data, self.disk, self.chance, self.happened = data, disk, chance, Counter()
        self.model, self.jobs, self.reindexes = {}, {}, {}
        # With OCR, an original that is not to be kept would stay a moment longer than the model has it.
        self.settings = {"chunk_tokens": 600, "keep_originals": True, "dimensions": [256], "ocr": False}
        self.model_name, self.is_held, self.unpaid, self.refused, self.numbers = (
            MODELS[0],
            False,
            set(),
            set(),
            count(),
        )
        self.start()
        self.server.ok("PUT", PATH, self.settings)
        self.seen, self.made_when_seen = Seen.on(self.server), 0

    def start(self, name=None, modalities=("text", "image"), is_held=None):
        embedder = StrictEmbedder(self.refused, name or self.model_name, modalities)
        if self.is_held if is_held is None else is_held:
            embedder.gate.clear()
        self.server, self.made_when_seen = ThreadServer(self.data, embedder), 0

    def start_again(self, *arguments, **options):
        self.server.stop()
        self.assert_nothing_stored_was_embedded()
        assert list(folder_check.check(self.data, repair=False)) == []
        self.start(*arguments, **options)

    def other_model(self):
        return MODELS[1 - MODELS.index(self.model_name)]

    def is_doomed(self, content):
        return content.kind == "damaged" or (
            content.kind == "refused" and content.picture.tobytes() in self.refused
        )

    def in_group(self, group):
        return {i for i, stored in self.model.items() if stored.item["metadata"]["group"] == group}

    def new_content(self, kind):
        content = Content(next(self.numbers), kind)
        if kind == "refused":
            self.refused.add(content.picture.tobytes())
        elif self.is_held and kind in ("text", "long", "image"):
            self.unpaid.add(content)
        return content

    def new_contents(self, kinds):
        ids = self.chance.sample(IDS, self.chance.randint(1, 4))
        return {item_id: self.new_content(self.chance.choice(kinds)) for item_id in ids}

    def touch(self, ids, *, leaving=()):
        for job in self.jobs.values():
            job.has_own_counts &= job.members.isdisjoint(ids)
            job.members -= set(leaving)

    def remove(self, ids):
        self.touch(ids, leaving=ids)
        self.model = plain.deleted(self.model, ids)

    def send(self, contents, *, wait):
        group = self.chance.choice(GROUPS)
        items = {i: content.item(i, group) for i, content in contents.items()}
        reply = self.server.ok("POST", f"{PATH}/add?wait={wait}", {"items": list(items.values())})
        new = set(contents) - set(self.model)
        replacing = {i for i in set(contents) - new if self.model[i].content != contents[i]}
        refused = {i for i in replacing if contents[i].kind == "damaged"}
        self.touch(set(contents) - refused, leaving=replacing - refused)
        if wait:
            unchanged = sum(i in self.model and self.model[i].item == item for i, item in items.items())
            assert (reply["added"], reply["unchanged"]) == (len(new), unchanged)
        else:
            has_own_counts = not self.seen.is_reindexing and (new | replacing) == set(contents)
            self.jobs[reply["job"]] = AddJob(
                set(contents) - refused, new, refused, set(contents), has_own_counts
            )
        for i in set(contents) - refused:
            was_kept = i not in new | replacing and self.model[i].is_kept
            self.model[i] = Stored(contents[i], items[i], was_kept or self.settings["keep_originals"])
        self.happened["a damaged replacement"] += bool(refused)
        self.happened["a write during a reindex"] += self.is_held and self.seen.is_reindexing

    def release(self):
        self.server.embedder.gate.set()
        self.is_held = False
        self.unpaid.clear()

        def is_idle():
            pending = self.server.ok("GET", PATH)["pending"]
            jobs = self.server.ok("GET", "/jobs?ids=false")["jobs"]
            return not (pending["read"] or pending["embed"] or any(job["status"] in OPEN for job in jobs))

        eventually(is_idle)
        self.agrees_with_the_model()
        assert not self.seen.with_status("pending")

    def hold(self):
        if not self.is_held:
            self.release()
            self.server.embedder.gate.clear()
            self.is_held = True

    def add_and_wait(self):
        self.send(self.new_contents(["vector"] if self.is_held else plain.KINDS), wait=True)

    def queue(self):
        self.send(self.new_contents(expected.KINDS), wait=False)

    def hold_and_queue(self):
        self.hold()
        self.queue()

    def queue_twice_and_cancel(self):
        self.hold()
        contents = self.new_contents(plain.KINDS)
        self.server.ok("POST", f"{PATH}/delete", {"ids": list(contents)})
        self.remove(contents)
        for _ in range(2):
            self.send(contents, wait=False)
            self.agrees_with_the_model()
        self.cancel(list(self.jobs)[-2])

    def add_stored_content_again(self):
        if self.model:
            item_id = self.chance.choice(sorted(self.model))
            content, new_id = (
                self.model[item_id].content,
                self.chance.choice([item_id, self.chance.choice(IDS)]),
            )
            is_paid_for = item_id in self.seen.with_status("ready") and not self.seen.is_reindexing
            self.send({new_id: content}, wait=self.chance.random() < 0.5 and is_paid_for)

    def patch(self):
        item_id, group = self.chance.choice(IDS), self.chance.choice(GROUPS)
        reply = self.server.patch(f"{PATH}/items/{item_id}", json={"metadata": {"group": group}})
        assert reply.status_code == (200 if item_id in self.model else 404)
        if reply.is_success:
            self.model[item_id].item["metadata"] = {"group": group}

    def delete(self):
        selection = self.chance.choice([self.chance.sample(IDS, 2), self.chance.choice(GROUPS)])
        by_id = isinstance(selection, list)
        gone = set(selection) & set(self.model) if by_id else self.in_group(selection)
        request = {"ids": selection} if by_id else {"filter": {"group": selection}}
        assert self.server.ok("POST", f"{PATH}/delete", request)["deleted"] == len(gone)
        self.happened["a pending item deleted"] += any(self.model[i].content in self.unpaid for i in gone)
        self.remove(gone)

    def filter_and_search(self):
        group, size = self.chance.choice(GROUPS), self.chance.choice([None, 128, 768])
        wanted, ready = self.in_group(group), self.seen.with_status("ready")
        assert set(self.server.items(NAME, filter={"group": group})) == wanted
        hits = self.server.search(
            NAME, "anything", mode="vector", filter={"group": group}, per_item=1, dimensions=size
        )
        found = {hit["id"] for hit in hits}
        assert len(found) == len(hits)
        assert wanted & ready <= found <= {i for i in wanted if self.model[i].content not in self.unpaid}

    def cancel(self, job_id=None):
        open_jobs = {i: state for i, state in self.seen.jobs.items() if state["status"] in OPEN}
        if not open_jobs:
            return
        job_id = job_id or self.chance.choice(list(open_jobs))
        state = self.server.ok("DELETE", f"/jobs/{job_id}")
        assert state["status"] in ("cancelled", "done")
        if job := self.jobs.get(job_id):
            others = (
                self.jobs[i].waits_for(other)
                for i, other in open_jobs.items()
                if i in self.jobs.keys() - {job_id}
            )
            held_by_others, unfinished = set().union(*others), job.new & job.waits_for(state)
            gone = set(self.model) - set(self.server.items(NAME))
            assert unfinished - held_by_others <= gone <= unfinished
            assert not any(self.model[i].content in self.unpaid for i in gone & held_by_others)
            self.happened["an item left to another job by a cancel"] += len(unfinished - gone)
            self.happened["an item removed by a cancel"] += len(gone)
            self.touch(job.members)
            self.remove(gone)

    def retry(self):
        self.release()
        failed = self.seen.with_status("failed")
        self.refused.clear()
        assert self.server.ok("POST", f"{PATH}/retry") == {"retried": len(failed)}
        self.happened["an item mended by a retry"] += any(
            self.model[i].content.kind == "refused" for i in failed
        )
        self.touch(failed)

    def reindex(self):
        if self.chance.random() < 0.7:  # Its new passages keep the job open.
            self.hold()
            self.send({self.chance.choice(IDS): self.new_content("long")}, wait=False)
        chunk_tokens = 1800 - self.settings["chunk_tokens"]
        reply = self.server.post(f"{PATH}/reindex", json={"chunk_tokens": chunk_tokens})
        assert reply.status_code == 202 or (reply.status_code == 409 and self.seen.is_reindexing)
        if reply.is_success:
            self.reindexes[reply.json()["job"]] = chunk_tokens
            self.touch(self.model)

    def change_settings(self):
        changes = {
            "keep_originals": self.chance.random() < 0.6,
            "dimensions": self.chance.choice([[256], [128, 256]]),
        }
        self.server.ok("PUT", PATH, changes)
        self.settings |= changes
        self.happened["a PUT during a reindex"] += self.is_held and self.seen.is_reindexing

    def restart(self):
        self.start_again()

    def start_once_text_only(self):
        self.hold()
        self.send({self.chance.choice(IDS): self.new_content("image")}, wait=False)
        self.start_again(modalities=("text",), is_held=False)
        self.unpaid = {content for content in self.unpaid if content.kind == "image"}
        self.assert_paused_and_restart("--text-only")

    def start_once_with_another_model(self):
        self.hold()
        self.send({self.chance.choice(IDS): self.new_content("text")}, wait=False)
        self.start_again(self.other_model(), is_held=False)
        self.assert_paused_and_restart(self.model_name)

    def assert_paused_and_restart(self, cause):
        assert cause in eventually(lambda: self.server.ok("GET", PATH)["pending"]["paused"])
        self.agrees_with_the_model()
        self.chance.choice([self.patch, self.delete, self.cancel])()
        self.agrees_with_the_model()
        self.start_again()

    def reindex_with_another_model(self):
        if self.seen.is_reindexing:
            self.release()
        if not self.model:
            self.add_and_wait()
        self.start_again(self.other_model(), is_held=False)
        self.agrees_with_the_model()
        lost = {
            i for i in self.seen.with_status("ready") if self.model[i].sha256 and not self.model[i].is_kept
        }
        state = self.server.finished(self.server.ok("POST", f"{PATH}/reindex")["job"])
        assert state["status"] == ("failed" if lost else "done")
        self.happened[f"a reindex with another model, {state['status']}"] += 1
        self.touch(self.model)
        if lost:
            self.start_again()
        else:
            self.model_name = self.other_model()
            self.seen.lines.clear()  # No vector of the old model's can serve.
            self.release()

    def fill_the_disk(self):
        self.hold()
        self.disk.fill()
        if self.chance.random() < 0.5:
            self.server.stop()
            self.disk.fill()
            self.start()
        too_much = {"items": [plain.new_item(f"refused {n}", 0, "long") for n in range(20)]}
        self.server.refused(507, "POST", f"{PATH}/add?wait=false", too_much)
        for make_room in (self.cancel, self.delete):
            self.disk.fill()
            self.agrees_with_the_model()
            make_room()
        self.disk.make_room()

    def assert_nothing_stored_was_embedded(self):
        stored = [vector for item_id in self.seen.lines for vector in self.seen.vectors(item_id)]
        made = self.server.embedder.made[self.made_when_seen :]
        assert not (stored and made) or (np.stack(made) @ np.stack(stored).T).max() < 0.9999

    def agrees_with_the_model(self):
        self.assert_nothing_stored_was_embedded()
        self.seen = seen = Seen.on(self.server)
        self.made_when_seen = len(self.server.embedder.made)
        for job_id, chunk_tokens in self.reindexes.items():
            assert seen.jobs[job_id]["status"] != "failed"
            if seen.jobs[job_id]["status"] == "done":
                self.settings["chunk_tokens"] = chunk_tokens
        assert {name: seen.collection[name] for name in self.settings} == self.settings
        expected.assert_items_match(seen, self.model, self.is_doomed)
        expected.assert_vectors_match(seen, self.model, StrictEmbedder((), self.model_name))
        expected.assert_counts_match(seen)
        expected.assert_media_match(self.server, seen, self.model)
        for job_id, job in self.jobs.items():
            expected.assert_job_matches(seen, seen.jobs[job_id], job)
        assert {i for i, stored in self.model.items() if stored.content in self.unpaid} <= seen.with_status(
            "pending"
        )
        texts = {
            i: item["text"].split()[0]
            for i, item in seen.items.items()
            if item["text"] and item["part_count"]
        }
        if texts:
            hits = self.server.search(NAME, " ".join(texts.values()), mode="keyword", limit=100)
            assert {hit["id"] for hit in hits} >= set(texts)


# How often each rule comes in a shuffled round. Those that let the model run are rare, so that work piles up.
RULES = Counter(
    add_and_wait=3,
    queue=4,
    hold_and_queue=1,
    queue_twice_and_cancel=1,
    add_stored_content_again=5,
    patch=2,
    delete=2,
    filter_and_search=2,
    cancel=2,
    change_settings=3,
    reindex=2,
    restart=1,
    start_once_text_only=1,
    start_once_with_another_model=1,
    fill_the_disk=1,
    release=1,
    retry=1,
    reindex_with_another_model=1,
)
EVENTS = {
    "a damaged replacement",
    "a pending item deleted",
    "an item removed by a cancel",
    "an item left to another job by a cancel",
    "an item mended by a retry",
    "a write during a reindex",
    "a PUT during a reindex",
    "a reindex with another model, done",
    "a reindex with another model, failed",
}


def walk(data, disk, seed, rounds):
    """Returns counts of the rules that ran, and of the events that they brought about."""
    collection = Collection(data, disk, random.Random())
    try:
        for number in range(rounds):
            rules = [name for name in RULES.elements() if disk or name != "fill_the_disk"]
            random.Random(f"{seed} {number}").shuffle(rules)
            for position, name in enumerate(rules):
                print(number, name)  # Shown on a failure.
                # What one rule draws may depend on the worker's timing, which must not reach the next.
                collection.chance.seed(f"{seed} {number} {position}")
                getattr(collection, name)()
                collection.agrees_with_the_model()
                collection.happened[name] += 1
        collection.release()
    finally:
        collection.server.stop()
    assert list(folder_check.check(data, repair=False)) == []
    return +collection.happened


def test_the_server_agrees_with_the_model(tmp_path):
    with small_disk(tmp_path, 40) as disk:
        happened = walk(tmp_path / "data", disk, seed=1, rounds=6)
    assert {*happened, *([] if disk else ["fill_the_disk"])} == {*RULES, *EVENTS}
    if not disk:
        pytest.skip("All passed but the rule of the full disk, as a tmpfs cannot be mounted here")
