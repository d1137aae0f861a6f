"""Writes typical_query.json: the mean vector of queries.txt, which were written for this and are about nothing in particular.

Run it in a clone, with the project's environment: python assets/calibration/make_typical_query.py
"""

import json
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent))

from bench.server import Client, serving  # noqa: E402

with serving() as server:
    request = {"input": (HERE / "queries.txt").read_text("utf-8").splitlines(), "input_type": "query"}
    vectors = [row["embedding"] for row in Client(server.port).call("/v1/embeddings", request)["data"]]
(HERE / "typical_query.json").write_text(json.dumps(np.mean(vectors, axis=0).round(5).tolist()) + "\n")
