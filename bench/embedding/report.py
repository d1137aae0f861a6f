"""Turns the measurements into tables."""

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from bench.embedding.rounds import Turns
from bench.embedding.workloads import Workload
from bench.table import markdown, milliseconds

Cosines = dict[Workload, dict[str, float]]


def speed_table(results: Mapping[Workload, Turns], ours: Sequence[str], peers: Sequence[str]) -> str:
    pairs = [(us, peer) for us in ours for peer in peers]
    header = [
        "Work",
        *(f"{name}, ms" for name in (*ours, *peers)),
        *(f"{us} against {peer}" if len(ours) > 1 else f"Against {peer}" for us, peer in pairs),
    ]
    rows = []
    for workload, turns in results.items():
        seconds = {name: median(turn.seconds for turn in turns[name]) for name in (*ours, *peers)}
        ratios = (f"{seconds[peer] / seconds[us]:.2f}x" for us, peer in pairs)
        rows.append([workload.label, *map(milliseconds, seconds.values()), *ratios])
    return markdown(header, rows)


def lowest_cosines(results: Mapping[Workload, Turns], reference: str) -> Cosines:
    """Each contender's worst agreement with `reference`, over every timed input."""
    cosines = {}
    for workload, turns in results.items():
        units = {}
        for name in turns:
            vectors = np.concatenate([turn.vectors for turn in turns[name]]).astype(np.float64)
            units[name] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        wanted = units.pop(reference)
        cosines[workload] = {name: float((got * wanted).sum(axis=1).min()) for name, got in units.items()}
    return cosines


def cosine_table(cosines: Cosines, reference: str) -> str:
    rows = [[work.label, *(f"{cosine:.5f}" for cosine in row.values())] for work, row in cosines.items()]
    return markdown([f"Lowest cosine to {reference}", *next(iter(cosines.values()))], rows)
