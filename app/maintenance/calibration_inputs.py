"""Gathers real inputs for the card compiler's calibration, from a user's folder or from the samples."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import cycle
from pathlib import Path

from app.media import formats, thumbnails
from app.models.embedder.inputs import SAMPLE_RATE, Input, Picture, Segment, Sound
from app.runtime.limits import Limits
from index.errors import InvalidInput, SetupError
from index.resources import bundled

log = logging.getLogger(__name__)

_MOST_OF_A_KIND = 32
_SOUND_SAMPLES = 11 * SAMPLE_RATE
_PIXELS = 2_000_000
# Half the pictures go to each vision graph, and some fill only half of the small graph's input.
_BUDGETS = (280, 140, 280, 70)


def _segment(path: Path, budget: int, limits: Limits) -> Segment:
    facts = formats.file_facts(path, path.name, limits)
    if facts.modality in ("audio", "video"):
        with closing(formats.decoder(path, facts.type, limits)) as decoder:
            return Sound(decoder.sound(None)[:_SOUND_SAMPLES])
    if formats.has_pictures(facts.type):
        return Picture(thumbnails.preview(path, limits, _PIXELS), budget)
    return (next(formats.sections(path, facts.type, limits)).text or "")[:8000]


def _from_folder(folder: Path) -> dict[type, list[Segment]]:
    found: dict[type, list[Segment]] = {str: [], Picture: [], Sound: []}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        try:
            segment = _segment(path, _BUDGETS[len(found[Picture]) % len(_BUDGETS)], Limits())
        except InvalidInput as error:
            log.warning("Leaving out %s: %s", path, error.message)
            continue
        if len(found[type(segment)]) < _MOST_OF_A_KIND:
            found[type(segment)].append(segment)
        if all(len(segments) == _MOST_OF_A_KIND for segments in found.values()):
            break
    return found


def calibration_inputs(folder: Path | None, prompts: Mapping[str, str]) -> Iterator[Input]:
    """Yields up to 32 each of texts, pictures and sounds. A kind that the folder lacks comes from the samples."""
    samples = bundled("app", "assets") / "samples"
    own = _from_folder(samples)
    own[str] = [
        sample["text"] for sample in json.loads((samples / "samples.json").read_bytes()) if "text" in sample
    ]
    found = _from_folder(folder) if folder else own
    if not any(found.values()):
        raise SetupError(f"{folder} has no text, picture or sound to calibrate with.")
    tasks = cycle(["document", "query"])
    for kind, segments in found.items():
        if not segments:
            log.warning(
                "%s has no %s, so the samples' are used",
                folder,
                "text" if kind is str else kind.__name__.lower(),
            )
        for segment in segments or own[kind]:
            yield Input((segment,), prompts[next(tasks)])
    yield Input(("a cat",), prompts["query"])  # An input that is nearly all padding.
