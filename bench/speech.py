"""Times transcription beside faster-whisper, counts word errors, and prints Markdown.

The data folder holds speech/, as for bench.quality, and sounds/: recordings in which nobody speaks.
The long recordings are the clips, joined. The peer needs an environment of its own, and Whisper small in its format:

  python -m venv /tmp/peer && /tmp/peer/bin/pip install faster-whisper 'av<17' transformers torch
  /tmp/peer/bin/ct2-transformers-converter --model openai/whisper-small --quantization int8 \\
      --copy_files tokenizer.json --output_dir /tmp/peer/small
  python -m bench.speech --data FOLDER --peer-python /tmp/peer/bin/python --peer-model /tmp/peer/small
"""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import soundfile

from app.models.embedder.card.survey import described_machine
from app.models.embedder.options import SPEECH_MODEL, ModelOptions, SpeechOptions
from app.models.recogniser import Recogniser, open_recogniser
from app.runtime.limits import Limits
from bench.annotation import word_errors
from bench.table import markdown, megabytes

Transcribe = Callable[[Path], str]

_CLIPS_A_RECORDING = 30
_WARM_UP = Path(__file__).parent.parent / "assets" / "samples" / "dentist.flac"
# The peer is spared its detection of the language, its timestamps and its retries. crossfind is told nothing.
_QUICKEST = {
    "language": "en",
    "without_timestamps": True,
    "condition_on_previous_text": False,
    "temperature": 0,
}
PEER_SETTINGS: dict[str, dict[str, object]] = {
    "defaults": {},
    "tuned": _QUICKEST | {"vad_filter": True},
    "batched": _QUICKEST | {"batch_size": 8},
}
WORKLOADS = {"short": "Short clips", "long": "Long recordings", "sounds": "Sounds with no speech"}


class Recording(NamedTuple):
    path: Path
    said: str


def recordings(workload: str, data: Path, every: int, scratch: Path) -> list[Recording]:
    if workload == "sounds":
        return [Recording(path, "") for path in sorted((data / "sounds").glob("*.ogg"))[::every]]
    lines = (data / "speech" / "transcripts.jsonl").read_bytes().splitlines()[::every]
    clips = [Recording(data / "speech" / clip["file"], clip["text"]) for clip in map(json.loads, lines)]
    if workload == "short":
        return clips
    joined = []
    for first in range(0, len(clips), _CLIPS_A_RECORDING):
        some, path = clips[first : first + _CLIPS_A_RECORDING], scratch / f"{first}.flac"
        soundfile.write(path, np.concatenate([soundfile.read(clip.path)[0] for clip in some]), 16_000)
        joined.append(Recording(path, " ".join(clip.said for clip in some)))
    return joined


def _ours(recogniser: Recogniser, path: Path) -> str:
    steps = recogniser.transcribe(path, Limits(), 0, None)
    return " ".join(phrase.text for _, phrases in steps for phrase in phrases)


def _theirs(peer: subprocess.Popen[str], settings: dict[str, object], path: Path) -> str:
    print(json.dumps([str(path), settings]), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def race(files: Sequence[Recording], contenders: dict[str, Transcribe]) -> Iterator[list[str]]:
    """The contenders take turns at each file. Yields a row for each, and the first is crossfind's."""
    seconds, found = dict.fromkeys(contenders, 0.0), {name: [] for name in contenders}
    for file in files:
        # The peer's turn may outlast crossfind's idle processes. Loading a model is timed for neither.
        if soundfile.info(file.path).duration > 30:
            contenders["crossfind"](_WARM_UP)
        elif file is files[0]:
            contenders["crossfind"](file.path)
        for name, transcribe in contenders.items():
            started = time.perf_counter()
            found[name].append(transcribe(file.path))
            seconds[name] += time.perf_counter() - started
    length, said = sum(soundfile.info(file.path).duration for file in files), [file.said for file in files]
    for name, texts in found.items():
        errors = (
            "; ".join(f"{word_errors(said, texts, is_lenient=each):.1%}" for each in (False, True))
            if any(said)
            else f"{sum(bool(text.strip()) for text in texts)} of {len(texts)} get words"
        )
        lead = "" if name == "crossfind" else f"{seconds[name] / seconds['crossfind']:.1f}x"
        yield [
            name,
            f"{len(files)} of {length / len(files):.0f} s",
            f"{length / seconds[name]:.1f}x",
            lead,
            errors,
        ]


@contextmanager
def _peak_memory(peer: int) -> Iterator[dict[str, int]]:
    """Watches crossfind's child processes, the largest of which holds the model, and the peer."""
    peaks, done = dict.fromkeys(("RSS", "PSS", "peer"), 0), threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    now = child.memory_full_info()
                    sizes = {"peer": now.rss} if child.pid == peer else {"RSS": now.rss, "PSS": now.pss}
                    peaks.update({name: max(size, peaks[name]) for name, size in sizes.items()})

    threading.Thread(target=watch, daemon=True).start()
    yield peaks
    done.set()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench.speech", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="FOLDER")
    add("--peer-python", type=Path, required=True, metavar="FILE")
    add("--peer-model", type=Path, required=True, metavar="FOLDER")
    add("--peer-settings", nargs="*", choices=PEER_SETTINGS, default=list(PEER_SETTINGS))
    add("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--every", type=int, default=1, metavar="N", help="take every Nth file, for a shorter run")
    add("--speech-model", default=SPEECH_MODEL)
    return parser.parse_args()


def main() -> None:
    arguments, options = parse_arguments(), ModelOptions()
    worker = Path(__file__).with_name("speech_peer.py")
    command = [arguments.peer_python, "-P", worker, arguments.peer_model, str(options.threads)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
        closing(open_recogniser(SpeechOptions(arguments.speech_model), options)) as recogniser,
        tempfile.TemporaryDirectory() as scratch,
        _peak_memory(peer.pid) as peaks,
    ):
        print(f"{described_machine()}. faster-whisper {json.loads(peer.stdout.readline())}.\n")
        contenders: dict[str, Transcribe] = {"crossfind": partial(_ours, recogniser)}
        for name in arguments.peer_settings:
            contenders[f"faster-whisper, {name}"] = partial(_theirs, peer, PEER_SETTINGS[name])
        for transcribe in contenders.values():
            transcribe(_WARM_UP)
        for workload in arguments.only:
            files = recordings(workload, arguments.data, arguments.every, Path(scratch))
            header = [WORKLOADS[workload], "Files", "Times real time", "crossfind's lead", "Word errors"]
            print(markdown(header, list(race(files, contenders))), end="\n\n", flush=True)
    print(
        "Word errors ignore case and punctuation. The second figure also takes contractions and compounds either way."
    )
    rss, pss, theirs = map(megabytes, peaks.values())
    print(f"The model's process peaks at {rss} resident ({pss} proportional), and the peer at {theirs}.")


if __name__ == "__main__":
    main()
