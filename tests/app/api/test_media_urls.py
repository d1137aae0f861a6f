import io
import time
from types import SimpleNamespace

import pytest
from PIL import Image

from app.api import links
from tests.servers import SAMPLES, Client, encoded, eventually

KEY = "a-secret-key"
PHOTO = (SAMPLES / "galaxies.jpg").read_bytes()


@pytest.fixture
def owner(start_server):
    return start_server(api_key=KEY)


@pytest.fixture
def browser(owner):
    with Client(owner.url) as keyless:
        yield keyless


@pytest.fixture
def hit(owner):
    owner.add("c", {"id": "a", "image": encoded(PHOTO)})
    return owner.search("c", "anything")[0]


def test_a_link_needs_no_key_and_holds_none(browser, hit):
    browser.refused(401, "GET", "/collections/c/items/a")
    assert browser.get(hit["media_url"]).content == PHOTO
    for url in (hit["media_url"], hit["thumbnail_url"]):
        assert url.startswith("/media/")
        assert KEY not in url
        headers = browser.get(url).headers
        assert (headers["content-type"], headers["x-content-type-options"]) == ("image/jpeg", "nosniff")
        assert "sandbox" in headers["content-security-policy"]


def test_ranges(browser, hit):
    size = len(PHOTO)
    for asked, start, end in [
        ("0-0", 0, 1),
        ("100-", 100, size),
        ("-10", size - 10, size),
        ("5-9999999", 5, size),
    ]:
        reply = browser.get(hit["media_url"], headers={"Range": f"bytes={asked}"})
        assert (reply.status_code, reply.content) == (206, PHOTO[start:end])
        assert reply.headers["content-range"] == f"bytes {start}-{end - 1}/{size}"
    past = browser.get(hit["media_url"], headers={"Range": f"bytes={size}-"})
    assert (past.status_code, past.headers["content-range"]) == (416, f"bytes */{size}")
    assert browser.get(hit["media_url"], headers={"Range": "bytes=9-1"}).content == PHOTO


@pytest.mark.parametrize("link", ["media_url", "thumbnail_url"])
def test_head_gives_the_length_alone(browser, hit, link):
    reply = browser.head(hit[link])
    assert (reply.status_code, reply.content) == (200, b"")
    assert int(reply.headers["content-length"]) == len(browser.get(hit[link]).content)


def test_a_changed_link_is_refused(owner, browser, hit):
    owner.add("c", {"id": "b", "image": encoded(SAMPLES / "cat.jpg")})
    other = owner.ok("GET", "/collections/c/items/b")["media_url"].partition("?")[0]
    url = hit["media_url"]
    path, _, query = url.partition("?")
    for changed in (
        path,
        url[:-1],
        f"{url}é",
        f"{other}?{query}",
        f"{path}/thumbnail?{query}",
        url.replace("expires=", "expires=9"),
        url.replace("image%2Fjpeg", "text%2Fhtml"),
    ):
        assert browser.refused(403, "GET", changed)["param"] == "signature"


def test_a_link_expires(owner, browser, hit, monkeypatch):
    monkeypatch.setattr(links, "time", SimpleNamespace(time=lambda: time.time() + 86400))
    assert browser.refused(403, "GET", hit["media_url"])["param"] == "expires"
    assert browser.get(owner.search("c", "anything")[0]["media_url"]).content == PHOTO


def test_a_link_ends_with_its_item(owner, browser, hit):
    owner.ok("DELETE", "/collections/c/items/a")
    eventually(lambda: browser.get(hit["media_url"]).status_code == 404)


def test_a_link_ends_with_its_key(owner, hit, start_server):
    owner.stop()
    start_server(api_key="another").refused(403, "GET", hit["media_url"])


def test_a_thumbnail_is_small_and_upright(server):
    sideways, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (2000, 1000), "red").save(sideways, "JPEG", exif=exif)
    server.add("c", {"image": encoded(sideways.getvalue())})
    thumbnail = Image.open(io.BytesIO(server.get(server.search("c", "red")[0]["thumbnail_url"]).content))
    assert thumbnail.height < 1000
    assert thumbnail.height / thumbnail.width == pytest.approx(2, abs=0.01)


def test_sound_has_a_link_and_no_thumbnail(server):
    server.add("c", {"audio": encoded(SAMPLES / "train.flac")})
    (found,) = server.search("c", "train")
    assert found["thumbnail_url"] is None
    assert server.get(found["media_url"]).headers["content-type"] == "audio/flac"


def test_without_originals_there_is_no_link_and_no_file(server):
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.add("c", {"image": encoded(PHOTO)})
    (found,) = server.search("c", "anything")
    assert (found["media_url"], found["thumbnail_url"]) == (None, None)
    assert eventually(lambda: list(server.store.originals.files()) == [])
