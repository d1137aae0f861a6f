"""Gives the contenders turns, so that a noisy machine slows them all alike."""

import sys
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial

from bench.embedding.contenders import Contender, Turn
from bench.embedding.workloads import Input, Workload

Launcher = Callable[[], AbstractContextManager[Contender]]
Turns = dict[str, list[Turn]]  # By contender, in round order.
Plan = Mapping[Workload, list[list[Input]]]  # Each workload's batches: the warm-up, then one a round.

_SETTLE_SECONDS = 0.3  # Thread pools spin for a while after their work, which would slow the next turn.


def measure(plan: Plan, launchers: Mapping[str, Launcher]) -> dict[Workload, Turns]:
    results = {}
    if steady := [workload for workload in plan if not workload.from_launch]:
        with ExitStack() as stack:
            running = {name: stack.enter_context(launch()) for name, launch in launchers.items()}
            for workload in steady:
                players = {name: partial(contender.embed, workload) for name, contender in running.items()}
                results[workload] = _take_turns(workload, plan[workload], players)
    for workload in plan:
        if workload.from_launch:
            players = {name: partial(_from_launch, launch, workload) for name, launch in launchers.items()}
            results[workload] = _take_turns(workload, plan[workload], players)
    return results


def _from_launch(launch: Launcher, workload: Workload, inputs: list[Input]) -> Turn:
    start = time.perf_counter()
    with launch() as contender:
        turn = contender.embed(workload, inputs)
        return replace(turn, seconds=time.perf_counter() - start)


def _take_turns(
    workload: Workload, batches: list[list[Input]], players: Mapping[str, Callable[[list[Input]], Turn]]
) -> Turns:
    names = list(players)
    turns: Turns = {name: [] for name in names}
    for number, inputs in enumerate(batches):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(_SETTLE_SECONDS)
            turn = players[name](inputs)
            stage = f"round {number}" if number else "warm-up"
            print(f"{workload.label}, {stage}: {name} {turn.seconds:.3f} s", file=sys.stderr)
            if number:
                turns[name].append(turn)
    return turns
