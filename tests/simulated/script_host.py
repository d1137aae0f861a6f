"""Stands in for the published bundle's eg2_host.py, and is copied under that name.

Its vector is a hash of the arguments, so two callers agree only if they call alike. `dim` cuts the vector.
"""

import hashlib
import math
from pathlib import Path

import numpy as np
import soundfile
from tokenizers import Tokenizer

PROMPTS = {
    None: "",
    "query": "task: search result | query: ",
    "document": "title: none | text: ",
    "sts": "task: sentence similarity | query: ",
    "classification": "task: classification | query: ",
    "clustering": "task: clustering | query: ",
    "code": "task: code retrieval | query: ",
}
POISON = "poison"  # A text with this word raises.


def load_audio(path):
    return soundfile.read(path, dtype="float32")[0]


def _picture_tokens(image):
    scale = math.sqrt(280 / (image.width * image.height))
    return math.floor(scale * image.width) * math.floor(scale * image.height)


def _sound_tokens(samples):
    return math.ceil(((len(samples) - 161) // 160 + 1) / 4)


class Eg2:
    def __init__(self, assets, load):
        self._towers = load
        self._tokenizer = Tokenizer.from_file(str(Path(assets) / "tokenizer.json"))
        self.last_tokens = 0

    def encode(self, *, text, prompt, dim, images=(), audios=()):
        if POISON in text or dim not in (768, 512, 256, 128):
            raise ValueError("This input cannot be encoded")
        whole = PROMPTS[prompt] + text
        for tower, mark, media in (("vision", "<|image|>", images), ("audio", "<|audio|>", audios)):
            if text.count(mark) not in (0, len(media)) or (media and tower not in self._towers):
                raise ValueError(f"The media do not suit {mark}")
            whole += "" if mark in text else mark * len(media)
        ids = self._tokenizer.encode(whole, add_special_tokens=False).ids
        soft = [*map(_picture_tokens, images), *map(_sound_tokens, audios)]
        self.last_tokens = min(1024, 2 + len(ids) + sum(soft) + len(soft))
        layouts = [(i.mode, i.size) for i in images], [(a.dtype.name, a.shape) for a in audios]
        digest = hashlib.sha256(repr((self._towers, text, prompt, layouts)).encode())
        for medium in (*images, *audios):
            digest.update(medium.tobytes())
        vector = np.random.default_rng(list(digest.digest())).standard_normal(768)[:dim]
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    def close(self):
        pass
