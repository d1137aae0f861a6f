import pytest

from tests.servers import SAMPLES, ThreadServer, encoded

ASK = {"knowledge_id": "kb", "query": "moon tides", "retrieval_setting": {"top_k": 5, "score_threshold": 0.0}}


@pytest.fixture(scope="module")
def knowledge(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("dify"), api_key="key")
    server.add(
        "kb",
        {"id": "a", "text": "moon tides", "metadata": {"topic": "ocean", "year": 2020, "on": "2020-05-01"}},
        {"id": "b", "text": "moon rocks", "metadata": {"topic": "geology", "year": 2024, "on": "2024-05-01"}},
        {"id": "c", "text": "bread"},
        {"id": "photo", "image": encoded(SAMPLES / "cat.jpg")},
    )
    yield server
    server.stop()


def test_records(knowledge):
    records = knowledge.ok("POST", "/retrieval", ASK)["records"]
    assert [record["content"] for record in records] == ["moon tides", "moon rocks", "bread"]
    assert all(0 <= record["score"] <= 1 for record in records)
    assert (records[2]["title"], records[2]["metadata"]) == ("c", {})
    for setting in ({"top_k": 1}, {"score_threshold": 0.9}):
        assert (
            knowledge.ok("POST", "/retrieval", ASK | {"retrieval_setting": setting})["records"] == records[:1]
        )


def found(server, *conditions, **joining):
    listed = [dict(zip(("name", "comparison_operator", "value"), each, strict=False)) for each in conditions]
    reply = server.ok("POST", "/retrieval", ASK | {"metadata_condition": {"conditions": listed, **joining}})
    return "".join(record["title"] for record in reply["records"])


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (("topic", "contains", "cea"), "a"),
        (("topic", "not contains", "cea"), "bc"),
        (("topic", "start with", "o"), "a"),
        (("topic", "end with", "logy"), "b"),
        ((["other", "topic"], "is", "ocean"), "a"),
        (("topic", "is not", "ocean"), "bc"),
        (("topic", "in", ["ocean", "geology"]), "ab"),
        (("topic", "not in", "ocean, geology"), "c"),
        (("topic", "empty"), "c"),
        (("topic", "not empty"), "ab"),
        (("year", "=", "2020"), "a"),
        (("year", "≠", 2020), "bc"),
        (("year", ">", "2020"), "b"),
        (("year", "<", 2024), "a"),
        (("year", "≥", 2020), "ab"),
        (("year", "≤", 2020.5), "a"),
        (("on", "before", "2022-01-01"), "a"),
        (("on", "after", 1640995200), "b"),
    ],
)
def test_operators(knowledge, condition, expected):
    assert found(knowledge, condition) == expected


def test_conditions_join(knowledge):
    both = ("year", "=", 2020), ("topic", "empty")
    assert (found(knowledge, *both), found(knowledge, *both, logical_operator="or")) == ("", "ac")


def test_registration_and_errors(knowledge):
    assert knowledge.post("/retrieval").status_code == 200
    wrong = knowledge.post("/retrieval", headers={"Authorization": "Bearer wrong"})
    missing = knowledge.post("/retrieval", json=ASK | {"knowledge_id": "other"})
    assert [(reply.status_code, reply.json()["error_code"]) for reply in (wrong, missing)] == [
        (403, 1002),
        (404, 2001),
    ]
