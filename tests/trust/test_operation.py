import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import run


def test_logs_and_metrics_hold_nothing_of_the_users(start_process):
    server = start_process("--api-key", "private-key", "--log-level", "debug", key="private-key")
    server.add("private", {"id": "private-id", "text": "private text"})
    server.get("/collections/private/search?q=private")
    server.get("/collections/private/items/private-id")
    server.get("/private")
    server.get("/collections", headers={"Authorization": "Bearer private-guess"})
    server.post("/collections/private/add", files={"file": ("private.pdf", b"%PDF-1.4 private")})
    assert server.get("/jobs", headers={"X-Request-Id": "mine-1"}).headers["x-request-id"] == "mine-1"
    text = server.get("/metrics").text
    values = {s.name: s.value for family in text_string_to_metric_families(text) for s in family.samples}
    assert values["crossfind_items"] == 1
    assert (
        min(values[f"crossfind_{name}"] for name in ("tokens_total", "device_seconds_total", "index_bytes"))
        > 0
    )
    assert values["crossfind_queue_depth"] == 0
    server.stop()
    assert "GET /jobs 200" in server.log()
    assert "private" not in server.log() + text


def test_an_internal_error_shows_no_detail(server, monkeypatch):
    monkeypatch.setattr(server.store, "view", lambda name: open("/secret/place"))  # noqa: PTH123, SIM115
    assert "secret" not in str(server.refused(500, "POST", "/collections/c/get", {}))


@pytest.mark.parametrize("filename", ["../../page.html", "/tmp/drawing.svg"])
def test_uploaded_markup_is_inert_and_stays_in_its_folder(server, filename):
    server.upload("c", filename, b"<html><svg onload='alert(1)'></svg>Hello</html>")
    reply = server.get(server.search("c", "hello")[0]["media_url"])
    assert reply.headers["content-type"].startswith("text/plain")
    assert reply.headers["content-security-policy"].startswith("sandbox;")
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert [path.name for path in server.data.parent.iterdir()] == ["data"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls(start_server, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=crossfind -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = start_server(tls_cert=certificate, tls_key=key)
    assert server.url.startswith("https://")
    assert "SSL_CERT_FILE" in run("collections", "--url", server.url).stderr
    assert run("collections", "--url", server.url, env={"SSL_CERT_FILE": str(certificate)}).returncode == 0
