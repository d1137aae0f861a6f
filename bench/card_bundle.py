"""A bundle with the layout of export-axcl, for a simulated card that only sleeps."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
from huggingface_hub import hf_hub_download

from app.models.embedder.card import bundle, export
from app.models.embedder.card.towers import PASS_SECONDS
from app.models.embedder.gemma import mel, patches, spec, vision
from tests.simulated.timed_host import AUDIO_SECONDS, VISION_SECONDS

ROOT = Path(__file__).parents[1]
SIMULATED = ROOT / "tests" / "simulated"

Shapes = dict[str, list[int]]


def write_bundle(folder: Path) -> None:
    """With the stand-in's graphs, and with tables of zeros."""

    def graph(name: str, seconds: float, inputs: Shapes, outputs: Shapes) -> None:
        content = {"seconds": seconds, "inputs": inputs, "outputs": outputs}
        (folder / f"{name}.axmodel").write_text(json.dumps(content))

    for length, name in export.TEXT_GRAPHS.items():
        slots = length // export.TOKENS_A_SLOT
        rows = {"inputs_embeds": [1, length, spec.WIDTH], "members": [1, slots, length]}
        # An estimate: the mask and the slots add under 0.2% to a lone pass's multiplications.
        graph(name, PASS_SECONDS[length], rows, {"embedding": [slots, spec.DIMENSIONS[-1]]})

    positions = np.zeros((2, spec.IMAGE_BUDGET * patches.POOL, vision.WIDTH), np.float32)
    for budget, stages in export.VISION_STAGES.items():
        size = budget * patches.PATCHES_PER_TOKEN
        picture = patches.feed(np.zeros((48, 48, 3), np.uint8), positions, size)
        first = {name: list(array.shape) for name, array in picture.items()}
        shared = {"cos": first.pop("cos"), "sin": first.pop("sin"), "valid": [1, size]}
        hidden = [1, size, vision.WIDTH]
        # Below 280 an estimate, and a cautious one, as attention shrinks faster than the patches.
        seconds = VISION_SECONDS * budget / spec.IMAGE_BUDGET
        for name, layers in stages.items():
            inputs = first if layers.start == 0 else {"hidden": hidden}
            last = layers.stop == vision.LAYERS
            outputs = {"soft_tokens": [1, budget, spec.WIDTH]} if last else {"encoded": hidden}
            graph(name, seconds / len(stages), inputs | shared, outputs)

    sound = {"mel": [1, export.FRAMES, mel.BINS], "valid": [1, export.FRAMES // 2]}
    heard = {"soft_tokens": [1, mel.token_count(export.FRAMES), spec.WIDTH]}
    graph(export.AUDIO_GRAPH, AUDIO_SECONDS, sound, heard)

    np.save(folder / bundle.POSITION_TABLE, positions)
    with (folder / bundle.TOKEN_TABLE).open("wb") as table:
        table.truncate(spec.VOCABULARY * spec.WIDTH * 2)
    tokenizer = hf_hub_download(spec.MODEL, bundle.TOKENIZER, revision=spec.REVISION)
    shutil.copyfile(tokenizer, folder / bundle.TOKENIZER)
    manifest = export.new_manifest(spec.MODEL, spec.REVISION, spec.PROMPTS)
    (folder / bundle.MANIFEST).write_bytes(msgspec.json.encode(manifest))


@contextmanager
def simulated_bundle() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        write_bundle(Path(name))
        # A server finds the stand-in ahead of any real axengine, and this tree's code ahead of an installed copy.
        shutil.copyfile(SIMULATED / "timed.py", Path(name) / "axengine.py")
        paths = [name, str(ROOT), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        yield Path(name)
