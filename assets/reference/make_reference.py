"""Writes vectors.json: what float32 sentence-transformers gives for each input of cases.json.

Needs PyTorch, so it runs in the benchmarks' environment: `make reference`.
Given the names of cases, it computes only those, and keeps the other vectors as they are.
"""

import argparse
import base64
import json
from pathlib import Path

import numpy as np
import sentence_transformers
import soundfile
import torch
import transformers
from PIL import Image

HERE = Path(__file__).parent
MODEL, REVISION = "google/embeddinggemma-2", "f9972ac22e696a105c482202646979e33e4b5a1e"


def model_input(case):
    given = {"text": case["text"] * case.get("repeat", 1)} if "text" in case else {}
    if "image" in case:
        given["image"] = [Image.open(HERE / name).convert("RGB") for name in case["image"]]
    if "audio" in case:
        sounds = [soundfile.read(HERE / name, dtype="float32")[0] for name in case["audio"]]
        given["audio"] = [np.tile(sound, case.get("repeat", 1)) for sound in sounds]
    if "video" in case:
        given["video"] = [video_input(HERE / name) for name in case["video"]]
    given = {
        key: value[0] if isinstance(value, list) and len(value) == 1 else value
        for key, value in given.items()
    }
    return given["text"] if list(given) == ["text"] else given


def video_input(path):
    """Every frame, with the clip's timing, so that the reference does its own sampling."""
    frames, metadata = transformers.video_utils.load_video(str(path), backend="pyav")
    timing = {key: getattr(metadata, key) for key in ("fps", "duration", "total_num_frames")}
    return {"array": frames, "video_metadata": timing}


def computed(cases):
    model = sentence_transformers.SentenceTransformer(
        MODEL, revision=REVISION, device="cpu", model_kwargs={"dtype": torch.float32}
    )
    vectors = {}
    for case in cases:
        options = {
            "prompt": model.prompts[case["task"]] if "task" in case else None,
            # The reference would otherwise cut sound at 30 s.
            "processing_kwargs": {"audio": {"truncation": False}},
        }
        if "image_tokens" in case:
            options["processing_kwargs"]["image"] = {"max_soft_tokens": case["image_tokens"]}
        given = [model_input(case)]
        tokens = int(model.preprocess(given, **options)["attention_mask"].sum())
        vector = model.encode(given, **options)[0].astype("<f4")
        vectors[case["name"]] = {"tokens": tokens, "vector": base64.b64encode(vector.tobytes()).decode()}
        print(case["name"], tokens, flush=True)
    return vectors


def main():
    cases = {case["name"]: case for case in json.loads((HERE / "cases.json").read_bytes())}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every case")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"cases.json has no {', '.join(unknown)}")
    made_with = {
        module.__name__: module.__version__ for module in (sentence_transformers, transformers, torch)
    }
    reference = {"model": MODEL, "revision": REVISION, "made_with": made_with}
    kept = {}
    if names:
        stored = json.loads((HERE / "vectors.json").read_bytes())
        kept = stored.pop("vectors")
        if stored != reference:
            parser.error(f"the other vectors are of {stored}, not {reference}. Give no names, to remake all")
    vectors = kept | computed(cases[name] for name in names or cases)
    reference["vectors"] = {name: vectors[name] for name in cases if name in vectors}
    (HERE / "vectors.json").write_text(json.dumps(reference, indent=1) + "\n")


if __name__ == "__main__":
    main()
