import os

from app.runtime.limits import Limits
from tests.app.api.test_filtered_keys import key_for

UPLOAD, ADD = "/collections/c/uploads/u", "/collections/c/add"
FINISH = {"items": [{"upload": "u", "filename": "a.txt", "title": "Tides"}]}


def test_a_file_arrives_in_pieces_and_a_repeated_piece_is_refused(server):
    assert server.ok("GET", UPLOAD) == {"size": 0}
    assert server.ok("PATCH", UPLOAD, content=b"High ") == {"size": 5}
    assert "has 5 bytes" in server.refused(409, "PATCH", UPLOAD, content=b"High ")["message"]
    assert (
        server.ok("PATCH", f"{UPLOAD}?offset=5", content=b"tide") == server.ok("GET", UPLOAD) == {"size": 9}
    )
    server.ok("POST", ADD, FINISH)
    [item] = server.items("c").values()
    assert (item["title"], server.get(item["media_url"]).content) == ("Tides", b"High tide")
    assert server.refused(404, "POST", ADD, FINISH)["code"] == "upload_not_found"
    assert not [path for path in server.store.staging.rglob("*") if path.is_file()]


def test_an_upload_belongs_to_its_key(start_server):
    owner = start_server(api_key="main")
    owner.ok("PATCH", UPLOAD, content=b"a secret")
    other = key_for(owner)
    assert (other.ok("GET", UPLOAD), other.ok("DELETE", UPLOAD)) == ({"size": 0}, {"deleted": 0})
    other.refused(404, "POST", ADD, FINISH)
    key_for(owner, write=False).refused(403, "PATCH", UPLOAD, content=b"a")
    assert owner.ok("DELETE", UPLOAD) == {"deleted": 1}


def test_uploads_are_limited_in_size_number_and_age(start_server):
    server = start_server(limits=Limits(file_bytes=8))
    server.ok("PATCH", UPLOAD, content=b"12345")
    assert (
        "--max-file-bytes" in server.refused(413, "PATCH", f"{UPLOAD}?offset=5", content=b"6789")["message"]
    )
    for number in range(100):
        server.ok("PATCH", f"{UPLOAD}{number}", content=b"a")
    server.refused(429, "PATCH", UPLOAD, content=b"a")
    paths = list(server.store.staging.glob("uploads/*/*"))
    os.utime(paths[0], (0, 0))
    server.service.uploads.discard_abandoned()
    assert [path.exists() for path in paths] == [False] + [True] * 99
