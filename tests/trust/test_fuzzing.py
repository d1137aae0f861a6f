import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers import ThreadServer

OPERATORS = "$eq $ne $gt $lte $in $nin $exists $contains $and $or $not a a.b".split()  # noqa: SIM905
TEXT = st.lists(
    st.text(st.characters(), max_size=4)
    | st.sampled_from(['"', "*", " NEAR(", "ERR-1", "\ud83d", " OR ", "語"])
).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.datetimes().map(str) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(OPERATORS) | TEXT, inner, max_size=3)
    ),
    max_leaves=8,
)
FUZZ = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("fuzzed"))
    server.add("c", {"text": "ERR-1 語", "metadata": {"a": [1, "x", {"b": True}]}})
    yield server
    server.stop()


@FUZZ
@given(
    st.dictionaries(st.sampled_from(OPERATORS), VALUES, min_size=1, max_size=2),
    TEXT,
    st.sampled_from(["keyword", "hybrid"]),
)
def test_no_filter_or_query_is_our_fault(filled, condition, query, mode):
    for action, body in (("get", {"filter": condition}), ("search", {"query": query, "mode": mode})):
        assert filled.post(f"/collections/c/{action}", content=json.dumps(body)).status_code in (200, 400)


def test_no_request_drawn_from_the_schema_is_our_fault(server, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/schema/openapi.json"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--phases", "fuzzing"]
    command += ["--max-examples", "25", "--seed", "1", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
