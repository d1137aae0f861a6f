import io
import json

import pytest
import soundfile
from PIL import Image, ImageOps

from tests.servers import SAMPLES, encoded, eventually

LISTED = json.loads((SAMPLES / "samples.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def real(real_server):
    real_server.add(
        "samples", *(s | {f: encoded(SAMPLES / s[f]) for f in ("image", "audio") if f in s} for s in LISTED)
    )
    return real_server


@pytest.mark.parametrize(
    ("words", "modality", "wanted"),
    [
        ("a tabby kitten", "image", "cat"),
        ("a cup of espresso", "image", "coffee"),
        ("a spacecraft on its launch pad", "image", "rocket"),
        ("a woman in a space suit", "image", "astronaut"),
        ("a man with a camera on a tripod", "image", "photographer"),
        ("when does the train leave?", "audio", "train"),
        ("stormy weather", "audio", "forecast"),
        ("a recipe for breakfast", "audio", "pancakes"),
        ("my bike has a flat", None, "puncture"),
        ("how bees communicate", None, "bienen"),
    ],
)
def test_words_find_the_right_sample(real, words, modality, wanted):
    assert real.search("samples", words, mode="vector", modality=modality)[0]["id"] == wanted


def test_a_mirrored_photo_finds_its_original(real):
    copy = io.BytesIO()
    ImageOps.mirror(Image.open(SAMPLES / "cat.jpg")).save(copy, "PNG")
    assert real.search("samples", {"image": encoded(copy.getvalue())})[0]["id"] == "cat"


def test_part_of_a_clip_finds_the_whole(real):
    samples, rate = soundfile.read(SAMPLES / "forecast.flac")
    part = io.BytesIO()
    soundfile.write(part, samples[: len(samples) * 2 // 3], rate, format="WAV")
    assert real.search("samples", {"audio": encoded(part.getvalue())})[0]["id"] == "forecast"


def test_the_flag_loads_every_sample(start_process):
    server = start_process("--demo")
    eventually(lambda: f"has its {len(LISTED)} samples" in server.log())
    stored = server.ok("POST", "/collections/demo/get")["items"]
    assert [item["id"] for item in stored] == [sample["id"] for sample in LISTED]
    assert {item["modality"] for item in stored} == {"text", "image", "audio"}


def test_a_second_start_embeds_and_adds_nothing(start_server, caplog):
    caplog.set_level("INFO", "app.ingest.demo")
    for embedded in (len(LISTED), 0):
        caplog.clear()
        server = start_server(demo=True)
        eventually(lambda: f"has its {len(LISTED)} samples" in caplog.text)
        assert server.ok("GET", "/collections/demo")["count"] == len(LISTED)
        # The model's warm-up is no sample. Notes have the document prompt, and bare media have none.
        inputs = server.embedder.inputs
        assert sum("title:" in i.prefix or not isinstance(i.segments[0], str) for i in inputs) == embedded
        server.stop()


def test_the_samples_are_small_and_all_used():
    assert sum(path.stat().st_size for path in SAMPLES.iterdir()) < 3_000_000
    used = {sample[field] for sample in LISTED for field in ("image", "audio") if field in sample}
    assert {path.name for path in SAMPLES.iterdir()} == used | {"README.md", "samples.json"}


@pytest.mark.parametrize("photo", [sample["image"] for sample in LISTED if "image" in sample])
def test_each_photo_is_credited(photo):
    lines = (SAMPLES / "README.md").read_text(encoding="utf-8").splitlines()
    (row,) = [line for line in lines if line.startswith(f"| {photo} |")]
    _, credit, terms = (cell.strip() for cell in row.strip("|").split("|"))
    assert credit
    assert terms in ("CC0", "Public domain")


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("a tabby kitten", "cat"),
        ("cat", "cat"),
        ("something to drink", "coffee"),
        ("a cup of espresso", "coffee"),
        ("a woman in a space suit", "astronaut"),
        ("when does the train leave?", "train"),
        ("stormy weather", "forecast"),
        ("my bike has a flat", "puncture"),
        ("how bees communicate", "bienen"),
    ],
)
def test_auto_puts_the_right_sample_first_whatever_its_kind(real, words, wanted):
    best = real.search("samples", words)[0]
    assert (best["id"], best["weak"]) == (wanted, False)


@pytest.mark.parametrize("words", ["a giraffe", "mortgage interest rates", "who won the world cup in 1998?"])
def test_auto_has_no_strong_hit_for_what_is_not_there(real, words):
    assert [hit["weak"] for hit in real.search("samples", words)] == [True] * 10


@pytest.fixture(scope="module")
def notes(real):
    page = (
        "Looking after a bicycle. Oil the chain every few weeks, and wipe off what is left over. Brake pads need "
        "replacing once their grooves have gone. Set the saddle so that the knee is slightly bent at the bottom of the "
        "stroke. After a puncture, lever the tyre from the rim, find the hole in the inner tube, and glue a patch on. "
        "Store the bicycle somewhere dry, and have the gears adjusted once a year."
    )
    real.add(
        "notes",
        {"id": "photo", "image": encoded(SAMPLES / "cat.jpg")},
        {"id": "about cats", "text": "Cats sleep sixteen hours a day. A photo of a cat is a popular gift."},
        {"id": "grep", "text": "grep -ril pattern . lists the files that contain the pattern, in any case."},
        LISTED[2],
        {"id": "page", "text": page},
        {"id": "empty", "text": ""},
    )
    return real


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("photo of a cat", "photo"),
        ("what does grep -ril do?", "grep"),
        ('I get "the router lost the line", what now?', "router"),
        (
            "Hello! I was cycling home last night, and I rode over some glass, so now the front wheel is completely flat. "
            "What is the proper way to fix that myself? Thanks!",
            "page",
        ),
    ],
)
def test_a_question_as_an_app_sends_it_has_a_strong_answer(notes, words, wanted):
    hits = {hit["id"]: hit["weak"] for hit in notes.search("notes", words)}
    assert (next(iter(hits)), hits[wanted], hits["empty"]) == (wanted, False, True)
