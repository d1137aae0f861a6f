import pytest

from tests.servers import Client

PATH, BODY = "/v1/embeddings", {"input": "a"}
FRIEND = "https://friend.example"


def test_only_health_and_the_page_are_open(start_server):
    server = start_server(api_key="secret")
    with Client(server.url) as stranger:
        for path in ("/health", "/health/", "/", "/static/app.js", "/schema"):
            assert stranger.get(path).status_code == 200, path
        for path in ("/v1/models", "/collections", "/jobs", "/metrics", "/schema/openapi.json"):
            assert stranger.refused(401, "GET", path)["code"] == "invalid_api_key"
            assert server.get(path).status_code == 200, path
        stranger.refused(401, "GET", "/unknown")
        assert stranger.post(PATH, json=BODY).headers["www-authenticate"] == "Bearer"


def test_the_key_must_be_whole_and_a_bearers(start_server):
    server = start_server(api_key="secret")
    for wrong in ("Bearer secre", "Bearer secrets", "Bearer SECRET", "Basic secret", "secret", "Bearer"):
        server.refused(401, "POST", PATH, BODY, headers={"Authorization": wrong})
    server.ok("POST", PATH, BODY, headers={"Authorization": "bearer secret"})


def test_a_read_key_cannot_write(start_server):
    server = start_server(api_key="secret", read_key="reader")
    with Client(server.url, "reader") as reader:
        reader.ok("POST", PATH, BODY)
        reader.refused(403, "POST", "/collections/notes/add", {"items": [{"text": "a"}]})
    assert server.ok("GET", "/collections")["collections"] == []


@pytest.mark.parametrize("key", [None, "secret"])
def test_foreign_origins_are_refused(start_server, key):
    server = start_server(api_key=key, cors_origins=(FRIEND,))
    for origin in ("https://other.example", "null", "http://127.0.0.1", f"{FRIEND}.other.example"):
        assert server.refused(403, "POST", PATH, BODY, headers={"Origin": origin})["code"] == "foreign_origin"
        reply = server.options(PATH, headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        assert reply.status_code == 403
        assert "access-control-allow-origin" not in reply.headers
    server.ok("POST", PATH, BODY, headers={"Origin": server.url})


@pytest.mark.parametrize("allowed", [FRIEND, f"{FRIEND}/", "*"])
def test_cors(start_server, allowed):
    server = start_server(api_key="secret", cors_origins=(allowed,))
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    with Client(server.url) as browser:
        preflight = browser.options(PATH, headers={"Origin": FRIEND, **asking})
        keyless = browser.post(PATH, json=BODY, headers={"Origin": FRIEND})
    assert "POST" in preflight.headers["access-control-allow-methods"]
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    replies = [preflight, keyless, server.post(PATH, json=BODY, headers={"Origin": FRIEND})]
    assert [reply.status_code for reply in replies] == [204, 401, 200]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {FRIEND}


def test_a_keyless_server_answers_only_to_loopback_names(server):
    for host in ("localhost:8010", "LOCALHOST", "127.0.0.1", "[::1]:8010"):
        server.ok("POST", PATH, BODY, headers={"Host": host})
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:8010", "[::1"):
        assert server.refused(403, "POST", PATH, BODY, headers={"Host": host})["code"] == "foreign_host"


@pytest.mark.parametrize("settings", [{"api_key": "secret"}, {"allow_remote": True}])
def test_other_servers_answer_to_any_name(start_server, settings):
    start_server(**settings).ok("POST", PATH, BODY, headers={"Host": "search.example"})
