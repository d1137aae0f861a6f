import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.servers import ThreadServer
from tests.trust import plain_model as plain
from tests.trust.plain_model import NAME

IDS = st.sampled_from("abcdef")
GROUPS = st.integers(0, 2)


class Collection(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.server = ThreadServer(self.folder)
        self.server.ok("PUT", f"/collections/{NAME}")
        self.model = {}

    def teardown(self):
        self.server.stop()
        shutil.rmtree(self.folder)

    def in_group(self, group):
        return {i for i, item in self.model.items() if item["metadata"]["group"] == group}

    @rule(kinds=st.dictionaries(IDS, st.sampled_from(plain.KINDS), min_size=1), version=st.integers(0, 3))
    def add_or_replace(self, kinds, version):
        items = [plain.new_item(item_id, version, kind) for item_id, kind in kinds.items()]
        reply = self.server.add(NAME, *items)
        assert reply["added"] == len(set(kinds) - set(self.model))
        assert reply["unchanged"] == sum(self.model.get(item["id"]) == item for item in items)
        self.model = plain.added(self.model, items)

    @rule(item_id=IDS, group=GROUPS)
    def patch(self, item_id, group):
        reply = self.server.patch(f"/collections/{NAME}/items/{item_id}", json={"metadata": {"group": group}})
        assert reply.status_code == (200 if item_id in self.model else 404)
        if reply.is_success:
            self.model = plain.patched(self.model, item_id, {"group": group})

    @rule(chosen=st.lists(IDS, min_size=1, max_size=2) | GROUPS)
    def delete(self, chosen):
        by_id = isinstance(chosen, list)
        gone = set(chosen) & set(self.model) if by_id else self.in_group(chosen)
        request = {"ids": chosen} if by_id else {"filter": {"group": chosen}}
        assert self.server.ok("POST", f"/collections/{NAME}/delete", request)["deleted"] == len(gone)
        self.model = plain.deleted(self.model, gone)

    @rule(group=GROUPS, size=st.sampled_from([None, 128, 768]))
    def filter_and_search(self, group, size):
        assert set(self.server.items(NAME, filter={"group": group})) == self.in_group(group)
        hits = self.server.search(NAME, "anything", filter={"group": group}, per_item=1, dimensions=size)
        assert sorted(hit["id"] for hit in hits) == sorted(self.in_group(group))

    @rule()
    def restart(self):
        self.server.stop()
        self.server = ThreadServer(self.folder)

    @invariant()
    def agrees_with_the_model(self):
        items = plain.exported(self.server)
        assert plain.stored_contents(items) == plain.contents(self.model)
        for item in items.values():
            plain.assert_finds_itself(self.server, item)


TestCollection = Collection.TestCase
TestCollection.settings = settings(
    max_examples=8, stateful_step_count=20, derandomize=True, deadline=None, database=None
)
