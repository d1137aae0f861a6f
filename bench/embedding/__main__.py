"""Times crossfind over HTTP beside float32 sentence-transformers and egemma2, and prints Markdown.

The data folder holds, of which each workload reads only its own:
  cranfield/queries.jsonl, cranfield/corpus.jsonl   the Cranfield collection, with "text" on each line
  stsb/test.csv                                     the STS benchmark, with a sentence in the first column
  photos/*.jpg                                      photographs, such as COCO's
  speech/*.flac                                     16 kHz mono recordings, such as LibriSpeech's
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download

from app.embed.gemma import spec
from bench import hardware
from bench.embedding import contenders, report
from bench.embedding.rounds import Launcher, measure
from bench.embedding.workloads import WORKLOADS

REFERENCE = "sentence-transformers"
PEERS = (REFERENCE, "egemma2")
SAME_COSINE = 0.998  # Leaves room for the rounding of int8.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench.embedding", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="FOLDER")
    add("--rounds", type=int, default=5, help="timed turns each, after one to warm up (default: 5)")
    add("--only", nargs="+", action="extend", choices=WORKLOADS, help="workloads to run (default: all)")
    add("--precision", nargs="+", action="extend", help="passed to crossfind; each value gives a column")
    add("--peers-python", type=Path, default=Path(".venv-peers/bin/python"), help="has bench/peers.txt")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.peers_python.is_file():
        parser.error(f"{arguments.peers_python} is missing. Use `make bench`, or give --peers-python.")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    chosen = [workload for key, workload in WORKLOADS.items() if key in (arguments.only or WORKLOADS)]
    try:
        plan = {workload: workload.batches(arguments.data, arguments.rounds + 1) for workload in chosen}
    except (OSError, ValueError) as error:
        sys.exit(f"{error}. See --help for the folder's layout, or lower --rounds.")
    our_versions = contenders.versions(sys.executable, "crossfind", "onnxruntime")
    peer_versions = contenders.versions(arguments.peers_python, *PEERS, "transformers", "torch")
    # Fetched here, so that all run the same weights and no timed start asks the hub.
    model = Path(snapshot_download(spec.MODEL, revision=spec.REVISION))

    ours: dict[str, Launcher] = {
        "crossfind" if precision == "auto" else f"crossfind {precision}": partial(
            contenders.crossfind, precision
        )
        for precision in arguments.precision or ["auto"]
    }
    peers = {name: partial(contenders.peer, name, arguments.peers_python, model) for name in PEERS}
    results = measure(plan, {**ours, **peers})

    cosines = report.lowest_cosines(results, REFERENCE)
    print(f"{hardware.describe()}.\n{our_versions}, {peer_versions}.\nMedians; rounds: {arguments.rounds}.\n")
    print(report.speed_table(results, list(ours), PEERS), end="\n\n")
    print(report.cosine_table(cosines, REFERENCE))
    if not all(cosine >= SAME_COSINE for row in cosines.values() for cosine in row.values()):
        sys.exit(f"A cosine is below {SAME_COSINE}: those contenders did not compute the same thing.")


if __name__ == "__main__":
    main()
