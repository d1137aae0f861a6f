"""Random requests and mishaps, after each of which the server must agree with a model of it."""

import shutil
from collections import Counter
from functools import partial, wraps
from itertools import count

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from app.upkeep import repairing
from tests.servers import ThreadServer, eventually
from tests.trust import plain_model as plain
from tests.trust import queue_model as expected
from tests.trust.plain_model import NAME
from tests.trust.queue_model import OPEN, AddJob, Content, Seen, Stored, StrictEmbedder
from tests.trust.small_disk import small_disk

PATH = f"/collections/{NAME}"
IDS = st.sampled_from("abcdef")
GROUPS = st.integers(0, 2)
CHOICES = st.integers(0, 11)
SELECTIONS = st.lists(IDS, min_size=1, max_size=2) | GROUPS
MODELS = ("one-model", "another-model")
RULES = set()


def kinds_by_id(kinds):
    return st.dictionaries(IDS, st.sampled_from(kinds), min_size=1, max_size=4)


def counted_rule(**strategies):
    def decorate(function):
        @wraps(function)
        def run(self, **arguments):
            self.happened[function.__name__] += 1
            function(self, **arguments)

        RULES.add(function.__name__)
        return rule(**strategies)(run)

    return decorate


class Collection(RuleBasedStateMachine):
    """While `is_held`, the model embeds nothing, so the contents in `unpaid` are sure to stay pending."""

    def __init__(self, data, disk, happened):
        super().__init__()
        self.data, self.disk, self.happened = data, disk, happened
        self.model, self.jobs, self.reindexes = {}, {}, {}
        self.settings = {"chunk_tokens": 600, "keep_originals": True, "dimensions": [256]}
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

    def teardown(self):
        self.server.stop()
        problems = list(repairing.check(self.data, repair=False))
        shutil.rmtree(self.data)
        assert problems == []

    def start(self, name=None, modalities=("text", "image"), is_held=None):
        embedder = StrictEmbedder(self.refused, name or self.model_name, modalities)
        if self.is_held if is_held is None else is_held:
            embedder.gate.clear()
        self.server, self.made_when_seen = ThreadServer(self.data, embedder), 0

    def start_again(self, *arguments, **options):
        self.server.stop()
        self.assert_nothing_stored_was_embedded()
        assert list(repairing.check(self.data, repair=False)) == []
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

    def touch(self, ids, *, leaving=()):
        for job in self.jobs.values():
            job.has_own_counts &= job.members.isdisjoint(ids)
            job.members -= set(leaving)

    def remove(self, ids):
        self.touch(ids, leaving=ids)
        self.model = plain.deleted(self.model, ids)

    def send(self, contents, group, *, wait):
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

    def settle(self):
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
            self.settle()
            self.server.embedder.gate.clear()
            self.is_held = True

    @initialize(keep_originals=st.booleans())
    def begin_with_work_of_every_kind(self, keep_originals):
        self.settings["keep_originals"] = keep_originals
        self.server.ok("PUT", PATH, self.settings)
        self.send({"a": self.new_content("image"), "b": self.new_content("vector")}, 0, wait=True)
        self.hold()
        kinds = {"c": "long", "d": "image", "e": "refused", "a": "damaged"}
        self.send({i: self.new_content(kind) for i, kind in kinds.items()}, 1, wait=False)

    @counted_rule(kinds=kinds_by_id(plain.KINDS), group=GROUPS)
    def add_and_wait(self, kinds, group):
        contents = {i: self.new_content("vector" if self.is_held else kind) for i, kind in kinds.items()}
        self.send(contents, group, wait=True)

    @counted_rule(kinds=kinds_by_id(expected.KINDS), group=GROUPS)
    def queue(self, kinds, group):
        self.send({i: self.new_content(kind) for i, kind in kinds.items()}, group, wait=False)

    @counted_rule(kinds=kinds_by_id(expected.KINDS), group=GROUPS)
    def hold_and_queue(self, kinds, group):
        self.hold()
        self.send({i: self.new_content(kind) for i, kind in kinds.items()}, group, wait=False)

    @counted_rule(choice=CHOICES, new_id=st.none() | IDS, group=GROUPS, wait=st.booleans())
    def add_stored_content_again(self, choice, new_id, group, wait):
        if self.model:
            item_id = sorted(self.model)[choice % len(self.model)]
            wait &= item_id in self.seen.with_status("ready") and not self.seen.is_reindexing
            wait &= self.model[item_id].content.kind != "long" or not self.is_held
            self.send({new_id or item_id: self.model[item_id].content}, group, wait=wait)

    @counted_rule()
    def release(self):
        self.settle()

    @counted_rule(item_id=IDS, group=GROUPS)
    def patch(self, item_id, group):
        reply = self.server.patch(f"{PATH}/items/{item_id}", json={"metadata": {"group": group}})
        assert reply.status_code == (200 if item_id in self.model else 404)
        if reply.is_success:
            self.model[item_id].item["metadata"] = {"group": group}

    @counted_rule(selection=SELECTIONS)
    def delete(self, selection):
        self.delete_items(selection)

    def delete_items(self, selection):
        by_id = isinstance(selection, list)
        gone = set(selection) & set(self.model) if by_id else self.in_group(selection)
        request = {"ids": selection} if by_id else {"filter": {"group": selection}}
        assert self.server.ok("POST", f"{PATH}/delete", request)["deleted"] == len(gone)
        self.happened["a pending item deleted"] += any(self.model[i].content in self.unpaid for i in gone)
        self.remove(gone)

    @counted_rule(group=GROUPS, size=st.sampled_from([None, 128, 768]))
    def filter_and_search(self, group, size):
        wanted, ready = self.in_group(group), self.seen.with_status("ready")
        assert set(self.server.items(NAME, filter={"group": group})) == wanted
        hits = self.server.search(NAME, "anything", filter={"group": group}, per_item=1, dimensions=size)
        found = {hit["id"] for hit in hits}
        assert len(found) == len(hits)
        assert wanted & ready <= found <= {i for i in wanted if self.model[i].content not in self.unpaid}

    @counted_rule(choice=CHOICES)
    def cancel(self, choice):
        self.cancel_job(choice)

    def cancel_job(self, choice):
        open_jobs = {i: state for i, state in self.seen.jobs.items() if state["status"] in OPEN}
        if not open_jobs:
            return
        job_id = list(open_jobs)[choice % len(open_jobs)]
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
            self.happened["an item removed by a cancel"] += len(gone)
            self.touch(job.members)
            self.remove(gone)

    @counted_rule()
    def retry(self):
        self.settle()
        failed = self.seen.with_status("failed")
        self.refused.clear()
        assert self.server.ok("POST", f"{PATH}/retry") == {"retried": len(failed)}
        self.happened["an item mended by a retry"] += any(
            self.model[i].content.kind == "refused" for i in failed
        )
        self.touch(failed)

    @counted_rule(is_held=st.booleans(), item_id=IDS)
    def reindex(self, is_held, item_id):
        if is_held:  # Its new passages keep the job open.
            self.hold()
            self.send({item_id: self.new_content("long")}, 0, wait=False)
        chunk_tokens = 1800 - self.settings["chunk_tokens"]
        reply = self.server.post(f"{PATH}/reindex", json={"chunk_tokens": chunk_tokens})
        assert reply.status_code == 202 or (reply.status_code == 409 and self.seen.is_reindexing)
        if reply.is_success:
            self.reindexes[reply.json()["job"]] = chunk_tokens
            self.touch(self.model)

    @counted_rule(keep_originals=st.booleans(), dimensions=st.sampled_from([[256], [128, 256]]))
    def change_settings(self, **changes):
        self.server.ok("PUT", PATH, changes)
        self.settings |= changes
        self.happened["a PUT during a reindex"] += self.is_held and self.seen.is_reindexing

    @counted_rule()
    def restart(self):
        self.start_again()

    @counted_rule(selection=SELECTIONS, is_text_only=st.booleans())
    def start_once_without_the_right_model(self, selection, is_text_only):
        if is_text_only:
            self.start_again(modalities=("text",), is_held=False)
            self.unpaid = {content for content in self.unpaid if content.kind == "image"}
        else:
            self.start_again(self.other_model(), is_held=False)
        if any(stored.content in self.unpaid for stored in self.model.values()):
            cause = eventually(lambda: self.server.ok("GET", PATH)["pending"]["paused"])
            assert ("--text-only" if is_text_only else self.model_name) in cause
            self.happened["a pause under --text-only" if is_text_only else "a pause under another model"] += 1
        self.agrees_with_the_model()
        self.delete_items(selection)
        self.agrees_with_the_model()
        self.start_again()

    @counted_rule()
    def reindex_with_another_model(self):
        if self.seen.is_reindexing or not self.model:
            return
        self.start_again(self.other_model(), is_held=False)
        self.agrees_with_the_model()
        lost = {
            i for i in self.seen.with_status("ready") if self.model[i].sha256 and not self.model[i].is_kept
        }
        state = self.server.finished(self.server.ok("POST", f"{PATH}/reindex")["job"])
        assert state["status"] == ("failed" if lost else "done")
        self.touch(self.model)
        if lost:
            self.start_again()
        else:
            self.model_name = self.other_model()
            self.seen.lines.clear()  # No vector of the old model's can serve.
            self.settle()

    @precondition(lambda self: self.disk)
    @counted_rule(restart=st.booleans(), choice=CHOICES, selection=SELECTIONS)
    def fill_the_disk(self, restart, choice, selection):
        self.hold()
        self.disk.fill()
        if restart:
            self.server.stop()
            self.disk.fill()
            self.start()
        too_much = {"items": [plain.new_item(f"refused {n}", 0, "long") for n in range(20)]}
        self.server.refused(507, "POST", f"{PATH}/add?wait=false", too_much)
        for make_room in (partial(self.cancel_job, choice), partial(self.delete_items, selection)):
            self.disk.fill()
            self.agrees_with_the_model()
            make_room()
        self.disk.make_room()

    def assert_nothing_stored_was_embedded(self):
        stored = [vector for item_id in self.seen.lines for vector in self.seen.vectors(item_id)]
        made = self.server.embedder.made[self.made_when_seen :]
        assert not (stored and made) or (np.stack(made) @ np.stack(stored).T).max() < 0.9999

    @invariant()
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


EVENTS = {
    "a damaged replacement",
    "a pending item deleted",
    "an item removed by a cancel",
    "an item mended by a retry",
    "a write during a reindex",
    "a PUT during a reindex",
    "a pause under --text-only",
    "a pause under another model",
}
# The worker's timing differs from run to run, so a failure would not shrink reliably.
SETTINGS = settings(
    max_examples=14,
    stateful_step_count=20,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
    deadline=None,
    database=None,
)


def test_the_server_agrees_with_the_model(tmp_path):
    happened = Counter()
    with small_disk(tmp_path, 40) as disk:
        wanted = (RULES | EVENTS) - (set() if disk else {"fill_the_disk"})
        # What a seed draws depends on the version of Hypothesis, so one may leave something out.
        for number in range(6):
            machine = seed(number)(lambda: Collection(tmp_path / "data", disk, happened))
            run_state_machine_as_test(machine, settings=SETTINGS)
            print(happened)
            if wanted <= set(+happened):
                break
    assert wanted <= set(+happened)
    if not disk:
        pytest.skip("All passed but the rule of the full disk, as a tmpfs cannot be mounted here")
