import pytest

from app.api import access
from app.api.listener import addresses_for_others
from app.settings import ServerSettings
from tests.servers import Client


@pytest.fixture
def owner(start_server):
    return start_server(api_key="main")


def invite(owner):
    return owner.ok("POST", "/keys", {"name": "Phone", "collections": ["c"], "folders": ["/a"], "link": True})


def test_a_code_gives_its_key_once(owner):
    made, phone = invite(owner), Client(owner.url)
    assert ("key" in made, made["link"]["addresses"]) == (False, [])
    assert owner.ok("GET", "/keys")["keys"][0]["unclaimed"]
    code = {"code": made["link"]["code"]}
    Client(owner.url, code["code"]).refused(401, "GET", "/access")
    phone.refused(403, "POST", "/sign-in", {"code": "wrong"})
    key = phone.ok("POST", "/sign-in", code)["key"]
    assert Client(owner.url, key).ok("GET", "/access")["filter"] == made["filter"]
    assert phone.refused(403, "POST", "/sign-in", code)["code"] == "link_ended"
    assert "unclaimed" not in owner.ok("GET", "/keys")["keys"][0]


def test_a_code_ends_when_it_is_revoked_or_runs_out(owner, monkeypatch):
    revoked = invite(owner)
    owner.ok("DELETE", f"/keys/{revoked['id']}")
    monkeypatch.setattr(access, "SIGN_IN_SECONDS", -1)
    for made in (invite(owner), revoked):
        Client(owner.url).refused(403, "POST", "/sign-in", {"code": made["link"]["code"]})
    assert owner.ok("GET", "/keys") == {"keys": []}


def test_other_devices_are_given_the_address_that_the_server_listens_on(tmp_path):
    def addresses(host):
        return addresses_for_others(ServerSettings(data=tmp_path, host=host, api_key="main", port=8010))

    assert addresses("192.168.1.7") == ["http://192.168.1.7:8010"]
    assert addresses("fd00::7") == ["http://[fd00::7]:8010"]
    assert not [each for each in addresses("0.0.0.0") if "//127." in each or "//0." in each]
