"""Times crossfind over HTTP beside llama.cpp, sentence-transformers and egemma2, and prints Markdown.

The data folder holds, of which each workload reads only its own:
  cranfield/queries.jsonl, cranfield/corpus.jsonl   the Cranfield collection, with "text" on each line
  stsb/test.csv                                     the STS benchmark, with a sentence in the first column
  photos/*.jpg                                      photographs, such as COCO's
  speech/*.flac                                     16 kHz mono recordings, such as LibriSpeech's

llama.cpp takes part if the three --llama flags are given. docs/peers.md says how to get their files.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download

from app.models.embedder.card.survey import described_machine
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import Checkpoint
from bench.embedding import contenders, llama_cpp, report
from bench.embedding.rounds import Launcher, measure
from bench.embedding.workloads import WORKLOADS

LIBRARIES = ("sentence-transformers", "egemma2")  # The first is the reference.
BASELINE = "the baseline"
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
    add(
        "--kernels",
        default="auto",
        help="passed to crossfind, to match a llama.cpp that was built for fewer instructions",
    )
    add(
        "--no-libraries",
        action="store_true",
        help="leave out the Python peers; crossfind in float32 is then the reference",
    )
    add("--peers-python", type=Path, default=Path(".venv-peers/bin/python"), help="has bench/peers.txt")
    add("--llama-server", type=Path, metavar="FILE", help="llama.cpp's server program")
    add(
        "--llama-text",
        type=Path,
        nargs="+",
        default=[],
        metavar="GGUF",
        help="the text tower, in each type to try",
    )
    add(
        "--llama-media",
        type=Path,
        nargs="+",
        default=[],
        metavar="GGUF",
        help="the vision and audio towers, likewise",
    )
    add(
        "--baseline", type=Path, metavar="FOLDER", help="another checkout of crossfind, timed at its defaults"
    )
    arguments = parser.parse_args()
    llama = (arguments.llama_server, arguments.llama_text, arguments.llama_media)
    files = [arguments.llama_server, *arguments.llama_text, *arguments.llama_media]
    if (any(llama) or arguments.no_libraries) and not (all(llama) and all(map(Path.is_file, files))):
        parser.error("--llama-server, --llama-text and --llama-media must each name a file")
    if arguments.baseline and not (arguments.baseline / "app" / "__main__.py").is_file():
        parser.error(f"{arguments.baseline} is not a checkout of crossfind")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.no_libraries and not arguments.peers_python.is_file():
        parser.error(f"{arguments.peers_python} is missing. Use `make bench`, or give --peers-python.")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    chosen = [workload for key, workload in WORKLOADS.items() if key in (arguments.only or WORKLOADS)]
    try:
        plan = {workload: workload.batches(arguments.data, arguments.rounds + 1) for workload in chosen}
    except (OSError, ValueError) as error:
        sys.exit(f"{error}. See --help for the folder's layout, or lower --rounds.")
    libraries = () if arguments.no_libraries else LIBRARIES
    versions = [contenders.versions(sys.executable, "crossfind", "onnxruntime")]
    if libraries:
        versions.append(contenders.versions(arguments.peers_python, *libraries, "transformers", "torch"))
    # Fetched here, so that all run the same weights and no timed start asks the hub.
    model = Path(snapshot_download(spec.MODEL, revision=spec.REVISION))

    reference = LIBRARIES[0] if libraries else "crossfind float32"
    precisions = [*(arguments.precision or ["auto"]), *([] if libraries else ["float32"])]
    ours: dict[str, Launcher] = {
        "crossfind" if precision == "auto" else f"crossfind {precision}": partial(
            contenders.crossfind, precision, arguments.kernels
        )
        for precision in precisions
    }
    peers: dict[str, Launcher] = {
        name: partial(contenders.peer, name, arguments.peers_python, model) for name in libraries
    }
    llama_settings = {}
    if arguments.llama_server:
        files = llama_cpp.Files(arguments.llama_server, arguments.llama_text, arguments.llama_media)
        llama = llama_cpp.LlamaCpp(files, Checkpoint(model).prompts)
        peers["llama.cpp"], llama_settings = llama.launch, llama.chosen
        versions.append(llama_cpp.version(files))
    launchers = ours | peers
    if arguments.baseline:
        launchers[BASELINE] = partial(contenders.crossfind, "auto", arguments.kernels, arguments.baseline)
    results = measure(plan, launchers)

    cosines, tokens = report.lowest_cosines(results, reference), report.token_counts(results)
    print(
        f"{described_machine()}.\n{', '.join(versions)}.\nMedians; rounds: {arguments.rounds}.",
        report.time_table(results),
        *(
            report.ratio_table(results, us, list(peers), BASELINE if arguments.baseline else None)
            for us in ours
        ),
        report.cosine_table(cosines, reference),
        report.token_table(tokens),
        *(f"{work.label}: llama.cpp was fastest with {best}." for work, best in llama_settings.items()),
        sep="\n\n",
    )
    if not all(cosine >= SAME_COSINE for row in cosines.values() for cosine in row.values()):
        sys.exit(f"A cosine is below {SAME_COSINE}: those contenders did not compute the same thing.")
    if any(len(set(map(tuple, row.values()))) > 1 for row in tokens.values()):
        sys.exit("The token counts differ: those contenders did not do the same work.")


if __name__ == "__main__":
    main()
