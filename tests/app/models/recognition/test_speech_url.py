"""--speech-url, against a transcription server on loopback."""

import email.policy
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import soundfile

from app.models.embedder.options import ModelOptions, speech_options
from app.models.recogniser import open_recogniser
from app.models.speech.remote import RemoteSpeech
from app.models.speech.stretches import RATE, Stretch
from index.errors import SetupError
from tests import files
from tests.app.models.recognition.sounds import laid_out, sample
from tests.servers import eventually

STRETCH = Stretch(0, files.tones(440), [(0, RATE)])


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts()
        form = {p.get_param("name", header="Content-Disposition"): p.get_payload(decode=True) for p in parts}
        self.server.requests.append((self.path, self.headers["Authorization"], form))
        status, answer = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@pytest.fixture
def peer():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.answer = [], (200, {"text": " Harbour\noffice "})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_speech_is_sent_and_work_waits_while_the_server_fails(peer, start_server):
    options = speech_options({"speech_url": peer.url, "speech_key": "hunter2", "speech_model": None})
    server = start_server(recogniser=open_recogniser(options, ModelOptions()))
    server.ok("PUT", "/collections/c", {"language": "de"})
    working, peer.answer = peer.answer, (401, {"error": "hunter2 is wrong"})
    sound = laid_out(50, (2, sample("dentist")), (40, sample("dentist")))
    server.upload("c", "a.wav", files.recording(sound), id="a")
    message = eventually(lambda: server.pending("c")["paused"])
    assert "Check --speech-key" in message and "hunter2" not in message

    peer.answer = working
    server.idle("c")
    segments = server.items("c")["a"]["segments"]
    assert [each["text"] for each in segments] == ["Harbour office"] * 2
    assert [each["start_s"] for each in segments] == pytest.approx([2, 40], abs=0.5)
    path, key, form = peer.requests[-1]
    assert (path, key) == ("/v1/audio/transcriptions", "Bearer hunter2")
    assert (form["model"], form["language"]) == (b"whisper-1", b"de")
    assert soundfile.info(io.BytesIO(form["file"])).duration == pytest.approx(4.3, abs=0.6)


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/v1/", "/v1/audio/transcriptions"),
        ("/openai", "/openai/v1/audio/transcriptions"),
        ("/audio/transcriptions?a=b", "/audio/transcriptions?a=b"),
    ],
)
def test_the_address_may_be_a_base_or_the_route(peer, given, path):
    engine = RemoteSpeech(peer.url + given, "m", None)
    peer.answer = 200, {"text": " ... "}
    assert engine.transcribe(STRETCH, None) == []
    engine.close()
    assert peer.requests[0][:2] == (path, None)


@pytest.mark.parametrize("answer", [{"words": "a"}, {"text": None}, "text"])
def test_an_answer_that_is_no_transcript_is_not_taken_for_silence(peer, answer):
    engine, peer.answer = RemoteSpeech(peer.url, "m", None), (200, answer)
    with pytest.raises(SetupError, match="no transcript"):
        engine.transcribe(STRETCH, None)
    engine.close()


@pytest.mark.parametrize("url", ["127.0.0.1", "ftp://127.0.0.1", "http://me:hunter2/x@127.0.0.1"])
def test_a_malformed_address_is_refused_and_not_quoted(url):
    with pytest.raises(SetupError, match="--speech-url must be") as refusal:
        RemoteSpeech(url, "m", None)
    assert "hunter2" not in refusal.value.message
