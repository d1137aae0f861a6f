"""Sends generated requests to the card bundle's eg2_server.py and to crossfind, and compares the replies.

This is a simulation: both servers run over one stand-in eg2_host.py, whose vector is a hash of its arguments.
It executes the script that it is given. It exits non-zero on a difference that docs/moving-over.md does not list.
"""

import argparse
import base64
import http.client
import io
import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from PIL import Image

from app.models.embedder.card import bundle
from app.models.embedder.gemma import spec
from bench.server import HOST, free_port, running
from bench.table import markdown

STAND_IN = Path(__file__).parents[1] / "tests" / "simulated" / "script_host.py"
PATHS = ("/v1/embeddings", "/embeddings", "/v1/embeddings/", "/embeddings//")
WORDS = ("tides", " the moon", " ", "\n", "語", "😀", "<b>", "<mask>", "<eos>", "<|turn>", "\0", "é")
EMPTY: tuple[Any, ...] = (None, "", [], {}, 0, False)
TASKS = ("query", "document", "sts", "classification", "clustering", "code")
REQUEST_FIELDS: dict[str, tuple[Any, ...]] = {
    "dimensions": (768, 512, 256, 128, "256", " 128 ", 512.0, 256.5, 100, "many", *EMPTY),
    "input_type": (*TASKS, *TASKS, "unheard of", *EMPTY),
    "prompt_name": (*TASKS, *EMPTY),
    "encoding_format": ("float", "base64", "base64", "int8", "BASE64", 1, *EMPTY),
    "model": ("embeddinggemma-2-axcl", "any", 7, *EMPTY),
    "user": ("me", 1),
}
OWN_KEYS = ("id", "title", "type", "role", "image_id", "context", "metadata")
# How many of each medium an input has. A text-only script refuses any, which leaves nothing to compare.
MEDIA, FEW_MEDIA = (0, 0, 1, 1, 2), (*[0] * 29, 1)

Reply = tuple[int, Any]


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def picture(rng: random.Random, mode: str = "RGB", form: str | None = None, **options: Any) -> bytes:
    size = rng.randint(20, 200), rng.randint(20, 200)
    image = Image.frombytes(mode, size, rng.randbytes(size[0] * size[1] * len(mode)))
    image.save(file := io.BytesIO(), form or rng.choice(("PNG", "JPEG", "WEBP", "BMP", "TIFF")), **options)
    return file.getvalue()


def sound(rng: random.Random, seconds: float | None = None, form: str | None = None) -> bytes:
    rate = rng.choice((16_000, 16_000, 8000, 44_100, 48_000))
    shape = int(rate * (seconds or rng.uniform(0.05, 5))), rng.randint(1, 2)
    samples = np.random.default_rng(rng.getrandbits(32)).uniform(-0.5, 0.5, shape)
    soundfile.write(file := io.BytesIO(), samples, rate, format=form or rng.choice(("WAV", "FLAC")))
    return file.getvalue()


def spelled(rng: random.Random, content: bytes) -> str:
    plain = encoded(content)
    wrapped = base64.encodebytes(content).decode()
    return rng.choice((plain, plain, wrapped, f"data:x/y;base64,{plain}", f"data:,{plain}", f'"{plain}"'))


def text(rng: random.Random) -> str:
    return "poison" if rng.random() < 0.02 else "".join(rng.choices(WORDS, k=rng.randint(0, 5)))


def one_input(rng: random.Random, counts: Sequence[int]) -> Any:
    if rng.random() < 0.3:
        return text(rng)
    fields: dict[str, Any] = {}
    runs = [text(rng)]
    for field, make in (("image", picture), ("audio", sound)):
        media = [spelled(rng, make(rng)) for _ in range(rng.choice(counts))]
        if media:
            fields[field] = media[0] if len(media) == 1 and rng.random() < 0.5 else media
            runs += [f"<|{field}|>"] * rng.choice((0, len(media)))
        elif rng.random() < 0.3:
            fields[field] = rng.choice(EMPTY)
    if rng.random() < 0.8:
        fields["text"] = "".join(rng.sample(runs, len(runs)))
    if fields and rng.random() < 0.3:
        fields[rng.choice(OWN_KEYS)] = rng.choice((7, "a", {"a": 1}, None))
    return fields


def request(rng: random.Random, text_only: bool) -> dict[str, Any]:
    make = partial(one_input, rng, FEW_MEDIA if text_only else MEDIA)
    inputs = make() if rng.random() < 0.4 else [make() for _ in range(rng.randint(1, 3))]
    fields = {name: rng.choice(values) for name, values in REQUEST_FIELDS.items() if rng.random() < 0.4}
    return {"input": inputs, **fields}


def deliberate(rng: random.Random) -> dict[str, dict[str, Any]]:
    """A request for each difference in docs/moving-over.md that one request can show."""
    exif = Image.Exif()
    exif[0x112] = 6  # On its side.
    return {
        "A misspelt medium": {"input": {"text": "a", "imgae": encoded(picture(rng))}},
        "Only unknown keys": {"input": {"sentence": "a"}},
        "Over 1,024 tokens": {"input": " cat" * 1100},
        "Over 11.2 s of sound": {"input": {"audio": encoded(sound(rng, 12))}},
        "Over 2,048 inputs": {"input": ["a"] * 2049, "dimensions": 128},
        "A turned picture": {"input": {"image": encoded(picture(rng, form="JPEG", exif=exif))}},
        "A transparent picture": {"input": {"image": encoded(picture(rng, "RGBA", "PNG"))}},
        "A rare picture format": {"input": {"image": encoded(picture(rng, form="PPM"))}},
        "A rare sound format": {"input": {"audio": encoded(sound(rng, form="AU"))}},
        "A field of crossfind's": {"input": "a b c d", "truncate_prompt_tokens": 3},
        "A task in the model's name": {"input": "a", "model": "any:query"},
        "NaN in the JSON": {"input": {"text": "a", "id": float("nan")}},
    }


@contextmanager
def both_servers(script: Path, *flags: str) -> Iterator[tuple[int, int]]:
    """The script's port and crossfind's."""
    with tempfile.TemporaryDirectory() as name:
        folder, assets = Path(name), Path(name) / "assets"
        assets.mkdir()
        tokenizer = hf_hub_download(spec.MODEL, bundle.TOKENIZER, revision=spec.REVISION)
        shutil.copyfile(tokenizer, assets / bundle.TOKENIZER)
        with (assets / bundle.TOKEN_TABLE).open("wb") as table:
            table.truncate(spec.VOCABULARY * spec.WIDTH * 2)
        shutil.copyfile(STAND_IN, folder / "eg2_host.py")
        # A copy, as the script imports the eg2_host.py beside it.
        theirs = [sys.executable, shutil.copyfile(script, folder / "eg2_server.py"), *flags]
        # With no weights in reach, nothing goes to the CPU.
        ours = [
            "env",
            f"HF_HUB_CACHE={folder / 'hub'}",
            "HF_HUB_OFFLINE=1",
            f"CROSSFIND_LOCK_FOLDER={folder}",
        ]
        ours += [sys.executable, "-m", "app", "serve", "--device", "axcl", "--assets", name, *flags]
        with running([*theirs, "--port", (their_port := free_port())], their_port, "/health"):
            port = free_port()
            with running([*ours, "--data", folder / "data", "--port", port], port, "/health"):
                yield their_port, port


def send(port: int, path: str, body: object = None) -> Reply:
    with closing(http.client.HTTPConnection(HOST, port, timeout=600)) as connection:
        connection.request(
            "GET" if body is None else "POST", path, None if body is None else json.dumps(body)
        )
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())


def difference(theirs: Reply, ours: Reply) -> str | None:
    """Where the script refuses, crossfind may answer or refuse, but not fail."""
    if theirs[0] != 200:
        return None if ours[0] in (200, theirs[0]) else f"status {ours[0]}"
    if ours[0] != 200:
        return f"status {ours[0]}"
    if len(theirs[1]["data"]) != len(ours[1]["data"]):
        return "count"
    for rows in zip(theirs[1]["data"], ours[1]["data"], strict=True):
        if len({(row["object"], row["index"], type(row["embedding"])) for row in rows}) > 1:
            return "layout"
        first, second = (
            np.frombuffer(base64.b64decode(vector), "<f4") if isinstance(vector, str) else np.array(vector)
            for vector in (row["embedding"] for row in rows)
        )
        if first.shape != second.shape or not np.allclose(first, second, rtol=0, atol=1e-6):
            return "vector"
    return next((name for name in ("object", "usage") if theirs[1][name] != ours[1][name]), None)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.differential",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("script", type=Path, help="The path of eg2_server.py.")
    parser.add_argument("--requests", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--text-only", action="store_true", help="Start both servers so.")
    arguments = parser.parse_args()
    if not arguments.script.is_file():
        parser.error(f"{arguments.script} is not a file")
    rng, statuses, faults, rows = random.Random(arguments.seed), Counter[int](), [], []
    with both_servers(arguments.script, *["--text-only"] * arguments.text_only) as ports:
        for path in ("/v1/models", "/models/"):
            listed = [{model["id"] for model in send(port, path)[1]["data"]} for port in ports]
            faults += [f"{path} lacks {name}" for name in listed[0] - listed[1]]
        for number in range(arguments.requests):
            path, body = rng.choice(PATHS), request(rng, arguments.text_only)
            theirs, ours = (send(port, path, body) for port in ports)
            statuses[theirs[0]] += 1
            if found := difference(theirs, ours):
                faults.append(
                    f"Request {number}, {found}: {json.dumps(body)[:300]} {ours[1].get('error', '')}"
                )
        for name, body in deliberate(rng).items():
            theirs, ours = (send(port, PATHS[0], body) for port in ports)
            if arguments.text_only and theirs[0] == ours[0] == 400:
                continue  # It is about a medium.
            rows.append([name, str(theirs[0]), str(ours[0]), difference(theirs, ours) or "nothing"])
    print("A simulation, over a stand-in for eg2_host.py.\n")
    print(markdown(("Deliberate difference", "Script", "crossfind", "Differs in"), rows))
    print(f"\nThe script answered {statuses[200]} of {arguments.requests} generated requests with a 200.")
    print(f"Other differences: {len(faults)}", *faults, sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
