"""Holds one peer's model, and answers JSON lines. Runs in the peers' environment, which has no crossfind.

Usage: peer_worker.py PEER MODEL_FOLDER. Each peer has its documented set-up for a CPU: float32, with its
default threads and batching.
"""

import base64
import io
import json
import os
import struct
import sys
import time
from collections.abc import Callable
from typing import Any

Embed = Callable[[list[Any], str | None], Any]


def load_sentence_transformers(folder: str) -> Embed:
    import soundfile
    import torch
    import transformers
    from PIL import Image
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    model = SentenceTransformer(folder, device="cpu", model_kwargs={"dtype": torch.float32})

    def opened(given: Any) -> Any:
        if isinstance(given, str):
            return given
        if "image" in given:
            return {"image": Image.open(io.BytesIO(given["image"])).convert("RGB")}
        return {"audio": soundfile.read(io.BytesIO(given["audio"]), dtype="float32")[0]}  # At 16 kHz.

    return lambda inputs, prompt_name: model.encode(list(map(opened, inputs)), prompt_name=prompt_name)


def load_egemma2(folder: str) -> Embed:
    from egemma2 import Egemma2

    model = Egemma2(model_dir=folder, device="cpu")  # Its process ends with ours.
    return lambda inputs, prompt_name: model.embed(inputs, prompt_name=prompt_name)


LOADERS = {"sentence-transformers": load_sentence_transformers, "egemma2": load_egemma2}


def main(name: str, folder: str) -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    embed = LOADERS[name](folder)
    print("{}", file=replies)
    for line in sys.stdin:
        request = json.loads(line)
        inputs = [
            given if isinstance(given, str) else {kind: base64.b64decode(given[kind]) for kind in given}
            for given in request["inputs"]
        ]
        start = time.perf_counter()
        vectors = embed(inputs, request["prompt_name"])
        seconds = time.perf_counter() - start
        packed = [base64.b64encode(struct.pack(f"<{len(row)}f", *row)).decode() for row in vectors]
        print(json.dumps({"seconds": seconds, "vectors": packed}), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
