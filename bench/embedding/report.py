"""Turns the measurements into tables."""

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from bench.embedding.rounds import Turns
from bench.embedding.workloads import Workload
from bench.table import markdown, milliseconds

Cosines = dict[Workload, dict[str, float]]
TokenCounts = dict[Workload, dict[str, list[int | None]]]


def _medians(turns: Turns) -> dict[str, float]:
    return {name: median(turn.seconds for turn in taken) for name, taken in turns.items()}


def time_table(results: Mapping[Workload, Turns]) -> str:
    rows = [[work.label, *map(milliseconds, _medians(turns).values())] for work, turns in results.items()]
    return markdown(["Milliseconds", *next(iter(results.values()))], rows)


def ratio_table(
    results: Mapping[Workload, Turns], us: str, peers: Sequence[str], baseline: str | None
) -> str:
    header = [f"Speed of {us}", *(f"Against {peer}" for peer in peers), "Against the fastest"]
    rows = []
    for workload, turns in results.items():
        seconds = _medians(turns)
        ratios = {peer: f"{seconds[peer] / seconds[us]:.2f}x" for peer in peers}
        fastest = min(peers, key=seconds.__getitem__)
        share = [f"{seconds[us] / seconds[baseline]:.2f}"] if baseline else []
        rows.append([workload.label, *ratios.values(), f"{ratios[fastest]} ({fastest})", *share])
    return markdown([*header, f"Share of the time of {baseline}"] if baseline else header, rows)


def token_counts(results: Mapping[Workload, Turns]) -> TokenCounts:
    """Of each round, for the contenders that say."""
    return {
        workload: {name: [turn.tokens for turn in taken] for name, taken in turns.items() if taken[0].tokens}
        for workload, turns in results.items()
    }


def token_table(counts: TokenCounts) -> str:
    rows = [
        [work.label, *(" ".join(map(str, each)) for each in row.values())] for work, row in counts.items()
    ]
    return markdown(["Tokens of each round", *next(iter(counts.values()))], rows)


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
