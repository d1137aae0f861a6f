"""Scores retrieval through the real server, and prints Markdown.

The data folder holds, of which each set reads only its own:
  cranfield/corpus.jsonl, queries.jsonl, qrels.tsv   any collection in BEIR's layout
  med/MED.ALL, MED.QRY, MED.REL                      Medline, in the SMART layout
  xquad/xquad.en.json, and de, ru and zh             XQuAD, in SQuAD's layout
  stsb/test.csv                                      sentence, sentence, score
  photos/captions.jsonl                              {"file", "captions"} on each line, beside the photos
  other-photos/captions.jsonl                        the same, for other photos
  speech/transcripts.jsonl                           {"file", "text"} on each line, beside the clips
  vectors/documents.npy                              vectors of short texts, to crowd the others
  sroie/box/000.csv, sroie/key/000.json, and so on   SROIE's receipts: their lines, and their labels
  locomo/26.json, and 30, 42 and 49                  LoCoMo's conversations, one in each file
  manuals/R-FAQ.pdf, maint-guide.pdf, libtasn1.pdf   for fitting weights; sets.py gives their versions
  manuals/R-data.pdf, debian-faq.pdf, project-history.pdf   for reporting
  cosqa/cosqa-retrieval-test-500.json                CoSQA's questions, each with its Python function
  family/files/, family/queries.jsonl                an archive, and {"query", "answer", "needs"} on each line
"""

import argparse
import csv
import os
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from app.models.embedder.card.survey import described_machine
from bench.quality import answers, code, file_trials, trials
from bench.quality.sets import SETS
from bench.server import Client, serving
from bench.table import markdown


def sentences(client: Client, options: trials.Options) -> str:
    with (options.data / "stsb" / "test.csv").open(newline="", encoding="utf-8") as file:
        first, second, scores = zip(*csv.reader(file), strict=True)
    left, right = (np.array(trials.embedded(client, list(side), "sts")) for side in (first, second))
    correlation = spearmanr((left * right).sum(axis=1), list(map(float, scores))).statistic
    return markdown(["Measure", "Score"], [["STS-B, Spearman", f"{correlation:.3f}"]])


TRIALS = {
    trial.__name__: trial
    for trial in (
        trials.modes,
        trials.mixed,
        trials.absent,
        trials.rerank,
        sentences,
        file_trials.dates,
        file_trials.archive,
        answers.answers,
        code.code,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.quality", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument(
        "--modes",
        nargs="+",
        choices=trials.MODES,
        default=list(trials.MODES),
        metavar="MODE",
        help="the columns of `modes`",
    )
    parser.add_argument("--archive", type=Path, metavar="FOLDER", help="another archive, in place of family/")
    parser.add_argument("--checkout", type=Path, metavar="FOLDER", help="measure the code in this folder")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--library", type=Path, help="a data folder that keeps the vectors between runs")
    arguments = parser.parse_args()
    archive = Path(os.path.abspath(arguments.archive or arguments.data / "family"))  # noqa: PTH100 - Ids keep links.
    options = trials.Options(arguments.data, arguments.sets, arguments.modes, archive, arguments.checkout)
    library = arguments.library and arguments.library.resolve()
    print(f"{described_machine()}.")
    with serving("--precision", arguments.precision, data=library, checkout=arguments.checkout) as server:
        client = Client(server.port)
        for name in arguments.only:
            client.connect()
            print(f"\n{TRIALS[name](client, options)}", flush=True)
        client.connect()
        towers = client.call("/health")["towers"].items()
    print(
        "\n"
        + ", ".join(
            f"{name} on {each['device']} {each.get('precision', '')}".strip() for name, each in towers
        )
    )


if __name__ == "__main__":
    main()
