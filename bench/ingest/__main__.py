"""What adding costs in memory and time. Each trial has fresh servers and makes its own inputs. Linux only.

The trials use the tests' fake model, which leaves the model's own memory and time out. Only `estimates` and
`picture_queries` use the real one.
"""

import argparse
import sys

from app.models.embedder.card.survey import described_machine
from bench.ingest import memory, waits
from bench.table import markdown

TRIALS = {trial.__name__: trial for trial in (*memory.TRIALS, *waits.TRIALS)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.ingest", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' sizes (default: 1)")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.only:
        for row in TRIALS[name](arguments.scale):
            print(*row, sep=": ", file=sys.stderr)
            rows.append(row)
    print(f"{described_machine()}.\n\n{markdown(['Measure', 'Result'], rows)}")


if __name__ == "__main__":
    main()
